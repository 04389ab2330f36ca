"""`mlx-speech compare`."""

import argparse
import json

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.core.files import check_apart, check_writable, expanded, write_text

_OPTIONS = ("audio", "text", "steps", "seed", "function", "tolerance", "runtime", "compute_units")


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="the checkpoint, run in MLX")
    add("package", metavar="PACKAGE", nargs="?", help="an .mlpackage, .mlmodelc or asset bundle")
    add("--audio", metavar="FILE", help="what an encoder or a speaker model hears")
    add("--function", metavar="NAME", help="one of the package's (default: the best fit)")
    add("--text", help="what a decoder is fed (default: seeded token ids)")
    add("--steps", type=int, metavar="N", help="default: 16, or the whole text")
    add("--seed", type=int, metavar="N")
    add(
        "--tolerance",
        type=float,
        metavar="X",
        help="a decoder's logit error (default: 3%% of the largest), or else a relative one",
    )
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


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech import compare

    options = shared.given(arguments, *_OPTIONS) | shared.load_options(arguments)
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
        write_text(arguments.report, result.to_html())
    return 0 if result.passed else 1
