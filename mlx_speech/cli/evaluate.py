"""`mlx-speech evaluate`."""

from __future__ import annotations

import argparse
import functools
import json
import math
from pathlib import Path

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import check_apart, check_writable, expanded, write_file

_FORMATS = ("txt", "json", "html")
_TRANSCRIPTS = "evaluation-transcripts"


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("references", nargs="?", metavar="REFERENCES", help="a table or folder of clips and texts")
    add("-m", "--model", action="append", default=[], help="any number of times (default: auto)")
    add(
        "--hypotheses",
        action="append",
        default=[],
        metavar="DIR|TABLE",
        help="what another program wrote; any number of times",
    )
    add("--without", action="append", metavar="OPTION", help="run each model without it too")
    add("--by", metavar="COLUMN", help="give a row for each of its values")
    add("--where", action="append", metavar="COLUMN=VALUE", help="score only these rows")
    add("--normalize", metavar="NAME", help="whisper (default), english, basic or none")
    add("--collar", type=float, metavar="SECONDS", help="not scored around a turn's edge")
    add("--max-wer", type=float, metavar="X", help="exit with 1 if a system is over X per cent")
    add("-f", "--output-format", choices=_FORMATS, help="default: txt, or the suffix of -o")
    add(
        "-o",
        "--output",
        metavar="FILE|DIR",
        help="write the report here, and the transcripts beside it",
    )
    add("--single-pass", action="store_true", help="each clip exactly as upstream decodes it")
    add("--batch-size", type=int, metavar="N", help="chunks at a time (default: by memory)")
    add("--remove-fillers", action="store_true", help='drop "um" and "uh"')
    shared.add_precision(parser)
    shared.add_checkpoint(parser)
    shared.add_adapter(parser)
    shared.add_track(parser)
    shared.add_speakers(parser, optional=True)
    shared.add_decoding(parser)


def run(arguments: argparse.Namespace) -> int:
    check_range("max_wer", arguments.max_wer, 0, math.inf)
    if not (arguments.references or arguments.hypotheses):
        raise OptionError("Give the references: a table, or a folder of recordings and texts.")
    output, kind = _destination(arguments)
    journals = output and output.with_name(_TRANSCRIPTS)
    options = shared.given(arguments, "without", "by", "where", "normalize", "collar")
    options |= shared.decoding_options(arguments) | shared.load_options(arguments)
    with console.progress() as show:
        show("Evaluating", 0, None)
        report = mlx_speech.evaluate(
            arguments.references,
            models=arguments.model,
            hypotheses=arguments.hypotheses,
            progress=functools.partial(show, "Evaluating"),
            resume=journals,
            **options,
        )
    if kind == "json":
        text = json.dumps(report.to_dict(), ensure_ascii=False, indent=1) + "\n"
    else:
        text = (
            report.to_html(output.parent if output else ".") if kind == "html" else report.to_text()
        )
    if output:
        write_file(output, text)
    else:
        console.write(text)
    for system in report.systems if output or kind != "txt" else ():
        if causes := [file.error for file in system.files if file.error]:
            console.say(f"warning: {system.name} has nothing for {len(causes)}. {causes[0]}")
    return int(arguments.max_wer is not None and _is_over(report, arguments.max_wer))


def _destination(arguments: argparse.Namespace) -> tuple[Path | None, str]:
    kind = arguments.output_format
    if not arguments.output:
        return None, kind or "txt"
    output = expanded(arguments.output)
    if output.is_dir() or arguments.output.endswith("/"):
        output /= f"evaluation.{kind or 'txt'}"
    suffix = output.suffix[1:].lower()
    check_writable(output)
    if output.exists():
        read = [expanded(each) for each in (arguments.references, *arguments.hypotheses) if each]
        check_apart([output], [*read, *shared.files_read(arguments)])
        _check_is_a_report(output, [each if each.is_dir() else each.parent for each in read])
    return output, kind or (suffix if suffix in _FORMATS else "txt")


def _check_is_a_report(output: Path, folders: list[Path]) -> None:
    """Which files among the inputs are read is known only later, so only a report is replaced."""
    if any(output.resolve().is_relative_to(folder.resolve()) for folder in folders):
        with output.open("rb") as file:
            opening = file.read(300)
        marks = (b"<title>Evaluation</title>", b'"normalizers": [', b" normaliser", b"a collar of")
        if opening and not any(mark in opening for mark in marks):
            raise OptionError(f"{output} may be an input, and is no report. Choose another output.")


def _is_over(report: mlx_speech.Evaluation, limit: float) -> bool:
    """Over silence alone there is no rate, and any word or missing file is too much."""
    over = False
    for system in report.systems:
        if system.rate is None and system.invented + system.failed:
            console.say(f"{system.name} did not leave every silence empty.")
        elif (system.rate or 0) > limit:
            rate = f"{system.measure.upper()} of {system.rate:.2f} %"
            console.say(f"{system.name} has a {rate}, over the limit of {limit:g} %.")
        else:
            continue
        over = True
    return over
