"""Live PCM, from a microphone or standard input."""

import argparse
import contextlib
import math
import os
import select
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import mlx_speech
from mlx_speech.cli import console
from mlx_speech.core.errors import AudioError
from mlx_speech.core.formats import CONTAINER

_MAYBE_FRAMES = (b"\xff", b"G", b"\x0bw", b"\0\0\1")  # MPEG's and AC-3's, but PCM can begin so too.
_OPENING_BYTES = 4096
_MOST_BYTES_AT_ONCE = 2**20
_MOST_BYTES_AHEAD = 2**23  # Of standard input: four minutes at 16 kHz.
_BLOCK_SECONDS = 0.1
_SUSPECT_SILENCE_SECONDS = 2  # A denied microphone gives exact zeros, and no error.
_DENIED = (
    "warning: The microphone gives only silence. Unmute it, or allow your terminal under "
    "System Settings > Privacy & Security > Microphone."
)


class Inflow:
    """16-bit PCM that has arrived and has not been taken."""

    def __init__(self) -> None:
        self._pcm, self._changed = bytearray(), threading.Condition()
        self._opened = self._ended = False

    def put(self, pcm: bytes, *, room: float = math.inf) -> None:
        """An empty block ends the input."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._pcm) < room)
            self._pcm += b"" if self._ended else pcm
            self._ended |= not pcm
            self._changed.notify_all()

    def take(self, samples: float, patience: float | None) -> tuple[bytes, bool]:
        """All that has come, so that a slow machine catches up, and whether it is the last.

        A wait of `patience` seconds for any audio ends the input.
        """
        with self._changed:
            least = 2 if self._opened else _OPENING_BYTES
            if not self._changed.wait_for(lambda: self._ended or len(self._pcm) >= least, patience):
                self._ended = True
            if not self._opened and _is_encoded(bytes(self._pcm[:_MOST_BYTES_AT_ONCE])):
                raise AudioError(
                    "That is an audio file, not raw PCM. Use `mlx-speech transcribe -`."
                )
            size = int(min(2 * samples, len(self._pcm), _MOST_BYTES_AT_ONCE)) // 2 * 2
            taken, self._opened = bytes(self._pcm[:size]), True
            del self._pcm[:size]
            self._changed.notify_all()
            return taken, self._ended and len(self._pcm) < 2


def _is_encoded(opening: bytes) -> bool:
    return bool(CONTAINER.match(opening)) or (
        opening.startswith(_MAYBE_FRAMES) and mlx_speech.has_audio(opening)
    )


@contextlib.contextmanager
def standard_input(stop: threading.Event) -> Iterator[Inflow]:
    """After `stop`, what is in the pipe is still read."""
    inflow, source = Inflow(), os.dup(sys.stdin.fileno())

    def pump() -> None:
        stopped = False
        with contextlib.suppress(OSError):
            while not stopped:
                stopped = stop.is_set()
                if select.select([source], [], [], _BLOCK_SECONDS / 2)[0]:
                    inflow.put(pcm := os.read(source, _MOST_BYTES_AT_ONCE), room=_MOST_BYTES_AHEAD)
                    stopped |= not pcm
        os.close(source)
        inflow.put(b"")

    threading.Thread(target=pump, daemon=True).start()
    yield inflow


def microphones() -> list[str]:
    """A line for each input: its number, its name, and a star for the system's own choice."""
    sounddevice = _sounddevice()
    return [
        f"{number}\t{device['name']}" + "\t*" * (number == sounddevice.default.device[0])
        for number, device in enumerate(sounddevice.query_devices())
        if device["max_input_channels"]
    ]


def _sounddevice() -> Any:
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise AudioError(
            "The microphone needs sounddevice and PortAudio. In the checkout, run "
            "`pip install '.[mic]'`, or pipe PCM into `mlx-speech listen -`."
        ) from error
    return sounddevice


@contextlib.contextmanager
def microphone(arguments: argparse.Namespace, stop: threading.Event) -> Iterator[Inflow]:
    sounddevice, inflow = _sounddevice(), Inflow()
    device = int(arguments.device) if str(arguments.device).isdigit() else arguments.device
    zeros_to_go: float = 2 * arguments.sample_rate * _SUSPECT_SILENCE_SECONDS

    def take(data: memoryview, *_: object) -> None:
        nonlocal zeros_to_go
        inflow.put(pcm := bytes(data))
        zeros_to_go = math.inf if pcm.strip(b"\0") else zeros_to_go - len(pcm)
        if zeros_to_go <= 0:
            zeros_to_go = math.inf
            console.say(_DENIED)

    def end_when_stopped() -> None:
        stop.wait()
        time.sleep(_BLOCK_SECONDS)  # For the block that was being recorded.
        inflow.put(b"")

    try:
        stream = sounddevice.RawInputStream(
            arguments.sample_rate,
            blocksize=round(arguments.sample_rate * _BLOCK_SECONDS),
            device=device,
            channels=1,
            dtype="int16",
            callback=take,
        )
    except (sounddevice.PortAudioError, ValueError) as error:
        raise AudioError(
            f"Cannot open the microphone: {error}. Allow the terminal to use it, or choose "
            "another with --device. --list-devices shows them."
        ) from error
    threading.Thread(target=end_when_stopped, daemon=True).start()
    with stream:
        console.say("Listening. Press Ctrl-C to stop.")
        yield inflow
