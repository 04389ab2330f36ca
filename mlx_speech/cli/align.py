"""`mlx-speech align`."""

import argparse
import functools
import sys

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, outputs
from mlx_speech.cli.inputs import find_inputs
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import expanded, read_text
from mlx_speech.core.options import Options


def describe(parser: shared.Parser) -> None:
    parser.add_argument("audio", metavar="AUDIO", help="a recording, or - for standard input")
    parser.add_argument(
        "script", metavar="SCRIPT", help="plain text, or SRT, VTT or JSON to retime"
    )
    shared.add_model(parser, "auto")
    shared.add_adapter(parser)
    parser.add_argument("-l", "--language", help="code or English name (default: detect)")
    shared.add_span(parser)
    shared.add_detector(parser)
    outputs.describe(parser)


def run(arguments: argparse.Namespace) -> int:
    options = shared.given(arguments, "language", "start", "end", "vad", "audio_track")
    Options.parse(options)
    inputs, errors = find_inputs([arguments.audio])
    if errors:
        raise errors[0]
    if len(inputs) > 1:
        raise OptionError(f"{arguments.audio} holds several recordings. Name the script's own.")
    (each,), script = inputs, expanded(arguments.script)
    text = read_text(script)  # A wrong path should not cost a download.
    results = outputs.Outputs(arguments, inputs)
    if not results.prepare(inputs, [each.path, script]):
        return 1
    model = mlx_speech.load_transcriber(arguments.model, **shared.load_options(arguments))
    with console.progress() as show:
        progress = functools.partial(show, str(each.name))
        # The line end keeps a script of one word from being taken for a file's name.
        text = text.removesuffix("\n") + "\n"
        audio = results.source(each.path) if each.path else sys.stdin.buffer
        timed = model.align(audio, text, progress=progress, **options)
    results.write(each, timed, each.path)
    return 0
