"""A grammar as an automaton over what can be heard: letters and digits, without case or accents.

Spaces and punctuation are not said, so they match nothing, in the grammar or in a text.
"""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from mlx_speech.core import gbnf
from mlx_speech.core.errors import OptionError

_MOST_NODES, _MOST_VISITS, _MOST_STATES = 300_000, 60_000, 50_000
_PROBED_LETTERS = 40
FIGURE = re.compile(r"(\d+(?:[.,:]\d+)*)")

Stack = tuple[int, "Stack"] | None
"""The nodes to go on from when the open rules end."""
Place = tuple[int, Stack]
Spelled = dict[Place, str | None]
"""With the grammar's own text of the way there. None once a class has matched."""
_END, _LETTER, _CLASS, _FORK, _CALL = range(5)
_ACCEPTED: Place = 0, None


@functools.cache
def folded(character: str) -> str:
    """What is heard of it."""
    if unicodedata.category(character)[0] not in "LMN" or "\u0300" <= character <= "\u036f":
        return ""
    bare = unicodedata.normalize("NFKD", character) if character < "\u0250" else character
    return "".join(filter(str.isalnum, bare)).casefold() or character


def said(figure: str, language: str) -> list[str]:
    """The letters of the ways to say it: as a number, as a year, and digit by digit."""
    from mlx_speech.text.reading.rules import formatted  # It loads ICU.

    whole = re.sub(r",(?=\d{3}\b)", "", figure)
    if not (whole.isdecimal() and len(whole) < 16):
        return []

    def spelled(number: str, kind: str) -> str:
        words = formatted(int(number), f"spellout,%spellout-{kind}", language)
        return "".join(map(folded, words))

    ways = [spelled(whole, kind) for kind in ("numbering", "numbering-year") if whole[0] != "0"]
    return list(dict.fromkeys([*ways, "".join(spelled(each, "numbering") for each in whole)]))


class State:
    """All the places at which some letters can have left the grammar."""

    def __init__(self, automaton: "Automaton", places: frozenset[Place]) -> None:
        self.places, self.accepts = places, _ACCEPTED in places
        self._automaton, self._next = automaton, dict[str, State | None]()

    def after(self, letter: str) -> "State | None":
        if letter not in self._next:
            reached = self._automaton.step(dict.fromkeys(self._takers(letter)), letter)
            self._next[letter] = self._automaton.state(reached)
        return self._next[letter]

    @functools.cached_property
    def by_letter(self) -> dict[str | None, list[Place]]:
        """None stands for the classes."""
        found = defaultdict(list)
        for place in self.places - {_ACCEPTED}:
            kind, content, *_ = self._automaton.nodes[place[0]]
            found[content if kind == _LETTER else None].append(place)
        return dict(found)

    def _takers(self, letter: str) -> list[Place]:
        return self.by_letter.get(letter, []) + self.by_letter.get(None, [])


