"""A cue's tags, carried over to its text once that is edited, cut up or in another format."""

import bisect
import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mlx_speech.core.styles import CueStyle
from mlx_speech.formats.markup import CLOCK_TAG, DIALECTS, VTT, Dialect, Tag

_TOKEN = re.compile(r"[^\W\u2e80-\U0003ffff]+|\S")
_CLOSING = re.compile(r"[<{]/|<r[tp]|\{(\\([bius]0|r|1?c(?![&l])))+\}", re.I)
_ELEMENT = re.compile(r"[<{](/?)([a-z]+)", re.I)
_OVERRIDE = re.compile(r"\\(?:([biu])(\d*)(?=\s*[\\}])|r(?!nd))")
_OF_ONE_WORD = re.compile(rf"<r[tp]|{CLOCK_TAG}|\{{\\k[fo]?\d+\}}", re.I)
"""A reading, or a karaoke time."""
_ITALIC = re.compile(r"</?i\b[^<>]*>|\{/?i\}|\\i[01]?(?=\s*[\\}])", re.I)
_LEAST_BOLD_WEIGHT = 600


def restyled(style: CueStyle, parts: Sequence[str], dialect: Dialect) -> list[list[Tag]]:
    """The tags for each of the parts that the cue's text has become."""
    text, tags = DIALECTS[style.format].parse(style.markup)
    if style.format != dialect.name:
        tags = list(_emphasis(text, tags, style.emphasis, dialect))
    return list(_cut(_moved(tags, text, "\n".join(parts)), parts))


def with_italics(style: CueStyle, slanted: str) -> CueStyle:
    """slanted: the cue's text in WebVTT, whose italics take the place of its own."""
    dialect, (text, wanted) = DIALECTS[style.format], VTT.parse(slanted)
    others = (Tag(at, _ITALIC.sub("", tag)) for at, tag in restyled(style, [text], dialect)[0])
    states, usual = {at: markup == "<i>" for at, markup in wanted}, "i" in style.emphasis
    if usual:  # Its named style is italic already.
        states = {
            at: on for at, on in ({0: False} | states).items() if at < len(text) and (at or not on)
        }
    tags = [tag for tag in others if tag.markup not in ("", "{}")]
    tags += (Tag(at, dialect.switch("i", on)) for at, on in states.items())

    def nesting(numbered: tuple[int, Tag]) -> tuple[int, bool, int]:
        return numbered[1].offset, numbered[1].markup != "</i>", numbered[0]

    ordered = (tag for _, tag in sorted(enumerate(tags), key=nesting))
    return replace(style, markup=dialect.write(text, ordered))


def _emphasis(text: str, tags: list[Tag], usual: str, dialect: Dialect) -> Iterator[Tag]:
    """Italics, bold and underline alone, properly nested."""
    wanted, shown = set(usual), list[str]()
    for (offset, markup), (following, _) in itertools.pairwise(
        [Tag(0, ""), *tags, Tag(len(text), "")]
    ):
        wanted = _after(markup, wanted, usual)
        if not text[offset:following].strip():
            continue
        while not wanted.issuperset(shown):
            yield Tag(offset, dialect.switch(shown.pop(), False))
        for kind in sorted(wanted.difference(shown)):
            shown.append(kind)
            yield Tag(offset, dialect.switch(kind, True))
    yield from (Tag(len(text), dialect.switch(kind, False)) for kind in reversed(shown))


def _after(markup: str, kinds: set[str], usual: str) -> set[str]:
    if (element := _ELEMENT.match(markup)) and (kind := element[2].lower()) in ("i", "b", "u"):
        return kinds - {kind} if element[1] else kinds | {kind}
    for kind, value in _OVERRIDE.findall(markup) if markup.startswith("{") else ():
        if not kind:
            kinds = set(usual)
        elif (value == "1" or int(value[:4]) >= _LEAST_BOLD_WEIGHT) if value else kind in usual:
            kinds = kinds | {kind}
        else:
            kinds = kinds - {kind}
    return kinds


def _moved(tags: list[Tag], old: str, new: str) -> list[Tag]:
    """A tag stays with the word that it opens or closes, or with what took that word's place."""
    before, after = list(_TOKEN.finditer(old)), list(_TOKEN.finditer(new))
    if not (tags and before and after):
        return [Tag(0, tag.markup) for tag in tags]
    ours, theirs = ([token[0].casefold() for token in tokens] for tokens in (before, after))
    codes = [
        code
        for code in difflib.SequenceMatcher(None, ours, theirs).get_opcodes()
        if code[2] > code[1]
    ]
    starts, ends = [each.start() for each in before], [each.end() for each in before]

    def place(offset: int, markup: str) -> int | None:
        closes = bool(_CLOSING.match(markup))
        index = bisect.bisect_left(starts, offset) - 1 if closes else bisect.bisect(ends, offset)
        index = max(0, min(index, len(before) - 1))
        kind, a, b, c, d = codes[bisect.bisect(codes, index, key=lambda code: code[2])]
        if kind == "delete" and _OF_ONE_WORD.match(markup):
            return None
        if offset <= starts[0] or offset >= ends[-1]:
            return 0 if offset <= starts[0] else len(new)
        if b - a == d - c:
            c, d = c + index - a, c + index - a + 1
        if kind == "equal":
            return min(after[c].start() + max(0, offset - starts[index]), after[c].end())
        if closes:
            return after[d - 1].end() if d else 0
        return after[c].start() if c < len(after) else len(new)

    moved = [Tag(at, tag.markup) for tag in tags if (at := place(*tag)) is not None]
    places = itertools.accumulate((tag.offset for tag in moved), max)
    return list(map(Tag, places, (tag.markup for tag in moved)))


def _cut(tags: list[Tag], parts: Sequence[str]) -> Iterator[list[Tag]]:
    """Each part opens with the tags that still hold, and closes those that it leaves open."""
    holding: list[str] = []
    start = done = 0
    for number, part in enumerate(parts, 1):
        stop = bisect.bisect(tags, start + len(part), key=lambda tag: tag.offset)
        own = [Tag(0, markup) for markup in holding]
        own += (Tag(offset - start, markup) for offset, markup in tags[done:stop])
        holding = _holding(tag.markup for tag in own)
        if number < len(parts):
            elements = (_ELEMENT.match(each) for each in reversed(holding) if each[0] == "<")
            own += (Tag(len(part), f"</{e[2]}>") for e in elements if e and e[2] != "v")
        yield _without_empty_pairs(own)
        start, done = start + len(part) + 1, stop


def _holding(tags: Iterable[str]) -> list[str]:
    held: list[str] = []
    for markup in tags:
        if opened := [index for index, each in enumerate(held) if _pair(each, markup)]:
            del held[opened[-1]]
        elif not _OF_ONE_WORD.match(markup):
            held = [*(each for each in held if each != markup), markup]
    return held


def _pair(opening: str, closing: str) -> bool:
    first, second = _ELEMENT.match(opening), _ELEMENT.match(closing)
    return bool(first and second and second[1] > first[1] and first[2].lower() == second[2].lower())


def _without_empty_pairs(tags: list[Tag]) -> list[Tag]:
    kept: list[Tag] = []
    for tag in tags:
        if kept and kept[-1].offset == tag.offset and _pair(kept[-1].markup, tag.markup):
            kept.pop()
        else:
            kept.append(tag)
    return kept
