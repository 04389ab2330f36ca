"""The user's replacements."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlx_speech.core.replacements import Pairs
from mlx_speech.text.dictation.items import STOPS, Item, Mark, capitalized, is_mark, marking, timed
from mlx_speech.text.dictation.window import Step, Window
from mlx_speech.text.scripts import starts_unspaced
from mlx_speech.text.sentences import SENTENCE_END, ends_sentence

_HYPHENS = "-‐‑–—/"
# What may stand before and after a phrase, within its first and last word.
_PREFIX = re.compile(
    rf"(?i).*[{_HYPHENS}]|\W*(?:[cdjlmnst]|\w*qu|\w*ll|un|quest)['’]|\W*",
)
_ENDING = re.compile(
    rf"(?i)[{_HYPHENS}].*|['’]s\W*|(?<=\w{{3}})['’](?!t\b)\w+\W*|\W*"
    r"|들?(?:에서|에게|한테|으로|이랑|부터|까지|보다|처럼|하고|이나|이라고|라고|[은는이가을를의에와과도만로랑나들]){1,2}\W*"
    r"|(?:입니다|이다|이에요|예요|이야|이고|인데)\W*"
)
_LEADING_STOPS = re.compile(rf"[{STOPS}]+(?=\s|$)")


class _Atom(NamedTuple):
    """What is compared: a part between marks, or a letter of Korean or of an unspaced script."""

    letters: str
    start: int
    stop: int


class Phrases:
    def __init__(self, pairs: Pairs) -> None:
        self._rules, self._openings = _index(pairs)

    def __call__(self, window: Window) -> Step | None:
        text = window.item.text
        for first, atom in enumerate(_atoms(text)):
            begins = not first or _PREFIX.fullmatch(text, 0, atom.start)
            if begins and (matches := list(self._matches(window, first))):
                count, stop, rule = matches[-1]
                return count, self._written(window, window.take(count), atom.start, stop, rule)
        return None

    def _matches(self, window: Window, first: int) -> Iterator[tuple[int, int, tuple[str, str]]]:
        """Its words, where it ends in the last of them, and its rule. The longest comes last."""
        heard, gaps = tuple[str, ...](), ""
        for count, item in enumerate(window.ahead(), 1):
            for atom in (atoms := _atoms(item.text))[first if count == 1 else 0 :]:
                heard += (atom.letters,)
                ends = atom is atoms[-1] or _ENDING.fullmatch(item.text, atom.stop)
                if ends and (rule := self._rules.get(heard)) and _may_span(gaps, *rule):
                    yield count, atom.stop, rule
                if heard not in self._openings:
                    return
            is_initial = len(item.core) == 1 or re.fullmatch(r"(\w\.)+\w", item.core)
            gaps += "." if item.ends_sentence and not is_initial else "," if item.closing else ""

    def _written(
        self, window: Window, heard: Sequence[Item], start: int, stop: int, rule: tuple[str, str]
    ) -> list[Item]:
        before, after, text = heard[0].text[:start], heard[-1].text[stop:], rule[1]
        whole = before == heard[0].opening and after == heard[-1].closing
        capital = window.opens_sentence and heard[0].text[start].isupper()
        capital = capital and before == heard[0].opening
        if whole and not text:
            closing = after if ends_sentence(after) and not window.opens_sentence else ""
            return [marking(heard, Mark(closing, capital=capital))]
        if whole and (marks := _marks(text)):
            return [marking(heard, mark) for mark in marks]
        marked = []
        if whole and (stops := _LEADING_STOPS.match(text)):
            marked, text = [marking(heard, Mark(stops[0]))], text[stops.end() :]
        if capital and text.lower() != rule[0].lower():
            text = capitalized(text)
        if text[-1:].isspace() or (text.endswith((*STOPS,)) and text[-1] + after[:1] != ".,"):
            after = after.lstrip(STOPS)
        if after[:1] in _HYPHENS and after[1:]:  # The rest of the word may have a rule too.
            rest = self(Window([heard[-1].with_text(after)], 0, last=True))
            after = "".join(each.text for each in rest[1]) if rest else after
        return marked + timed(
            heard, ("" if text[:1].isspace() and whole else before) + text + after
        )


def writes_marks(pairs: Pairs) -> bool:
    return any(
        not text[-1:].strip() or _marks(text) or _LEADING_STOPS.match(text) for _, text in pairs
    )


def _marks(text: str) -> list[Mark]:
    """Those of a replacement that is only punctuation or breaks."""
    if len(text) == 1 and (unicodedata.category(text) == "Ps" or text in "“«¿¡"):
        return [Mark(text, opens=True)]
    found = re.fullmatch(rf"([{STOPS})\]}}”»%]*)(\s*)", text)
    return [Mark(each) for each in found.groups() if each] if found else []


def _may_span(gaps: str, heard: str, written: str) -> bool:
    """gaps: the model's marks between the words. "Full, stop" is no command."""
    if "." in gaps:
        return bool(SENTENCE_END.search(heard.rstrip(STOPS)))
    return not (gaps and _marks(written)) or "," in heard


@functools.lru_cache(4)
def _index(pairs: Pairs) -> tuple[dict[tuple[str, ...], tuple[str, str]], set[tuple[str, ...]]]:
    rules = {tuple(atom.letters for atom in _atoms(rule[0])): rule for rule in pairs}
    return rules, {atoms[:count] for atoms in rules for count in range(1, len(atoms))}


def _atoms(text: str) -> list[_Atom]:
    def kind(letter: str) -> str:
        if is_mark(letter) or letter == "ʼ":
            return " "
        alone = starts_unspaced(letter) or "가" <= letter <= "힣"
        return "1" if alone and unicodedata.category(letter) != "Mn" else "a" if not alone else "+"

    return [
        _Atom(_folded(text[found.start() : found.end()]), *found.span())
        for found in re.finditer(r"1\+*|[a+]+", "".join(map(kind, text)))
    ]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("i̇", "i")
