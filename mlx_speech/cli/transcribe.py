"""`mlx-speech transcribe`."""

from __future__ import annotations

import argparse
import functools
import hashlib
import itertools
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.cli.inputs import Input, find_inputs
from mlx_speech.core.errors import AudioError, MlxSpeechError, OptionError
from mlx_speech.core.files import write_text, writing
from mlx_speech.core.formats import SUBTITLE_FORMATS, TRANSCRIPT_FORMATS
from mlx_speech.core.options import Options


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    shared.add_recordings(parser)
    shared.add_model(parser, "auto")
    shared.add_checkpoint(parser)
    add("-f", "--output-format", choices=(*TRANSCRIPT_FORMATS, "all"), default="txt")
    add(
        "-o",
        "--output-dir",
        type=Path,
        metavar="DIR",
        help="write files here, and resume if stopped",
    )
    add("--skip-existing", action="store_true", help="pass over inputs whose outputs exist")
    add("--word-timestamps", action="store_true", help="add timed words to the JSON")
    add("--n-best", type=int, metavar="N", help="add the N best readings to the JSON")
    add("--single-pass", action="store_true", help="one clip, exactly as upstream decodes it")
    add("--batch-size", type=int, metavar="N", help="chunks at a time (default: by memory)")
    shared.add_speakers(parser, optional=True)
    shared.add_decoding(parser)


def run(arguments: argparse.Namespace) -> int:
    folder: Path | None = arguments.output_dir
    formats = TRANSCRIPT_FORMATS if arguments.output_format == "all" else (arguments.output_format,)
    options = shared.decoding_options(arguments)
    # A typo should not cost a download, and a file of hotwords is read only once.
    options["hotwords"] = dict(Options.parse(options).hotwords)
    inputs, errors = find_inputs(arguments.inputs)
    if not folder:
        _check_fits_standard_output(arguments, len(inputs))
    for error in errors:
        console.report(error)
    if folder and arguments.skip_existing:
        inputs = _unfinished(inputs, folder, formats)
    if not inputs:
        return 1 if errors else 0
    if folder:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)

    model = mlx_speech.load_transcriber(arguments.model, **shared.load_options(arguments))
    # Cues are cut between words, so subtitles ask for word times where the model has them.
    options["word_timestamps"] |= model.times_words and not SUBTITLE_FORMATS.isdisjoint(formats)
    failures = _transcribe_all(model, inputs, options, arguments, formats)
    # Journals outlive their files' outputs, so that a stopped batch redoes no finished file.
    for each in inputs if folder else ():
        # What failed for want of a model or a place to write is still worth resuming.
        if isinstance(failures.get(each), AudioError | None):
            _journal_path(each, arguments.output_dir).unlink(missing_ok=True)
    return 1 if errors or failures else 0


def _check_fits_standard_output(arguments: argparse.Namespace, count: int) -> None:
    if arguments.skip_existing:
        raise OptionError("--skip-existing looks in the output folder. Give --output-dir.")
    if arguments.output_format == "all" or (
        count > 1 and arguments.output_format in SUBTITLE_FORMATS
    ):
        raise OptionError("This would write several files. Give --output-dir.")


def _unfinished(inputs: list[Input], folder: Path, formats: tuple[str, ...]) -> list[Input]:
    unfinished = []
    for each in inputs:
        if all(each.output(folder, suffix).exists() for suffix in formats):
            console.say(f"Skipping {each.path or '-'}: its output exists.")
            _journal_path(each, folder).unlink(missing_ok=True)
        else:
            unfinished.append(each)
    return unfinished


def _transcribe_all(
    model: mlx_speech.Transcriber,
    inputs: list[Input],
    options: dict[str, Any],
    arguments: argparse.Namespace,
    formats: tuple[str, ...],
) -> dict[Input, MlxSpeechError]:
    """Returns the inputs that failed."""
    failures = {}
    with console.progress() as show:

        def start(number: int, each: Input) -> mlx_speech.Job:
            label = f"{number}/{len(inputs)} " * (len(inputs) > 1) + (each.path or each.name).name
            progress = functools.partial(show, label)
            return _start(model, each, arguments.output_dir, options | {"progress": progress})

        show(str(inputs[0].name), 0, None)
        jobs = itertools.starmap(start, enumerate(inputs, 1))
        for each, work in zip(inputs, model.finish(jobs), strict=True):
            try:
                _deliver(work, each, arguments, formats, headed=len(inputs) > 1)
            except MlxSpeechError as error:
                console.report(error)
                failures[each] = error
    return failures


def _deliver(
    work: mlx_speech.Job,
    each: Input,
    arguments: argparse.Namespace,
    formats: tuple[str, ...],
    *,
    headed: bool,
) -> None:
    transcript = work.result()
    if not work.segments:
        console.say(f"No speech found in {work.name}.")
    elif headed and not arguments.output_dir:
        console.say(f"==> {work.name} <==")
    for suffix in formats:
        text = _render(transcript, suffix, arguments.word_timestamps)
        if arguments.output_dir:
            write_text(each.output(arguments.output_dir, suffix), text)
        else:
            console.write(text)


def _render(transcript: mlx_speech.Transcript, suffix: str, words_wanted: bool) -> str:
    has_speakers = any(segment.speaker for segment in transcript.segments)
    if suffix == "json" and not (words_wanted or has_speakers):
        bare = tuple(replace(segment, words=()) for segment in transcript.segments)
        transcript = replace(transcript, segments=bare)
    return mlx_speech.format_transcript(transcript, suffix)


def _start(
    model: mlx_speech.Transcriber, each: Input, folder: Path | None, options: dict[str, Any]
) -> mlx_speech.Job:
    if each.path is None:
        return model.start(sys.stdin.buffer, name="standard input", **options)
    journal = _journal_path(each, folder) if folder and each.path.is_file() else None
    work = model.start(each.path, journal=journal, **options)
    if work.seconds_done and not work.finished:
        console.say(f"Resuming {each.path} at {work.seconds_done:.0f} s.")
    return work


def _journal_path(each: Input, folder: Path) -> Path:
    # A digest, because the input's own name may already be as long as a name can be.
    digest = hashlib.sha256(bytes(each.name)).hexdigest()[:16]
    return folder / f".mlx-speech-{digest}.journal"
