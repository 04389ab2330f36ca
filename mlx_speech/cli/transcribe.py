"""`mlx-speech transcribe`."""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mlx_speech._files import write_text, writing
from mlx_speech._options import Options
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.cli.inputs import Input, find_inputs
from mlx_speech.errors import AudioError, MlxSpeechError, OptionError
from mlx_speech.writers.formats import FORMATS, SUBTITLES, format_transcript

if TYPE_CHECKING:
    from mlx_speech.pipeline.job import Job
    from mlx_speech.pipeline.transcriber import Transcriber
    from mlx_speech.types import Transcript


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add(
        "inputs", nargs="+", metavar="FILE|DIR", help="recordings, folders, or - for standard input"
    )
    shared.add_model(parser, "auto")
    shared.add_checkpoint(parser)
    add("-f", "--output-format", choices=(*FORMATS, "all"), default="txt")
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
    shared.add_decoding(parser)


def run(arguments: argparse.Namespace) -> int:
    folder: Path | None = arguments.output_dir
    formats = FORMATS if arguments.output_format == "all" else (arguments.output_format,)
    options = Options.parse(shared.decoding_options(arguments))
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

    from mlx_speech._loading import load_transcriber

    model = load_transcriber(arguments.model, **shared.load_options(arguments))
    model._router.check(options)
    options = model._for_formats(options, formats)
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
    if arguments.output_format == "all" or (count > 1 and arguments.output_format in SUBTITLES):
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
    model: Transcriber,
    inputs: list[Input],
    options: Options,
    arguments: argparse.Namespace,
    formats: tuple[str, ...],
) -> dict[Input, MlxSpeechError]:
    """Returns the inputs that failed."""
    from mlx_speech.pipeline import job

    failures = {}
    with console.progress() as show:
        position = 0

        def show_job(work: Job) -> None:
            label = (
                f"{position + 1}/{len(inputs)} " * (len(inputs) > 1) + Path(work.reader.name).name
            )
            show(label, work.seconds_done, work.reader.expected_seconds)

        show(str(inputs[0].name), 0, None)
        jobs = (_job(model, each, options, arguments.output_dir) for each in inputs)
        for position, work in enumerate(job.run(jobs, show_job)):
            try:
                _deliver(work, inputs[position], arguments, formats, headed=len(inputs) > 1)
            except MlxSpeechError as error:
                console.report(error)
                failures[inputs[position]] = error
    return failures


def _deliver(
    work: Job, each: Input, arguments: argparse.Namespace, formats: tuple[str, ...], *, headed: bool
) -> None:
    if work.error:
        raise work.error
    if not work.segments:
        console.say(f"No speech found in {work.reader.name}.")
    elif headed and not arguments.output_dir:
        console.say(f"==> {work.reader.name} <==")
    for suffix in formats:
        text = _render(work.transcript, suffix, arguments.word_timestamps)
        if arguments.output_dir:
            write_text(each.output(arguments.output_dir, suffix), text)
        else:
            console.write(text)


def _render(transcript: Transcript, suffix: str, words_wanted: bool) -> str:
    if suffix == "json" and not words_wanted:
        bare = tuple(replace(segment, words=()) for segment in transcript.segments)
        transcript = replace(transcript, segments=bare)
    return format_transcript(transcript, suffix)


def _job(model: Transcriber, each: Input, options: Options, folder: Path | None) -> Job:
    from mlx_speech.audio.reader import AudioReader
    from mlx_speech.pipeline.journal import Journal

    if each.path is None:
        return model._job(AudioReader(sys.stdin.buffer, name="standard input"), options)
    journal = None
    if folder and each.path.is_file():
        # An unreadable file gets no journal; the reader will say what is wrong with it.
        with contextlib.suppress(OSError), each.path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
            digest.update(ascii((model._identity, replace(options, batch_size=None))).encode())
            journal = Journal(_journal_path(each, folder), digest.hexdigest())
    work = model._job(AudioReader(each.path), options, journal)
    if work.seconds_done and not work.finished:
        console.say(f"Resuming {each.path} at {work.seconds_done:.0f} s.")
    return work


def _journal_path(each: Input, folder: Path) -> Path:
    # A digest, because the input's own name may already be as long as a name can be.
    digest = hashlib.sha256(bytes(each.name)).hexdigest()[:16]
    return folder / f".mlx-speech-{digest}.journal"