class Automaton:
    """States are made as they are reached."""

    def __init__(self, grammar: str, language: str) -> None:
        self.language = language
        self.nodes: list[tuple[int, Any, str, int]] = [(_END, None, "", 0)]
        """Each has its kind, its content, the text that it stands for, and the next node."""
        self._states: dict[frozenset[Place], State] = {}
        rules = gbnf.parse(grammar, "The grammar")
        self._entries = {name: self._built(rule, 0) for name, rule in rules.items()}
        self._closed(((entry, None), None) for entry in self._entries.values())
        self.opening = self._closed([((self._entries["root"], None), "")])
        self.start = State(self, frozenset(self.opening))
        if not self.opening.keys() - {_ACCEPTED}:
            raise OptionError("The grammar's root has nothing to say. Give it words.")
        self._probe()

    def state(self, places: Iterable[Place]) -> State | None:
        if not (key := frozenset(places)):
            return None
        if len(self._states) > _MOST_STATES:
            self._states, self.start = {}, State(self, self.start.places)
        return self._states.get(key) or self._states.setdefault(key, State(self, key))

    def step(self, places: Spelled, letter: str) -> Spelled:
        def moved() -> Iterator[tuple[Place, str | None]]:
            for (node, stack), text in places.items():
                kind, content, own, following = self.nodes[node]
                if kind == _LETTER and content == letter:
                    yield (following, stack), text if text is None else text + own
                elif kind == _CLASS and (content.has(letter) or content.has(letter.upper()[0])):
                    yield (following, stack), None

        return self._closed(moved())

    @staticmethod
    def ending(places: Spelled) -> list[str | None]:
        """The text of the way to the grammar's end, if there is one."""
        return [places[_ACCEPTED]] if _ACCEPTED in places else []

    def _closed(self, starts: Iterable[tuple[Place, str | None]]) -> Spelled:
        """The letters and classes that can be reached without a sound, the preferred first."""
        found: Spelled = {}
        seen: set[Place] = set()
        # With the rules that were entered on the way, and whether any punctuation came since.
        waiting = [(place, text, dict[str, bool]()) for place, text in starts][::-1]
        while waiting:
            place, text, entered = waiting.pop()
            if place in seen:
                continue
            seen.add(place)
            if len(seen) > _MOST_VISITS or len(entered) > 200:
                _refuse("too large or too ambiguous")
            (kind, content, own, following), stack = self.nodes[place[0]], place[1]
            if kind == _END and stack:
                waiting.append((stack, text, dict(list(entered.items())[:-1])))
            elif kind == _FORK:
                waiting += (((each, stack), text, entered) for each in reversed(content))
            elif kind == _CALL and content.rule not in entered:
                # A call at a rule's end needs no way back, so recursion there costs no depth.
                above = (following, stack) if following else stack
                inside = entered | {content.rule: False} if following else entered
                waiting.append(((self._entries[content.rule], above), text, inside))
            elif kind == _CALL and not entered[content.rule]:
                raise OptionError(
                    f"The grammar, {content.place}: {content.rule} can begin with itself. "
                    "Write the repetition with * or +."
                )
            elif kind != _CALL:
                found[place] = text
                if (mark := _silent(kind, content, own)) is not None:
                    text = text if text is None else text + mark
                    waiting.append(((following, stack), text, dict.fromkeys(entered, True)))
        return found

    def _probe(self) -> None:
        """Ambiguity that grows with each letter is refused now, and not in mid-recording."""
        state = self.start
        for _ in range(_PROBED_LETTERS):
            letters = sorted(
                (k for k in state.by_letter if k and folded(k)),
                key=lambda k: -len(state.by_letter[k]),
            )
            if not (following := next(filter(None, map(state.after, [*letters, "a", "1"])), None)):
                return
            state = following

    def _add(self, kind: int, content: Any, own: str, following: int) -> int:
        if len(self.nodes) > _MOST_NODES:
            _refuse("too large")
        self.nodes.append((kind, content, own, following))
        return len(self.nodes) - 1

    def _built(self, part: gbnf.Part, following: int) -> int:
        """The first of its nodes. They are made from the last one back."""
        match part:
            case str():
                for index, piece in reversed(
                    list(enumerate(FIGURE.split(unicodedata.normalize("NFC", part))))
                ):
                    following = (self._figure if index % 2 else self._word)(piece, following)
                return following
            case gbnf.Among():
                return self._add(_CLASS, part, "", following)
            case gbnf.Call():
                return self._add(_CALL, part, "", following)
            case gbnf.Repeat(inner, least, most):
                after = following
                if most is None:
                    following = self._add(_FORK, ways := list[int](), "", 0)
                    ways += self._built(inner, following), after
                for _ in range(least, most or 0):
                    following = self._add(_FORK, [self._built(inner, following), after], "", 0)
                for _ in range(least):
                    following = self._add(_FORK, [self._built(inner, following)], "", 0)
                return following
        firsts = [
            functools.reduce(lambda n, p: self._built(p, n), s[::-1], following) for s in part
        ]
        return firsts[0] if len(firsts) == 1 else self._add(_FORK, firsts, "", 0)

    def _word(self, text: str, following: int) -> int:
        for character in reversed(text):
            following = self._chain(folded(character) or character, character, following)
        return following

    def _figure(self, figure: str, following: int) -> int:
        ways = [
            self._chain(way, figure, following) for way in (figure, *said(figure, self.language))
        ]
        return self._add(_FORK, ways, "", 0)

    def _chain(self, letters: str, text: str, following: int) -> int:
        for index, letter in reversed(list(enumerate(letters))):
            following = self._add(_LETTER, letter, "" if index else text, following)
        return following


def _silent(kind: int, content: Any, own: str) -> str | None:
    """What a node stands for if it can be passed without a sound. A figure's point cannot."""
    if kind == _LETTER:
        return own if own and not folded(content) else None
    if kind == _CLASS:
        ends = (each for pair in content.ranges for each in pair if not folded(each))
        return next((each for each in (" ", *ends) if content.has(each)), None)
    return None


def _refuse(fault: str) -> NoReturn:
    raise OptionError(
        f"The grammar is {fault}. Give it fewer ways to say the same, or fewer repeats."
    )
