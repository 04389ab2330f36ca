"""`mlx-speech speak`."""

import argparse
import functools
import sys
from pathlib import Path

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import read_text
from mlx_speech.core.formats import audio_format
from mlx_speech.core.speaking import SpeakOptions, check_text


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("text", nargs="?", metavar="TEXT", help="left out or -: read standard input")
    add("-i", "--file", metavar="FILE", help="read the text from a UTF-8 file")
    add(
        "-o", "--output", type=Path, required=True, metavar="FILE", help=".wav, .flac, .ogg or .mp3"
    )
    shared.add_model(parser, "plapre")
    shared.add_voice_parts(parser)
    add("--voice", metavar="NAME|FILE", help="a name, or a .json, .npy or .pt file of 128 values")
    add("--temperature", type=float, metavar="T", help="default: 0.8")
    add("--noise-scale", type=float, metavar="X", help="0 switches the vocoder's noise off")
    add("--max-tokens", type=int, metavar="N", help="per sentence; 25 tokens are a second")
    shared.add_rope_base(parser)
    shared.add_sampling(parser)


def run(arguments: argparse.Namespace) -> int:
    audio_format(arguments.output.suffix)
    text = _text(arguments)
    check_text(text)
    model = mlx_speech.load_speaker(arguments.model, **shared.load_options(arguments))
    options = shared.given(arguments, *SpeakOptions.__annotations__)
    with console.progress() as show:
        show("Speaking", 0, None)
        speech = model.speak(text, progress=functools.partial(show, "Speaking"), **options)
    speech.save(arguments.output)
    return 0


def _text(arguments: argparse.Namespace) -> str:
    if arguments.file and arguments.text:
        raise OptionError("Got both TEXT and --file. Give one of them.")
    if arguments.file:
        return read_text(arguments.file)
    if arguments.text not in (None, "-"):
        # Reading a file's name aloud is never what was meant.
        is_file = arguments.text.endswith(".txt") and len(arguments.text.split()) == 1
        return read_text(arguments.text) if is_file else str(arguments.text)
    if arguments.text is None and sys.stdin.isatty():
        raise OptionError("There is no text to speak. Give TEXT or --file, or pipe it in.")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise OptionError("Standard input is not UTF-8 text. Convert it to UTF-8.") from error
