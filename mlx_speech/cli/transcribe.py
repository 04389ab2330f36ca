"""`mlx-speech transcribe`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import hashlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, hosting, outputs, whisper_flags
from mlx_speech.cli.desk import Desk, fetched
from mlx_speech.cli.inputs import Input, find_inputs
from mlx_speech.core.errors import AudioError, MlxSpeechError, OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.core.formats import SUBTITLE_FORMATS
from mlx_speech.core.options import Options


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    shared.add_recordings(parser, "*")
    shared.add_model(parser, "auto")
    shared.add_checkpoint(parser)
    shared.add_adapter(parser)
    hosting.describe(parser)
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
    host = hosting.Host(arguments, "load_transcriber")
    if not arguments.inputs:
        if arguments.keep_warm == 0:
            return 0
        raise OptionError("An input is required. Give a file, a folder, or - for a pipe.")
    options = shared.decoding_options(arguments)
    checked = Options.parse(options)  # A typo should not cost a download.
    options |= checked.from_files
    inputs, errors = find_inputs(arguments.inputs)
    results = outputs.Outputs(arguments, inputs)
    if not results.folder:
        why = "looks in the output folder. Give --output-dir"
        shared.refuse_if_typed(arguments, "skip_existing", why)
    for error in errors:
        console.report(error)
    read = [*shared.files_read(arguments), *(each.path or "/dev/stdin" for each in inputs)]
    if arguments.skip_existing:
        inputs = _unfinished(inputs, results)
    wanted, inputs = inputs, results.prepare(inputs, read) if inputs else []
    failed = bool(errors) or inputs != wanted
    if not inputs:
        return int(failed)

    # Cues are cut between words, and a page follows them.
    timed = not {*SUBTITLE_FORMATS, "html"}.isdisjoint(results.formats)
    options["word_timestamps"] |= timed
    words = bool(arguments.word_timestamps or checked.speaker_plan)
    failures = _transcribe_all(host, inputs, options, results, words=words)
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
    host: hosting.Host,
    inputs: list[Input],
    options: dict[str, Any],
    results: outputs.Outputs,
    *,
    words: bool,
) -> dict[Input, MlxSpeechError]:
    """Returns the inputs that failed."""
    failures = {}
    orders = [_order(each, results, elsewhere=host.is_warm) for each in inputs]

    def left(done: int) -> hosting.Work:
        return functools.partial(_work, list(enumerate(orders))[done:], options, next(attempts))

    attempts = itertools.count()
    with contextlib.closing(Desk(inputs)) as desk:
        outcomes = host.results(left, desk)
        for outcome, each, order in zip(outcomes, inputs, orders, strict=True):
            try:
                if isinstance(outcome, MlxSpeechError):
                    raise outcome
                if not outcome.segments:
                    console.say(f"No speech found in {order.name}.")
                results.write(each, outcome, each.path, words=words)
            except MlxSpeechError as error:
                console.report(error)
                failures[each] = error
    return failures


class _Order(NamedTuple):
    source: StrPath | IO[bytes] | None
    """None for a stream that only the command can read."""
    name: str
    journal: Path | None


def _order(each: Input, results: outputs.Outputs, *, elsewhere: bool) -> _Order:
    """elsewhere: for another process."""
    if (path := each.path) is None:
        return _Order(None if elsewhere else sys.stdin.buffer, "standard input", None)
    folder = results.folder
    journal = _journal_path(each, folder) if folder and path.is_file() else None
    if not elsewhere:
        return _Order(results.source(path), str(path), journal)
    real = path.resolve()  # A link to /dev/fd names a file of this process.
    if not real.is_file() or real.is_relative_to("/dev/fd"):
        return _Order(None, str(path), None)
    return _Order(real, str(path), journal and journal.absolute())


def _work(
    orders: list[tuple[int, _Order]],
    options: dict[str, Any],
    attempt: int,
    model: mlx_speech.Transcriber,
    desk: Desk,
) -> Iterator[mlx_speech.Transcript | MlxSpeechError]:
    def start(index: int, order: _Order) -> mlx_speech.Job:
        source = order.source or fetched(desk, index)
        own: dict = {"name": order.name, "progress": functools.partial(desk.progress, index)}
        job = model.start(source, journal=order.journal, **own, **options)
        if job.seconds_done and not (job.finished or attempt):
            desk.say(f"Resuming {order.name} at {job.seconds_done:.0f} s.")
        return job

    for index, _ in orders[:1]:
        desk.progress(index, 0, None)
    for job in model.finish(itertools.starmap(start, orders)):
        yield job.error or job.result()


def _journal_path(each: Input, folder: Path) -> Path:
    # A digest, because the input's own name may already be as long as a name can be.
    digest = hashlib.sha256(bytes(each.name)).hexdigest()[:16]
    return folder / f".mlx-speech-{digest}.journal"
