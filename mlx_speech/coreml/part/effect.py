"""What a package does to the result: the words that change, and the tables that come with it."""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.coreml.part.matching import relative_error
from mlx_speech.coreml.verdict import percent
from mlx_speech.models.protocols import Twin
from mlx_speech.text.scripts import has_unspaced
from mlx_speech.text.words import group_tokens

_TABLE_ROUNDING = 0.01


class Effect(NamedTuple):
    summary: str
    ours: str | None = None
    theirs: str | None = None
    changes: tuple[tuple[str, str], ...] = ()


def effect_of(
    own: Twin, shipped: Twin, expected: np.ndarray, found: np.ndarray, seconds: float
) -> Effect:
    """The rest of the model runs on each output; on the package's, with the `shipped` tables."""
    if not np.isfinite(found).all():
        return Effect("The output is not finite, so it gives no result.")
    if own.effect:
        return Effect(own.effect(mx.array(expected), mx.array(found)))
    assert own.words and shipped.words
    ours = own.words(mx.array(expected), seconds).strip()
    theirs = shipped.words(mx.array(found), seconds).strip()
    changes = tuple(pair for pair in aligned(ours, theirs) if pair[0] != pair[1])
    if changes:
        summary = f"The transcript changes in {len(changes)} place{'s' * (len(changes) > 1)}:"
    else:
        summary = "The transcript is unchanged." if ours else "Neither side writes any words."
    return Effect(summary, ours, theirs, changes)


def aligned(ours: str, theirs: str) -> Iterator[tuple[str, str]]:
    """Both texts in stretches of words, which are in turn equal and not."""
    spaced = not has_unspaced(ours + theirs)
    first, second = (
        [word for word, _, _ in group_tokens([c.encode() for c in f" {text}"], spaced=spaced)]
        for text in (ours, theirs)
    )
    for _, a, b, c, d in difflib.SequenceMatcher(None, first, second, False).get_opcodes():
        yield "".join(first[a:b]).strip(), "".join(second[c:d]).strip()


def table_findings(own: Twin, shipped: Twin) -> Iterator[str]:
    """Row by row, since one token's row is a tiny share of an embedding."""
    for name, table in own.tables.items():
        pair = [each.reshape(-1, each.shape[-1]) for each in (table, shipped.tables[name])]
        rows = min(map(len, pair))  # An embedding may have spare rows.
        ours, theirs = (np.array(each[:rows].astype(mx.float32)) for each in pair)
        limit = _TABLE_ROUNDING * np.linalg.norm(ours) / rows**0.5
        if len(wrong := np.flatnonzero(np.linalg.norm(theirs - ours, axis=1) > limit)):
            error = percent(float(relative_error(theirs[wrong], ours[wrong])))
            where = f" in {len(wrong)} of {rows} rows, first in row {wrong[0]}" * (rows > 1)
            yield f"The table {name} differs from the model's by {error}{where}."
