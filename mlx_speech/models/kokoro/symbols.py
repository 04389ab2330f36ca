"""Kokoro's alphabet: its marks, its vowels and its two degrees of stress."""

import re

MARKS = ';:,.!?—…"()“”'
"""The punctuation that the model takes."""
PRIMARY, SECONDARY = "ˈ", "ˌ"
VOWELS = frozenset("AIOQWYaeiouyæɑɒɔəɛɜɪʊʌᵻɐ")

Owned = tuple[str, int | None]
"""A symbol, and the index of its word. Spaces and punctuation have none."""


def stressed(sound: str, change: float) -> str:
    """As in Kokoro's markup: a step lowers or raises the stress, and two go all the way."""
    if change < -1:
        return sound.replace(PRIMARY, "").replace(SECONDARY, "")
    if PRIMARY in sound:
        return sound if change > 0 else sound.replace(SECONDARY, "").replace(PRIMARY, SECONDARY)
    if SECONDARY in sound:
        return sound.replace(SECONDARY, {-1: ""}.get(int(change), PRIMARY if change >= 1 else "ˌ"))
    mark = "" if change < 0 else PRIMARY if change > 1 else SECONDARY
    return re.sub(f"(?=[{''.join(VOWELS)}])", mark, sound, count=1)
