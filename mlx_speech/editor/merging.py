"""Two versions of a transcript's JSON as one, by the version that both came from."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from rapidfuzz.distance import Indel

from mlx_speech.text.breaks import split_words

Item = TypeVar("Item")
Record = Mapping[str, Any]
_OPENS, _PARTS, _CLOSES = "⟦", "¦", "⟧"
_OF_THE_HEARD_TEXT = ("token_logprobs", "timed_tokens", "alternatives")


def stretches(
    base: Sequence[Item],
    ours: Sequence[Item],
    theirs: Sequence[Item],
    key: Callable[[Item], Hashable],
) -> Iterator[tuple[Sequence[Item], Sequence[Item], Sequence[Item]]]:
    """The three in step: an item that neither changed, or changes that lie over one another."""
    numbers: dict[Hashable, int] = {}
    keys = [[numbers.setdefault(key(i), len(numbers)) for i in s] for s in (base, ours, theirs)]
    changes = sorted((*each, side) for side in (0, 1) for each in _changes(keys[0], keys[1 + side]))
    at, places = 0, [0, 0]
    while changes or at < len(base):
        stop, growth = at + 1, [0, 0]
        if changes and changes[0][0] == at:
            stop = changes[0][1]
            while changes and (changes[0][0] < stop or changes[0][1] == at):
                _, end, grown, side = changes.pop(0)
                stop, growth[side] = max(stop, end), growth[side] + grown
        ends = [place + stop - at + grown for place, grown in zip(places, growth, strict=True)]
        yield base[at:stop], ours[places[0] : ends[0]], theirs[places[1] : ends[1]]
        at, places = stop, ends


def _changes(old: list[int], new: list[int]) -> Iterator[tuple[int, int, int]]:
    """Each one's start and stop in the old, and how much longer it becomes."""
    at = place = 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if (at, place) != (block.a, block.b):
            yield at, block.a, (block.b - place) - (block.a - at)
        at, place = block.a + block.size, block.b + block.size


def merged(base: Record, ours: Record, theirs: Record) -> dict[str, Any]:
    """Where both changed the same words, both stay, as ⟦ ours ¦ theirs ⟧."""
    segments: list[Record] = []
    for old, own, other in stretches(
        base["segments"], ours["segments"], theirs["segments"], _facts
    ):
        before, mine, yours = (list(map(_facts, each)) for each in (old, own, other))
        if mine in (before, yours):
            segments += other
        else:
            segments += own if yours == before else _by_words(old, own, other)
    text = "".join(each["text"] for each in segments).strip()
    numbered = [{**each, "id": index} for index, each in enumerate(segments)]
    return _fields(base, ours, theirs) | {"text": text, "segments": numbered}


def _facts(segment: Record) -> Hashable:
    """What a person can change."""
    style = segment["style"] if isinstance(segment.get("style"), Mapping) else {}
    plain = (segment.get(name) or None for name in ("speaker", "start", "end"))
    looks = (str(style.get(name) or "") for name in ("markup", "slanted", "settings"))
    return segment["text"].strip(), segment.get("paragraph"), *plain, *looks


def _fields(base: Record, ours: Record, theirs: Record) -> dict[str, Any]:
    chosen = {
        k: (theirs if ours.get(k) == base.get(k) else ours).get(k) for k in {**theirs, **ours}
    }
    return {name: value for name, value in chosen.items() if value is not None}


class _Token(NamedTuple):
    text: str | None
    """None opens a segment."""
    record: Record | None
    """That segment, or this word with its times."""

    @property
    def key(self) -> Hashable:
        return self.text and (self.text.strip(), "\n" in self.text)


def _tokens(segments: Sequence[Record]) -> list[_Token]:
    tokens = []
    for segment in segments:
        words = segment.get("words") or []
        tokens.append(_Token(None, segment))
        if "".join(word["word"] for word in words) == segment["text"]:
            tokens += (_Token(word["word"], word) for word in words)
        else:
            tokens += (_Token(text, None) for text in split_words(segment["text"]))
    return tokens


def _by_words(*versions: Sequence[Record]) -> Iterator[Record]:
    tokens: list[_Token] = []
    base, ours, theirs = map(_tokens, versions)
    for old, own, other in stretches(base, ours, theirs, key=lambda token: token.key):
        before, mine, yours = ([each.key for each in side] for side in (old, own, other))
        if before == mine == yours == [None]:
            records = (side[0].record or {} for side in (old, own, other))
            tokens.append(_Token(None, _heading(*records)))
        elif mine == before or (yours != before and _is_within(mine, yours)):
            tokens += other
        elif yours == before or _is_within(yours, mine):
            tokens += own
        elif not old:  # Both put words in here, and neither changed any.
            tokens += [*own, *other]
        else:
            opens, parts, closes = (_Token(f" {mark}", None) for mark in (_OPENS, _PARTS, _CLOSES))
            lead = [side[0] for side in (own, other) if side[0].text is None][:1]
            own, other = (side[side[0].text is None :] for side in (own, other))
            tokens += [*lead, opens, *own, parts, *other, closes]
    if tokens and tokens[0].text is not None:  # One took the segment out, and one wrote in it.
        tokens.insert(0, base[0])
    starts = [index for index, token in enumerate(tokens) if token.text is None]
    for first, stop in zip(starts, [*starts[1:], len(tokens)], strict=False):
        if words := tokens[first + 1 : stop]:
            following = tokens[stop].record if stop < len(tokens) else None
            yield _segment(tokens[first].record or {}, words, following)


def _is_within(part: Sequence[Hashable], whole: Sequence[Hashable]) -> bool:
    rest = iter(whole)
    return all(each in rest for each in part)


def _heading(base: Record, ours: Record, theirs: Record) -> Record:
    """All of a segment but its words."""
    record, names = _fields(base, ours, theirs), [s.get("speaker") for s in (base, ours, theirs)]
    if len(set(names)) == 3 and all(names[1:]):
        record["speaker"] = f"{_OPENS} {names[1]} {_PARTS} {names[2]} {_CLOSES}"
    styles: list[Any] = [each.get("style") for each in (base, ours, theirs)]
    if all(isinstance(each, Mapping) for each in styles):
        record["style"] = _fields(*styles)
    return record | {"corrections": [*ours.get("corrections", ()), *theirs.get("corrections", ())]}


def _segment(heading: Record, tokens: Sequence[_Token], following: Record | None) -> Record:
    text, start, end = "".join(t.text or "" for t in tokens), heading["start"], heading["end"]
    if (
        following
        and start < following["start"] < end
        and not following.get("style", {}).get("joined")
    ):
        end = following["start"]  # Each has split it in another place.
    words, reached = [], start
    for token in tokens if any(token.record for token in tokens) else ():
        word = token.record or {"word": token.text, "start": 0, "end": 0, "probability": 0}
        reached = max(reached, word["start"])
        words.append({**word, "start": reached, "end": max(reached, word["end"])})
    pairs = {tuple(pair): 0 for pair in heading.get("corrections", ()) if pair[1] in text}
    own = {"text": text, "end": max(start, end), "words": words, "corrections": list(pairs)}
    record = {**heading, **own, "tokens": []}
    return {
        k: v
        for k, v in record.items()
        if k not in _OF_THE_HEARD_TEXT and (v or k not in own or k == "end")
    }
