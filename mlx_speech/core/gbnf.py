"""Reading a grammar in GBNF, the notation of whisper.cpp and llama.cpp."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from mlx_speech.core.errors import OptionError

_TOKEN = re.compile(
    r"""(?P<gap>(?:\s|\#.*)+) | (?P<head>[\w-]+\s*::=) | (?P<name>[\w-]+)
    | (?P<text>"(?:\\.|[^"\\\n])*") | (?P<among>\[(?:\\.|[^\]\\\n])*\] | \.)
    | (?P<repeat>[?*+] | \{\s*\d{1,9}\s*(?:,\s*\d{0,9}\s*)?\}) | (?P<mark>[()|]) | (?P<odd>.)""",
    re.VERBOSE,
)
_CHARACTER = re.compile(
    r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)|."
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"} | {each: each for each in "\\\"[]-^'."}
_REPEATS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_DEEPEST = 50


class Among(NamedTuple):
    """A class of characters."""

    ranges: tuple[tuple[str, str], ...]
    negated: bool

    def has(self, character: str) -> bool:
        return any(first <= character <= last for first, last in self.ranges) != self.negated


class Call(NamedTuple):
    rule: str
    place: str


class Repeat(NamedTuple):
    part: "Part"
    least: int
    most: int | None


Choice = list[list["Part"]]
"""Alternatives, each a sequence."""
Part = str | Among | Call | Repeat | Choice


def parse(text: str, name: str) -> dict[str, Choice]:
    """The rules by name. One is `root`, and every rule that is called is among them."""
    return _Parser(text, name).rules()


def quoted(phrase: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", phrase) + '"'


class _Parser:
    _kind: str
    _text: str
    _place: str

    def __init__(self, text: str, name: str) -> None:
        self._tokens, self._name = _located(text), name
        self._calls: list[Call] = []
        self._advance()

    def rules(self) -> dict[str, Choice]:
        rules: dict[str, Choice] = {}
        while self._kind != "end":
            if self._kind != "head":
                self._fail("a rule such as `name ::= …` should begin here")
            if (name := self._text.removesuffix("::=").strip()) in rules:
                self._fail(f"{name} is defined twice; join the two with |")
            self._advance()
            rules[name] = self._choice(0)
        for call in self._calls:
            if call.rule not in rules:
                self._place = call.place
                self._fail(f'there is no rule {call.rule[:40]}; words go in "quotes"')
        if "root" not in rules:
            raise OptionError(f"{self._name} has no rule `root`. Name the whole utterance so.")
        return rules

    def _choice(self, depth: int) -> Choice:
        found = [self._sequence(depth)]
        while self._text == "|":
            self._advance()
            found.append(self._sequence(depth))
        return found

    def _sequence(self, depth: int) -> list[Part]:
        parts: list[Part] = []
        while self._kind not in ("head", "end") and self._text not in ("|", ")"):
            part, repeats = self._part(depth), depth
            self._advance()
            while self._kind == "repeat":
                part, repeats = Repeat(part, *self._counts()), self._deeper(repeats)
                self._advance()
            parts.append(part)
        return parts

    def _part(self, depth: int) -> Part:
        if self._kind == "text":
            return "".join(map(self._unescaped, _CHARACTER.findall(self._text[1:-1])))
        if self._kind == "among":
            return self._among()
        if self._kind == "name":
            self._calls.append(Call(self._text, self._place))
            return self._calls[-1]
        if self._text != "(":
            unclosed = self._text in '"['
            self._fail(f"{self._text} is {'never closed' if unclosed else 'out of place'}")
        opening = self._place
        self._advance()
        inner = self._choice(self._deeper(depth))
        if self._text != ")":
            self._place = opening
            self._fail("( is never closed")
        return inner

    def _among(self) -> Among:
        negated = self._text[:2] in (".", "[^")
        written, ranges = _CHARACTER.findall(self._text[1 + negated : -1])[::-1], []
        while written:
            first = last = self._unescaped(written.pop())
            if written[1:] and written[-1] == "-":
                written.pop()
                last = self._unescaped(written.pop())
            if first > last:
                self._fail(f"the range {first!r} to {last!r} runs backwards")
            ranges.append((first, last))
        return Among(tuple(ranges), negated)

    def _counts(self) -> tuple[int, int | None]:
        if self._text in _REPEATS:
            return _REPEATS[self._text]
        least, comma, most = "".join(self._text[1:-1].split()).partition(",")
        if most and int(most) < int(least):
            self._fail("the second count is under the first")
        return int(least), (int(most) if most else None) if comma else int(least)

    def _unescaped(self, written: str) -> str:
        if written[2:]:
            return chr(int(written[2:], 16))
        if written[1:] and written[1] not in _ESCAPES:
            self._fail(f"{written} is no escape")
        return _ESCAPES[written[1]] if written[1:] else written

    def _deeper(self, depth: int) -> int:
        if depth >= _DEEPEST:
            self._fail(f"this is nested over {_DEEPEST} deep; use rules")
        return depth + 1

    def _advance(self) -> None:
        self._kind, self._text, self._place = next(self._tokens)

    def _fail(self, fault: str) -> NoReturn:
        raise OptionError(f"{self._name}, {self._place}: {fault}.")


def _located(text: str) -> Iterator[tuple[str, str, str]]:
    """Each token's kind, text and place."""
    line, margin = 1, 0
    for found in _TOKEN.finditer(text):
        if found.lastgroup != "gap":
            yield (
                str(found.lastgroup),
                found[0],
                f"line {line}, column {found.start() - margin + 1}",
            )
        if "\n" in found[0]:
            line, margin = line + found[0].count("\n"), found.start() + found[0].rindex("\n") + 1
    yield "end", "", f"line {line}, column {len(text) - margin + 1}"
