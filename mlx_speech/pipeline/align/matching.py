"""Which words of a script are which of a transcript's, where either has passages of its own.

Runs of equal words are anchors. Between two anchors, the best path pairs words by their spelling,
and may skip a whole passage for little more than it costs to begin and end one.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

_GRAM = 3  # Single common words would match all over a passage that one side lacks.
# Equal words score 1. Skipping is nearly free once begun, and seldom begins inside a sentence.
_UNLIKE_PAIR, _LONE_WORD, _SKIPPED_WORD = -0.5, -0.6, -0.02
_EDGE_AT_STOP, _EDGE_ELSEWHERE = -0.5, -1.3
_WIDEST_GAP = 2000  # Words between anchors. The search takes the square of this in memory.


class Side(NamedTuple):
    spellings: Sequence[str]
    stops: np.ndarray
    """(words + 1,) bool: whether a pause or a sentence's end comes before each word."""


class Step(NamedTuple):
    """Words of each side that go together, or that one side skips."""

    written: range
    heard: range
    skips: bool = False


def steps(written: Side, heard: Side) -> list[Step]:
    """In order. Together they cover both sides once."""
    path = list(_path(written, heard))
    while (pruned := list(_without_chance(path, written, heard))) != path:
        path = pruned
    return path


def _without_chance(path: list[Step], written: Side, heard: Side) -> Iterator[Step]:
    """Two unrelated passages agree somewhere by chance, the more so the longer they are."""
    runs = [list(run) for _, run in itertools.groupby(path, lambda step: step.skips)]
    for index, run in enumerate(runs):
        around = [
            step for each in runs[max(0, index - 1) : index + 2] for step in each if step.skips
        ]
        places = sum(len(s.written) for s in around) * sum(len(s.heard) for s in around)
        chance = places and _letters_in_phrases(run, written, heard) < math.log2(places)
        yield from (step._replace(skips=True) for step in run) if chance else run


def _letters_in_phrases(run: list[Step], written: Side, heard: Side) -> int:
    """Of the equal words that have an equal neighbour."""
    lengths = (
        len(written.spellings[s.written[0]])
        if s.written and s.heard and written.spellings[s.written[0]] == heard.spellings[s.heard[0]]
        else 0
        for s in run
    )
    phrases = (list(phrase) for _, phrase in itertools.groupby(lengths, bool))
    return sum(sum(phrase) for phrase in phrases if phrase[1:])


def _path(written: Side, heard: Side) -> Iterator[Step]:
    row = column = 0
    ends = len(written.spellings), len(heard.spellings), 0
    for first, partner, length in (*_anchors(written.spellings, heard.spellings), ends):
        if first >= row and partner >= column:
            yield from _between(written, heard, range(row, first), range(column, partner))
            for n in range(length):
                yield Step(range(first + n, first + n + 1), range(partner + n, partner + n + 1))
            row, column = first + length, partner + length


def _anchors(written: Sequence[str], heard: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    numbers: dict[tuple[str, ...], int] = {}

    def grams(words: Sequence[str]) -> list[int]:
        starts = range(len(words) - _GRAM + 1)
        return [numbers.setdefault(tuple(words[i : i + _GRAM]), len(numbers)) for i in starts]

    for block in Indel.editops(grams(written), grams(heard)).as_matching_blocks():
        # An anchor's first and last word may belong to a passage beside it.
        if (length := block.size + _GRAM - 1) >= 2 * _GRAM:
            yield block.a + 1, block.b + 1, length - 2


def _between(written: Side, heard: Side, rows: range, columns: range) -> Iterator[Step]:
    if min(len(rows), len(columns)) > _WIDEST_GAP or len(rows) * len(columns) > 4 * _WIDEST_GAP**2:
        # Passages this long with no anchor are unrelated, except at their very ends.
        reach = min(_WIDEST_GAP, len(rows), len(columns)) // 2
        yield from _between(written, heard, rows[:reach], columns[:reach])
        yield Step(rows[reach : len(rows) - reach], columns[reach : len(columns) - reach], True)
        yield from _between(
            written, heard, rows[len(rows) - reach :], columns[len(columns) - reach :]
        )
        return
    likeness = process.cdist(
        written.spellings[rows.start : rows.stop],
        heard.spellings[columns.start : columns.stop],
        scorer=Indel.normalized_similarity,
    )
    row_edges, column_edges = (
        np.where(side.stops[span.start : span.stop + 1], _EDGE_AT_STOP, _EDGE_ELSEWHERE)
        for side, span in ((written, rows), (heard, columns))
    )
    pairs = _UNLIKE_PAIR + (1 - _UNLIKE_PAIR) * likeness**2
    origins = _origins(pairs, row_edges, column_edges)
    path, row, column = [], len(rows), len(columns)
    while row or column:
        above, left = origins[row, column].tolist()
        down, across = row - above, column - left
        path.append(Step(rows[above:row], columns[left:column], max(down, across) > 1))
        row, column = above, left
    yield from reversed(path)


def _origins(pairs: np.ndarray, row_edges: np.ndarray, column_edges: np.ndarray) -> np.ndarray:
    """(rows + 1, columns + 1, 2): the cell from which the best path reaches each cell.

    pairs: (rows, columns) scores. edges: what it costs to begin or end a skip before each word.
    """
    columns = np.arange(len(column_edges))
    origins = np.zeros((len(row_edges), len(columns), 2), np.int32)
    best = np.where(columns, -np.inf, 0)
    skipping, skipped_from = np.full(len(columns), -np.inf), np.zeros(len(columns), int)
    for row, edge in enumerate(row_edges):
        own = origins[row]
        if row:
            paired = np.append(-np.inf, best[:-1] + pairs[row - 1])
            ways = np.stack([paired, best + _LONE_WORD, skipping + edge])
            best, way = ways.max(axis=0), ways.argmax(axis=0)
            own[:, 0], own[:, 1] = np.where(way == 2, skipped_from, row - 1), columns - (way == 0)
        for edges, each in ((0 * column_edges, _LONE_WORD), (column_edges, _SKIPPED_WORD)):
            leaving = best + edges - each * columns
            peak = np.maximum.accumulate(leaving)
            source = np.maximum.accumulate(np.where(leaving == peak, columns, 0))
            arriving = peak + each * columns + edges
            better = (arriving > best + 1e-9) & (source < columns)
            best = np.where(better, arriving, best)
            own[better, 0] = row
            own[better, 1] = (columns - 1 if each == _LONE_WORD else source)[better]
        skipped_from = np.where(best + edge >= skipping, row, skipped_from)
        skipping = np.maximum(best + edge, skipping) + _SKIPPED_WORD
    return origins
