"""The three ways in which `listen` shows its updates. `last` marks the session's end."""

import itertools
import json
import shutil
import sys

from mlx_speech.cli import console
from mlx_speech.core.results import LiveUpdate, TurnEdge, Word, rounded, word_as_json
from mlx_speech.text.sentences import ends_sentence


def show_events(update: LiveUpdate, last: bool) -> None:
    events: list[dict[str, object]] = []
    for speaker, run in itertools.groupby(update.events, lambda e: getattr(e, "speaker", False)):
        found = list(run)
        if words := [each for each in found if isinstance(each, Word)]:
            text, timed = "".join(word.word for word in words), list(map(word_as_json, words))
            span: dict = {"start": words[0].start, "end": words[-1].end}
            span |= {"speaker": speaker} if speaker else {}
            span |= {} if update.in_grammar is None else {"in_grammar": update.in_grammar}
            events.append({"type": "committed", "text": text, **span, "words": timed})
        for edge in (each for each in found if isinstance(each, TurnEdge)):
            events.append({"type": f"turn_{edge.kind}", "text": "", edge.kind: edge.seconds})
    events.append({"type": "end" if last else "tentative", "text": update.tentative})
    for event in events:
        event["audio_seconds"] = update.audio_seconds
        console.write(json.dumps(rounded(event), ensure_ascii=False) + "\n")


class Whole:
    """The text in one piece, for a program that waits for it."""

    def __init__(self) -> None:
        self._text = ""

    def show(self, update: LiveUpdate, last: bool) -> None:
        self._text += update.text
        if last and self._text:
            text = self._text.strip(" ")
            # Where it is pasted, a newline that nobody dictated would press Return.
            console.write(text.removesuffix("\n") + "\n" if sys.stdout.isatty() else text)


class Screen:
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
