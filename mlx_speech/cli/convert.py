"""`mlx-speech convert`."""

import argparse

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console


def describe(parser: shared.Parser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="alias, hub id, folder or asset bundle")
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="default, in a checkout: weights/NAME"
    )
    shared.add_precision(parser)
    shared.add_checkpoint(parser)
    shared.add_adapter(parser)
    shared.add_voice_parts(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech import convert

    folder = convert(arguments.source, arguments.output, **shared.load_options(arguments))
    console.write(f"{folder}\n")
    return 0
