"""`mlx-speech diarize`."""

import argparse
import functools
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, outputs
from mlx_speech.cli.inputs import Input, find_inputs
from mlx_speech.core.errors import AudioError, MlxSpeechError, OptionError, OutputError
from mlx_speech.core.files import check_apart, expanded, writing
from mlx_speech.core.formats import WRITTEN_FORMATS
from mlx_speech.core.results import Turn
from mlx_speech.core.speakers import DiarizeOptions, SpeakerPlan


def describe(parser: shared.Parser) -> None:
    shared.add_recordings(parser)
    add = parser.add_argument
    add("--transcript", type=expanded, metavar="FILE", help="write this, with its speakers")
    about = "rttm (default) or json; with --transcript, any of render's (default: its own)"
    add(
        "-f",
        "--output-format",
        choices=("rttm", *WRITTEN_FORMATS),
        default=outputs.Implied("rttm"),
        metavar="FORMAT",
        help=about,
    )
    add("-o", "--output-dir", metavar="DIR", help="write files here")
    outputs.add_overwrite(add)
    parser.add_argument("--vad", metavar="MODEL", help="a copy of the segmentation model")
    shared.add_track(parser)
    shared.add_speakers(parser)


def run(arguments: argparse.Namespace) -> int:
    options = shared.given(arguments, *DiarizeOptions.__annotations__)
    SpeakerPlan.parse(options)
    options |= shared.given(arguments, "vad", "audio_track")
    if arguments.transcript:
        return _label(arguments, options)
    folder = arguments.output_dir and expanded(arguments.output_dir)
    if (suffix := str(arguments.output_format)) not in _WRITERS:
        raise OptionError(f"Turns are written as rttm or json. For {suffix}, give --transcript.")
    inputs, unreadable = find_inputs(arguments.inputs)
    errors: list[MlxSpeechError] = [*unreadable]
    for error in errors:
        console.report(error)
    wanted = inputs
    if folder and inputs:
        check_apart((each.output(folder, suffix) for each in inputs), (e.path for e in inputs))
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        inputs = [each for each in inputs if outputs.writable([each.output(folder, suffix)])]
    with console.progress() as show:
        for each in inputs:
            audio, progress = each.path or sys.stdin.buffer, functools.partial(show, str(each.name))
            try:
                turns = mlx_speech.diarize(audio, progress=progress, **options)
                if not turns:
                    console.say(f"No speech found in {each.path or 'standard input'}.")
                text = _WRITERS[suffix](str(each.name), turns)
                if folder:
                    outputs.save(each.output(folder, suffix), text, overwrite=arguments.overwrite)
                else:
                    console.write(text)
            except (AudioError, OutputError) as error:
                console.report(error)
                errors.append(error)
    return 1 if errors or inputs != wanted else 0


def _label(arguments: argparse.Namespace, options: dict[str, Any]) -> int:
    path, (inputs, errors) = arguments.transcript, find_inputs(arguments.inputs)
    if errors:
        raise errors[0]
    if (
        isinstance(arguments.output_format, outputs.Implied)
        or "output_format" in arguments.configured
    ):
        arguments.output_format = outputs.Implied(outputs.format_of(path) or "json")
    if inputs[1:] or arguments.output_format == "rttm":
        raise OptionError("--transcript is for one recording, and not for rttm. Leave it out.")
    transcript, audio = mlx_speech.read_transcript(path), inputs[0].path
    results = outputs.Outputs(arguments, named := [Input(path, Path(path.stem))])
    if not results.prepare(named, [path, audio]):
        return 1
    with console.progress() as show:
        options["progress"] = functools.partial(show, path.stem)
        labelled = mlx_speech.diarize(audio or sys.stdin.buffer, transcript=transcript, **options)
    results.write(named[0], labelled, audio)
    return 0


def _rttm(recording: str, turns: Sequence[Turn]) -> str:
    return "".join(
        f"SPEAKER {_field(recording)} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> "
        f"{_field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )


def _field(text: str) -> str:
    """RTTM is split at white space, and has no quoting."""
    return "_".join(text.encode(errors="replace").decode().split()) or "_"


def _json(recording: str, turns: Sequence[Turn]) -> str:
    records = [{k: v for k, v in asdict(turn).items() if v is not None} for turn in turns]
    return json.dumps({"recording": recording, "turns": records}) + "\n"


_WRITERS = {"rttm": _rttm, "json": _json}
