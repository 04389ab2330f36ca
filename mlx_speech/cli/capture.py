"""Live PCM, from a microphone or standard input."""

import argparse
import contextlib
import math
import os
import queue
import sys
import threading
from collections.abc import Iterator
from typing import Any

from mlx_speech.cli import console
from mlx_speech.core.errors import AudioError
from mlx_speech.core.formats import CONTAINER

_MAYBE_FRAMES = (b"\xff", b"G", b"\x0bw", b"\0\0\1")  # MPEG's and AC-3's, but PCM can begin so too.
_OPENING_BYTES = 4096
_MOST_BYTES_AT_ONCE = 2**20
_BLOCKS_AHEAD = 256
_SUSPECT_SILENCE_SECONDS = 2  # A denied microphone gives exact zeros, and no error.
_DENIED = (
    "warning: The microphone gives only silence. Unmute it, or allow your terminal under "
    "System Settings > Privacy & Security > Microphone."
)

Blocks = queue.Queue[bytes]
"""16-bit PCM as it arrives. An empty block ends the input."""


def gathered(blocks: Blocks, stop: threading.Event) -> Iterator[bytes]:
    """All that has arrived since the last time, so that a slow machine catches up in one go."""
    pending, first, ended = b"", True, False
    while not ended:
        with contextlib.suppress(queue.Empty):
            while not ended and len(pending) < _MOST_BYTES_AT_ONCE:
                block = blocks.get(
                    block=len(pending) < (_OPENING_BYTES if first else 2), timeout=0.1
                )
                pending, ended = pending + block, not block
        ended |= stop.is_set() and len(pending) < _MOST_BYTES_AT_ONCE
        if first and len(pending) < _OPENING_BYTES and not ended:
            continue
        if first and _is_encoded(pending):
            raise AudioError("That is an audio file, not raw PCM. Use `mlx-speech transcribe -`.")
        if whole := len(pending) - len(pending) % 2:
            yield pending[:whole]
            pending, first = pending[whole:], False


def _is_encoded(opening: bytes) -> bool:
    from mlx_speech import has_audio

    return bool(CONTAINER.match(opening)) or (
        opening.startswith(_MAYBE_FRAMES) and has_audio(opening)
    )


@contextlib.contextmanager
def standard_input() -> Iterator[Blocks]:
    blocks: Blocks = queue.Queue(_BLOCKS_AHEAD)

    def pump() -> None:
        with contextlib.suppress(OSError):
            while block := os.read(sys.stdin.fileno(), 2**16):
                blocks.put(block)
        blocks.put(b"")

    threading.Thread(target=pump, daemon=True).start()
    yield blocks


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


def microphone(arguments: argparse.Namespace) -> contextlib.AbstractContextManager[Blocks]:
    sounddevice = _sounddevice()
    device = int(arguments.device) if str(arguments.device).isdigit() else arguments.device

    @contextlib.contextmanager
    def recording() -> Iterator[Blocks]:
        blocks: Blocks = queue.Queue()
        zeros_to_go: float = 2 * arguments.sample_rate * _SUSPECT_SILENCE_SECONDS

        def take(data: memoryview, *_: object) -> None:
            nonlocal zeros_to_go
            blocks.put(pcm := bytes(data))
            zeros_to_go = math.inf if pcm.strip(b"\0") else zeros_to_go - len(pcm)
            if zeros_to_go <= 0:
                zeros_to_go = math.inf
                console.say(_DENIED)

        try:
            stream = sounddevice.RawInputStream(
                arguments.sample_rate,
                blocksize=arguments.sample_rate // 10,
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
        with stream:
            console.say("Listening. Press Ctrl-C to stop.")
            yield blocks

    return recording()
