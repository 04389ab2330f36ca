"""`mlx-speech render`. It loads no model, and no MLX."""

import argparse
from dataclasses import replace

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, outputs
from mlx_speech.cli.inputs import find_inputs, recording_of
from mlx_speech.core.errors import MlxSpeechError, OptionError
from mlx_speech.core.files import expanded
from mlx_speech.core.formats import TRANSCRIPT_SUFFIXES
from mlx_speech.core.languages import language_code
from mlx_speech.core.replacements import check_dictation, parse_replacements


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add(
        "inputs", nargs="+", metavar="TRANSCRIPT", help="JSON, SRT, VTT or ASS files, folders, or -"
    )
    add("--audio", type=expanded, help="for html (default: the transcript's own recording)")
    add("-l", "--language", help="of fillers, numbers and commands (default: the text's own)")
    outputs.describe(parser)
    shared.add_rewriting(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs, errors = find_inputs(arguments.inputs, TRANSCRIPT_SUFFIXES, "transcripts")
    language = language_code(arguments.language) if arguments.language else None
    dictation = shared.given(arguments, "digits", "spoken_punctuation")
    check_dictation(language, **dictation)
    pairs = parse_replacements(arguments.replace or {})
    results = outputs.Outputs(arguments, inputs, replace=dict(pairs), **dictation)
    if arguments.audio and (len(inputs) > 1 or "html" not in results.formats):
        raise OptionError("--audio is for one transcript written as html. Leave it out.")
    if arguments.audio and not arguments.audio.is_file():
        raise OptionError(f"There is no recording {arguments.audio}. Check the path.")
    failed = bool(errors)
    for error in errors:
        console.report(error)
    read = [arguments.audio, *shared.files_read(arguments)]
    read += (each.path or "/dev/stdin" for each in inputs)
    ready = results.prepare(inputs, read) if inputs else []
    failed |= ready != inputs
    for each in ready:
        try:
            transcript = mlx_speech.read_transcript(each.path or "/dev/stdin")
            if language:
                segments = tuple(replace(s, language=language) for s in transcript.segments)
                transcript = replace(transcript, segments=segments, language=language)
            audio = arguments.audio or (each.path and recording_of(each.path, transcript.recording))
            if not audio and "html" in results.formats:
                console.say(f"note: No recording was found for {each.path or 'it'}. Give --audio.")
            results.write(each, transcript, audio)
        except MlxSpeechError as error:
            console.report(error)
            failed = True
    return int(failed)
