"""One diariser on some recordings, in a process of its own. Prints its measures as JSON."""

import dataclasses
import json
import sys
import tempfile
import time

import soundfile

import mlx_speech
from tools.bench.transcribe import HELLO, peak_megabytes


def ours(weights):
    return lambda file: list(
        map(dataclasses.astuple, mlx_speech.diarize(file, speaker_model=weights))
    )


def senko(weights):
    """It has these weights already, and reads only 16 kHz mono WAV."""
    from senko import Diarizer

    diarizer = Diarizer(device="auto", warmup=True, quiet=True)

    def run(file):
        with tempfile.NamedTemporaryFile(suffix=".wav") as wav:
            soundfile.write(wav.name, mlx_speech.load_audio(file), 16000, "PCM_16")
            found = diarizer.diarize(wav.name) or {"merged_segments": []}
        return [
            (float(s["start"]), float(s["end"]), s["speaker"]) for s in found["merged_segments"]
        ]

    return run


def main(runtime, files, weights, dtype, started):
    run = {"mlx-speech": ours, "senko": senko}[runtime](weights)
    run(HELLO)
    start = time.perf_counter()
    turns = list(map(run, files))
    seconds = time.perf_counter() - start
    print(json.dumps({"turns": turns, "seconds": seconds, "megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
