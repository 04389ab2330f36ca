"""`mlx-speech listen`."""

from __future__ import annotations

import argparse
import itertools
import json
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import capture, console, saving
from mlx_speech.core import interrupts
from mlx_speech.core.errors import AudioError, OptionError, OutputError
from mlx_speech.core.options import Options
from mlx_speech.core.results import LiveUpdate, TurnEdge, Word, rounded, word_as_json
from mlx_speech.text.sentences import ends_sentence

if TYPE_CHECKING:
    from mlx_speech import LiveSession

_ONCE_SILENCE_SECONDS = 1.0  # Someone who dictates pauses between sentences.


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
    add("--list-devices", action="store_true", help="show the inputs, and exit")
    add("--once", action="store_true", help="end after the first turn, and print its text")
    add("--silence-seconds", type=float, metavar="S", help="ends a turn (default: 0.5; --once: 1)")
    add(
        "--threshold",
        type=float,
        metavar="P",
        help="higher asks for a clearer voice (default: 0.5)",
    )
    add("--update-seconds", type=float, default=0.5, metavar="S", help="default: 0.5")
    saving.describe(parser)
    add = parser.add_argument_group("speakers").add_argument
    add("--diarize", action="store_true", help="label each turn as it ends")
    add("--max-speakers", type=int, metavar="N")
    add("--speaker-model", metavar="MODEL", help="CAM++ as a hub id, folder or file")
    shared.add_known_speakers(add)
    shared.add_decoding(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech import load_transcriber

    if arguments.list_devices:
        if not (lines := capture.microphones()):
            raise AudioError("No input was found. Connect a microphone.")
        console.write("".join(f"{line}\n" for line in lines))
        return 0
    options = shared.decoding_options(arguments)
    del options["remove_fillers"]  # Only the saved transcript can lose them.
    checked, saver = Options.parse(options), saving.Saver(arguments)
    options |= {"hotwords": dict(checked.hotwords), "replace": dict(checked.replace)}
    options |= {"silence_seconds": _ONCE_SILENCE_SECONDS} if arguments.once else {}
    options |= shared.given(
        arguments, "sample_rate", "update_seconds", "silence_seconds", "threshold"
    )
    if arguments.source and arguments.device:
        raise OptionError("--device names a microphone. Leave it out when reading standard input.")
    source = capture.standard_input() if arguments.source else capture.microphone(arguments)
    model = load_transcriber(arguments.model, **shared.load_options(arguments))
    session, show = model.listen(**options), _Whole().show if arguments.once else _Screen().show
    show = _show_events if arguments.output_format == "json" else show

    # A signal ends the input instead of the program, so that the last words are still committed.
    stop, unheard = threading.Event(), None
    with (
        interrupts.ending(stop.set),
        saver.recording(model.name, checked.language),
        source as blocks,
    ):
        updates = _updates(session, map(saver.keep_audio, capture.gathered(blocks, stop)))
        for update, last in _first_turn(updates) if arguments.once else updates:
            saver.keep_words(update)
            try:
                show(update, last)
            except (OutputError, BrokenPipeError) as error:  # As when its terminal is closed.
                unheard = unheard or (None if stop.is_set() else error)
                stop.set()
                show = lambda *_: None  # noqa: E731
    if unheard:
        raise unheard
    return 0


def _updates(session: LiveSession, blocks: Iterable[bytes]) -> Iterator[tuple[LiveUpdate, bool]]:
    """Each with whether it is the last."""
    yield from ((update, False) for update in map(session.feed, blocks) if update)
    yield session.finish(), True


def _first_turn(updates: Iterable[tuple[LiveUpdate, bool]]) -> Iterator[tuple[LiveUpdate, bool]]:
    """Up to the end of the first turn that has words."""
    spoken = False
    for update, last in updates:
        for count, event in enumerate(update.events, 1):
            spoken |= isinstance(event, Word)
            if spoken and isinstance(event, TurnEdge):
                events = update.events[:count]
                words = tuple(each for each in events if isinstance(each, Word))
                yield replace(update, committed=words, tentative="", events=events), True
                return
        yield update, last


def _show_events(update: LiveUpdate, last: bool) -> None:
    events: list[dict[str, object]] = []
    for speaker, run in itertools.groupby(update.events, lambda e: getattr(e, "speaker", False)):
        found = list(run)
        if words := [each for each in found if isinstance(each, Word)]:
            text, timed = "".join(word.word for word in words), list(map(word_as_json, words))
            span: dict = {"start": words[0].start, "end": words[-1].end}
            span |= {"speaker": speaker} if speaker else {}
            events.append({"type": "committed", "text": text, **span, "words": timed})
        for edge in (each for each in found if isinstance(each, TurnEdge)):
            events.append({"type": f"turn_{edge.kind}", "text": "", edge.kind: edge.seconds})
    events.append({"type": "end" if last else "tentative", "text": update.tentative})
    for event in events:
        event["audio_seconds"] = update.audio_seconds
        console.write(json.dumps(rounded(event), ensure_ascii=False) + "\n")


class _Whole:
    """The text in one piece, for a program that waits for it."""

    def __init__(self) -> None:
        self._text = ""

    def show(self, update: LiveUpdate, last: bool) -> None:
        self._text += update.text
        if last and self._text:
            console.write(self._text.strip(" ").removesuffix("\n") + "\n")


class _Screen:
    """Committed text, a sentence a line. On a terminal, tentative text follows it dimmed."""

    def __init__(self) -> None:
        self._column = 0
        self._speaker: str | None = None

    def show(self, update: LiveUpdate, last: bool) -> None:
        from rich.cells import cell_len

        terminal, width = sys.stdout.isatty(), shutil.get_terminal_size().columns - 3
        # The terminal echoes Ctrl-C at the cursor, so each update goes back before it clears.
        text = f"\x1b[{self._column + 1}G\x1b[K" if terminal else ""
        for word in update.committed:
            if word.speaker and (word.speaker != self._speaker or not self._column):
                text += "\n" * bool(self._column) + f"{word.speaker}:"
                self._speaker, self._column = word.speaker, cell_len(word.speaker) + 1
            if terminal and self._column and self._column + cell_len(word.word) > width:
                text, self._column = text + "\n", 0
            # A dictated line break after a sentence is the one that it already has.
            piece = word.word if self._column else word.word.lstrip(" ").removeprefix("\n")
            text, self._column = text + piece, self._column + cell_len(piece)
            if "\n" in piece:
                self._column = cell_len(piece.rpartition("\n")[2])
            if ends_sentence(word.word) and self._column:
                text, self._column = text + "\n", 0
        if terminal and not last:
            guess = update.tentative if self._column else update.tentative.lstrip()
            while guess and self._column + cell_len(guess) > width:
                guess = guess[1:]
            text += f"\x1b[2m{guess}\x1b[0m\x1b[{self._column + 1}G"
        console.write(text + "\n" * bool(last and self._column))
