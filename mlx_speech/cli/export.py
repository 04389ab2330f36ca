"""`mlx-speech export`."""

import argparse

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a speech LLM, Plapre, Llama or Qwen model")
    add(
        "-o",
        "--output",
        required=True,
        metavar="X.mlpackage|DIR",
        help="the decoder, or a folder for all of a recogniser's networks",
    )
    add("--context", type=int, metavar="N", help="cache slots (default: 512)")
    add("--weights", choices=("float16", "int8"), help="default: float16")
    shared.add_checkpoint(parser)
    shared.add_rope_base(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech import export

    options = shared.given(arguments, "context", "weights") | shared.load_options(arguments)
    with console.progress() as show:
        show("Exporting", 0, None)
        path = export(arguments.model, arguments.output, **options)
    console.write(f"{path}\n")
    return 0
