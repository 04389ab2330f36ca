"""`mlx-speech compare`."""

import argparse
import json

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.core.files import check_apart, check_writable, expanded, write_file

_OPTIONS = ("audio", "text", "tokens", "steps", "seed", "function", "tolerance", "runtime")


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the checkpoint, run in MLX")
    add(
        "package",
        metavar="PACKAGE",
        nargs="?",
        help="an .mlpackage or .mlmodelc, or an app's folder",
    )
    add("--audio", metavar="FILE", help="what the model hears")
    add("--function", metavar="NAME", help="one of the package's (default: the best fit)")
    add("--text", help="what a decoder is fed (default: seeded token ids)")
    add("--tokens", type=_ids, metavar="ID[,ID...]", help="the same, as token ids")
    add("--steps", type=int, metavar="N", help="default: 16, or the whole text")
    add("--seed", type=int, metavar="N")
    add(
        "--input",
        type=_role,
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="what a decoder's input is for, where its use does not show that",
    )
    add("--tolerance", metavar="X", help="the output's relative error that passes: 0.03 or 3%%")
    add("--runtime", choices=("coreml", "reference"), help="default: coreml on macOS")
    add(
        "--compute-units",
        type=str.lower,
        choices=("all", "cpu_only", "cpu_and_gpu", "cpu_and_ne"),
        help="default: cpu_and_gpu",
    )
    add("--dtype", choices=("float32", "float16", "bfloat16"), help="of MLX (default: float32)")
    add("--json", action="store_true", help="print JSON instead of the table")
    add("--report", type=expanded, metavar="FILE.html", help="also write a page with plots")
    shared.add_checkpoint(parser)
    shared.add_rope_base(parser)


def _ids(text: str) -> list[int]:
    try:
        return list(map(int, text.replace(",", " ").split()))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of token ids") from None


def _role(text: str) -> tuple[str, str]:
    role, _, name = text.partition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not ROLE=NAME")
    return role, name


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech import compare

    options = shared.given(arguments, *_OPTIONS, "compute_units") | shared.load_options(arguments)
    pairs = arguments.input
    options["inputs"] = {role: [n for r, n in pairs if r == role] for role, _ in pairs}
    if arguments.report:
        check_writable(arguments.report)
        folders = (expanded(each) for each in (arguments.model, arguments.package) if each)
        inside = (file for each in folders for file in each.rglob("*") if file.suffix != ".html")
        check_apart([arguments.report], [arguments.audio, arguments.model, *inside])
    with console.progress() as show:
        show("Comparing", 0, None)
        result = compare(arguments.model, arguments.package, **options)
    console.write(
        json.dumps(result.to_dict(), indent=2) + "\n" if arguments.json else result.to_text()
    )
    if arguments.report:
        write_file(arguments.report, result.to_html())
    return 0 if result.passed else 1
