"""`mlx-speech diarize`."""

import argparse
import functools
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, outputs
from mlx_speech.cli.inputs import find_inputs
from mlx_speech.core.errors import AudioError, MlxSpeechError, OutputError
from mlx_speech.core.files import check_apart, expanded, write_file, writing
from mlx_speech.core.results import Turn
from mlx_speech.core.speakers import DiarizeOptions, SpeakerPlan


def describe(parser: shared.Parser) -> None:
    shared.add_recordings(parser)
    parser.add_argument("-f", "--output-format", choices=_WRITERS, default="rttm")
    parser.add_argument("-o", "--output-dir", type=expanded, metavar="DIR", help="write files here")
    parser.add_argument("--vad", metavar="MODEL", help="a copy of the segmentation model")
    shared.add_track(parser)
    shared.add_speakers(parser)


def run(arguments: argparse.Namespace) -> int:
    options = shared.given(arguments, *DiarizeOptions.__annotations__)
    SpeakerPlan.parse(options)
    options |= shared.given(arguments, "vad", "audio_track")
    folder, suffix = arguments.output_dir, arguments.output_format
    inputs, unreadable = find_inputs(arguments.inputs)
    errors: list[MlxSpeechError] = [*unreadable]
    for error in errors:
        console.report(error)
    wanted = inputs
    if folder and inputs:
        check_apart((each.output(folder, suffix) for each in inputs), (e.path for e in inputs))
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        inputs = [each for each in inputs if outputs.writable([each.output(folder, suffix)])]
    with console.progress() as show:
        for each in inputs:
            audio, progress = each.path or sys.stdin.buffer, functools.partial(show, str(each.name))
            try:
                turns = mlx_speech.diarize(audio, progress=progress, **options)
                if not turns:
                    console.say(f"No speech found in {each.path or 'standard input'}.")
                text = _WRITERS[suffix](str(each.name), turns)
                if folder:
                    write_file(each.output(folder, suffix), text)
                else:
                    console.write(text)
            except (AudioError, OutputError) as error:
                console.report(error)
                errors.append(error)
    return 1 if errors or inputs != wanted else 0


def _rttm(recording: str, turns: Sequence[Turn]) -> str:
    return "".join(
        f"SPEAKER {_field(recording)} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> "
        f"{_field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )


def _field(text: str) -> str:
    """RTTM is split at white space, and has no quoting."""
    return "_".join(text.encode(errors="replace").decode().split()) or "_"


def _json(recording: str, turns: Sequence[Turn]) -> str:
    records = [{k: v for k, v in asdict(turn).items() if v is not None} for turn in turns]
    return json.dumps({"recording": recording, "turns": records}) + "\n"


_WRITERS = {"rttm": _rttm, "json": _json}
