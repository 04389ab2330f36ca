"""`mlx-speech transcribe`."""

from __future__ import annotations

import argparse
import functools
import hashlib
import itertools
import sys
from pathlib import Path
from typing import Any

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, outputs, whisper_flags
from mlx_speech.cli.inputs import Input, find_inputs
from mlx_speech.core.errors import AudioError, MlxSpeechError, OptionError
from mlx_speech.core.formats import SUBTITLE_FORMATS
from mlx_speech.core.options import Options


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    shared.add_recordings(parser)
    shared.add_model(parser, "auto")
    shared.add_checkpoint(parser)
    shared.add_span(parser)
    add("--skip-existing", action="store_true", help="pass over inputs whose outputs exist")
    add("--word-timestamps", action="store_true", help="add timed words to the JSON")
    add("--n-best", type=int, metavar="N", help="add the N best readings to the JSON")
    add("--single-pass", action="store_true", help="one clip, exactly as upstream decodes it")
    add("--batch-size", type=int, metavar="N", help="chunks at a time (default: by memory)")
    outputs.describe(parser, "write files here, and resume if stopped")
    shared.add_speakers(parser, optional=True)
    shared.add_decoding(parser)
    whisper_flags.describe(parser)


def run(arguments: argparse.Namespace) -> int:
    whisper_flags.apply(arguments)
    options = shared.decoding_options(arguments)
    checked = Options.parse(options)  # A typo should not cost a download.
    # Their files are read only once.
    options |= {"hotwords": dict(checked.hotwords), "replace": dict(checked.replace)}
    inputs, errors = find_inputs(arguments.inputs)
    results = outputs.Outputs(arguments, inputs)
    if arguments.skip_existing and not results.folder:
        raise OptionError("--skip-existing looks in the output folder. Give --output-dir.")
    for error in errors:
        console.report(error)
    read = [arguments.hotwords, arguments.replace, *(each.path or "/dev/stdin" for each in inputs)]
    if arguments.skip_existing:
        inputs = _unfinished(inputs, results)
    wanted, inputs = inputs, results.prepare(inputs, read) if inputs else []
    failed = bool(errors) or inputs != wanted
    if not inputs:
        return int(failed)

    model = mlx_speech.load_transcriber(arguments.model, **shared.load_options(arguments))
    # Cues are cut between words, and a page follows them.
    timed = not {*SUBTITLE_FORMATS, "html"}.isdisjoint(results.formats)
    options["word_timestamps"] |= timed
    words = bool(arguments.word_timestamps or checked.speaker_plan)
    failures = _transcribe_all(model, inputs, options, results, words=words)
    # Journals outlive their files' outputs, so that a stopped batch redoes no finished file.
    for each in inputs:
        # What failed for want of a model or a place to write is still worth resuming.
        if results.folder and isinstance(failures.get(each), AudioError | None):
            _journal_path(each, results.folder).unlink(missing_ok=True)
    return 1 if failed or failures else 0


def _unfinished(inputs: list[Input], results: outputs.Outputs) -> list[Input]:
    unfinished = []
    for each in inputs:
        if results.folder and all(path.exists() for path in results.paths(each).values()):
            console.say(f"Skipping {each.path or '-'}: its output exists.")
            _journal_path(each, results.folder).unlink(missing_ok=True)
        else:
            unfinished.append(each)
    if unfinished != inputs:
        console.say(
            "note: Outputs are matched by name alone, so one may be another recording's. "
            "If so, choose another --output-dir."
        )
    return unfinished


def _transcribe_all(
    model: mlx_speech.Transcriber,
    inputs: list[Input],
    options: dict[str, Any],
    results: outputs.Outputs,
    *,
    words: bool,
) -> dict[Input, MlxSpeechError]:
    """Returns the inputs that failed."""
    failures = {}
    with console.progress() as show:

        def start(number: int, each: Input) -> mlx_speech.Job:
            label = f"{number}/{len(inputs)} " * (len(inputs) > 1) + (each.path or each.name).name
            progress = functools.partial(show, label)
            return _start(model, each, results, options | {"progress": progress})

        show(str(inputs[0].name), 0, None)
        jobs = itertools.starmap(start, enumerate(inputs, 1))
        for each, work in zip(inputs, model.finish(jobs), strict=True):
            try:
                if not (transcript := work.result()).segments:
                    console.say(f"No speech found in {work.name}.")
                results.write(each, transcript, each.path, words=words)
            except MlxSpeechError as error:
                console.report(error)
                failures[each] = error
    return failures


def _start(
    model: mlx_speech.Transcriber, each: Input, results: outputs.Outputs, options: dict[str, Any]
) -> mlx_speech.Job:
    if each.path is None:
        return model.start(sys.stdin.buffer, name="standard input", **options)
    folder = results.folder
    journal = _journal_path(each, folder) if folder and each.path.is_file() else None
    work = model.start(results.source(each.path), journal=journal, **options)
    if work.seconds_done and not work.finished:
        console.say(f"Resuming {each.path} at {work.seconds_done:.0f} s.")
    return work


def _journal_path(each: Input, folder: Path) -> Path:
    # A digest, because the input's own name may already be as long as a name can be.
    digest = hashlib.sha256(bytes(each.name)).hexdigest()[:16]
    return folder / f".mlx-speech-{digest}.journal"
