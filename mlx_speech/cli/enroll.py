"""`mlx-speech enroll`."""

import argparse

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("transcript", metavar="TRANSCRIPT", help="JSON or VTT in which the speakers have names")
    add("audio", metavar="AUDIO", help="its recording")
    add("-o", "--output-dir", required=True, metavar="FOLDER", help="for --known-speakers")
    shared.add_track(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = arguments.transcript, arguments.audio, arguments.output_dir
    saved = mlx_speech.enroll(*inputs, audio_track=arguments.audio_track)
    console.write("".join(f"{name}\t{path}\n" for name, path in saved.items()))
    return int(not saved)
