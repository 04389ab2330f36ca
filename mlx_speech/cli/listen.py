"""`mlx-speech listen`."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import queue
import re
import shutil
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console, saving
from mlx_speech.core import interrupts
from mlx_speech.core.errors import AudioError, OptionError
from mlx_speech.core.options import Options
from mlx_speech.core.results import rounded, word_as_json
from mlx_speech.text.sentences import ends_sentence

if TYPE_CHECKING:
    from mlx_speech import LiveUpdate

_CONTAINER = re.compile(
    rb"RIFF|RF64|riff|fLaC|OggS|FORM|caff|ID3[\2-\4]|#!AMR|\.snd|FLV\x01|wvpk|\x1aE\xdf\xa3|0&\xb2u"
    rb"|....(ftyp|moov|mdat|wide)",
    re.DOTALL,
)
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


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("source", nargs="?", choices=("-",), metavar="-", help="s16le mono on standard input")
    shared.add_model(parser, "auto")
    shared.add_checkpoint(parser)
    add(
        "-f",
        "--output-format",
        choices=("txt", "json"),
        default="txt",
        help="json: an event a line",
    )
    add("--sample-rate", type=int, default=16000, metavar="HZ", help="default: 16000")
    add("--device", help="the microphone's name or number (default: the system's)")
    add("--update-seconds", type=float, default=0.5, metavar="S", help="default: 0.5")
    saving.describe(parser)
    shared.add_decoding(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech import load_transcriber

    options = shared.decoding_options(arguments)
    del options["remove_fillers"]  # Only the saved transcript can lose them.
    language, saver = Options.parse(options).language, saving.Saver(arguments)
    if arguments.source and arguments.device:
        raise OptionError("--device names a microphone. Leave it out when reading standard input.")
    source = _standard_input() if arguments.source else _microphone(arguments)
    model = load_transcriber(arguments.model, **shared.load_options(arguments))
    session = model.listen(**shared.given(arguments, "sample_rate", "update_seconds"), **options)
    show = _show_event if arguments.output_format == "json" else _Screen().show

    # Ctrl-C ends the input instead of the program, so that the last words are still committed.
    stop = threading.Event()
    with (
        interrupts.intercepted(lambda _: stop.set()),
        saver.recording(model.name, language) as keep,
    ):
        with source as blocks:
            for pcm in _gathered(blocks, stop):
                keep(pcm)
                if update := session.feed(pcm):
                    saver.words += update.committed
                    show(update, False)
        update = session.finish()
        saver.words += update.committed
        show(update, True)
    return 0


def _gathered(blocks: Blocks, stop: threading.Event) -> Iterator[bytes]:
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

    return bool(_CONTAINER.match(opening)) or (
        opening.startswith(_MAYBE_FRAMES) and has_audio(opening)
    )


@contextlib.contextmanager
def _standard_input() -> Iterator[Blocks]:
    blocks: Blocks = queue.Queue(_BLOCKS_AHEAD)

    def pump() -> None:
        with contextlib.suppress(OSError):
            while block := os.read(sys.stdin.fileno(), 2**16):
                blocks.put(block)
        blocks.put(b"")

    threading.Thread(target=pump, daemon=True).start()
    yield blocks


def _microphone(arguments: argparse.Namespace) -> contextlib.AbstractContextManager[Blocks]:
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise AudioError(
            "The microphone needs sounddevice and PortAudio. In the checkout, run "
            "`pip install '.[mic]'`, or pipe PCM into `mlx-speech listen -`."
        ) from error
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
                "another with --device."
            ) from error
        with stream:
            console.say("Listening. Press Ctrl-C to stop.")
            yield blocks

    return recording()


def _show_event(update: LiveUpdate, last: bool) -> None:
    events: list[dict[str, object]] = []
    if words := update.committed:
        span = {"start": words[0].start, "end": words[-1].end}
        timed = list(map(word_as_json, words))
        events.append({"type": "committed", "text": update.text, **span, "words": timed})
    events.append({"type": "end" if last else "tentative", "text": update.tentative})
    for event in events:
        event["audio_seconds"] = update.audio_seconds
        console.write(json.dumps(rounded(event), ensure_ascii=False) + "\n")


class _Screen:
    """Committed text, a sentence a line. On a terminal, tentative text follows it dimmed."""

    def __init__(self) -> None:
        self._column = 0

    def show(self, update: LiveUpdate, last: bool) -> None:
        from rich.cells import cell_len

        terminal, width = sys.stdout.isatty(), shutil.get_terminal_size().columns - 3
        # The terminal echoes Ctrl-C at the cursor, so each update goes back before it clears.
        text = f"\x1b[{self._column + 1}G\x1b[K" if terminal else ""
        for word in update.committed:
            if terminal and self._column and self._column + cell_len(word.word) > width:
                text, self._column = text + "\n", 0
            piece = word.word if self._column else word.word.lstrip()
            text, self._column = text + piece, self._column + cell_len(piece)
            if ends_sentence(word.word):
                text, self._column = text + "\n", 0
        if terminal and not last:
            guess = update.tentative if self._column else update.tentative.lstrip()
            while guess and self._column + cell_len(guess) > width:
                guess = guess[1:]
            text += f"\x1b[2m{guess}\x1b[0m\x1b[{self._column + 1}G"
        console.write(text + "\n" * bool(last and self._column))
