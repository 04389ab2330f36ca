"""`mlx-speech learn`. It loads no model, and no MLX."""

import argparse

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import config, console
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import expanded, names_a_file


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="FILE", help="corrected JSON transcripts, text or Markdown")
    add("-o", dest="hotwords", metavar="HOTWORDS", help="default: the file in your config.toml")


def run(arguments: argparse.Namespace) -> int:
    target = arguments.hotwords or _configured(arguments)
    added = mlx_speech.learn(arguments.inputs, target)
    console.write("".join(f"{phrase}\n" for phrase in added))
    console.say(f"Added {len(added) or 'nothing'} to {target}.")
    return 0


def _configured(arguments: argparse.Namespace) -> str:
    for command in () if arguments.no_config else ("transcribe", "listen", "serve"):
        if names_a_file(given := config.options(command, arguments.parsers).get("hotwords", "")):
            return str(config.path().parent / expanded(given))
    raise OptionError(f"Give -o FILE, or name a file as hotwords in {config.path()}.")
