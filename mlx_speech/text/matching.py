"""Holding a model's text against a grammar, where "12" stands for "twelve"."""

import functools
import math
import unicodedata
from typing import NamedTuple

from mlx_speech.text.grammar import FIGURE, Automaton, Spelled, State, folded, said
from mlx_speech.text.words import spelling

_LONGEST_FIGURE = 20
# A model will stop early or skip words for little, and a text that leaves speech out is no match.
_NATS_A_LETTER, LETTERS_OF_A_SPELLING = 1.5, 3
automaton_for = functools.lru_cache(4)(Automaton)


def letters(text: str) -> int:
    """In bytes, which vary less between scripts."""
    return len(spelling(text).encode())


class Cursor(NamedTuple):
    """Where some tokens have led."""

    state: State
    figure: str = ""
    """Digits that may go on, and so have not been said yet."""
    partial: bytes = b""
    """Of a character that the next token completes."""


class Guide:
    """For one search. rival: what the model wrote when it was free."""

    def __init__(self, automaton: Automaton, rival: str) -> None:
        self._automaton, self.start, self.rival = automaton, Cursor(automaton.start), rival
        self.letters = letters(rival)
        self._said = functools.cache(functools.partial(said, language=automaton.language))
        self.after = functools.cache(self._after)

    def ending(self, cursor: Cursor, text: str) -> float:
        """What it adds to a text's score to end here. Minus infinity if the grammar does not."""
        state = self._settled(cursor.state, cursor.figure)
        if not (state and state.accepts and text) or cursor.partial:
            return -math.inf
        return self.shortfall(letters(text))

    def shortfall(self, count: int) -> float:
        """What a text of so many letters loses for being shorter than the rival."""
        return -_NATS_A_LETTER * max(0, self.letters - count - LETTERS_OF_A_SPELLING)

    def _after(self, cursor: Cursor, piece: bytes) -> Cursor | None:
        """None if no text of the grammar goes on so."""
        state: State | None
        state, figure, data = cursor.state, cursor.figure, cursor.partial + piece
        try:
            text, partial = data.decode(), b""
        except UnicodeDecodeError as error:
            if error.end < len(data) or "end of data" not in error.reason:
                return None
            text, partial = data[: error.start].decode(), data[error.start :]
        for character in text:
            if character.isdecimal() or (figure[-1:].isdecimal() and character in ".,:"):
                figure += character
                continue
            state, figure = _walked(self._settled(state, figure), folded(character)), ""
            if not state:
                return None
        assert state
        return Cursor(state, figure, partial) if len(figure) <= _LONGEST_FIGURE else None

    def _settled(self, state: State | None, figure: str) -> State | None:
        if not (figure := figure.rstrip(".,:")):
            return state
        ends = filter(None, (_walked(state, way) for way in (figure, *self._said(figure))))
        return self._automaton.state(place for end in ends for place in end.places)


def _walked(state: State | None, spelled: str) -> State | None:
    for letter in spelled:
        state = state and state.after(letter)
    return state


def as_in_grammar(text: str, automaton: Automaton) -> str | None:
    """The text as the grammar spells it, or None if it is not in it.

    What a class of characters has matched is left as it is, and the text around it too.
    """
    places = automaton.opening
    for index, piece in enumerate(FIGURE.split(unicodedata.normalize("NFC", text))):
        ways = (
            [piece, *said(piece, automaton.language)]
            if index % 2
            else ["".join(map(folded, piece))]
        )
        reached: Spelled = {}
        for way in reversed(ways):
            reached |= functools.reduce(automaton.step, way, places)
        places = reached
    for spelled in automaton.ending(places):
        return " ".join((text if spelled is None else spelled).split())
    return None
