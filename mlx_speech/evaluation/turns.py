"""The diarisation error: the seconds in which the wrong people are said to speak."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlx_speech.core.errors import TranscriptError
from mlx_speech.core.results import Turn

_MOST_CELLS = 5 * 10**7  # Speakers times changes of speaker: 400 MB.


class TurnErrors(NamedTuple):
    """In seconds. Two people who speak at once count twice."""

    speech: float = 0.0
    missed: float = 0.0
    false_alarm: float = 0.0
    confusion: float = 0.0


def turn_errors(reference: Sequence[Turn], found: Sequence[Turn], collar: float) -> TurnErrors:
    """Under the best naming. `collar` is the whole width around each reference edge."""
    edges = [time for turn in reference if turn.end > turn.start for time in (turn.start, turn.end)]
    collars = [Turn(edge - collar / 2, edge + collar / 2, "") for edge in edges]
    times = np.unique(
        [t for turn in (*reference, *found, *collars) for t in (turn.start, turn.end)]
    )
    if len(times) < 2:
        return TurnErrors()
    seconds = np.diff(times) * (_speaking(collars, times).sum(axis=0) == 0)
    said, heard = _speaking(reference, times), _speaking(found, times)
    right = sum(
        np.minimum(said[row], heard[column]) @ seconds
        for row, column in best_pairs((said * seconds) @ heard.T)
    )
    voices, guesses = said.sum(axis=0), heard.sum(axis=0)
    return TurnErrors(
        speech=float(voices @ seconds),
        missed=float(np.maximum(voices - guesses, 0) @ seconds),
        false_alarm=float(np.maximum(guesses - voices, 0) @ seconds),
        confusion=max(0.0, float(np.minimum(voices, guesses) @ seconds - right)),
    )


def _speaking(turns: Sequence[Turn], times: np.ndarray) -> np.ndarray:
    """(speakers, len(times) - 1): how many turns of each speaker cover each interval."""
    rows = {speaker: row for row, speaker in enumerate({turn.speaker: 0 for turn in turns})}
    if len(rows) * len(times) > _MOST_CELLS:
        raise TranscriptError(
            f"A recording has {len(rows)} speakers, too many to score. Check their labels."
        )
    steps = np.zeros((len(rows), len(times)))
    for turn in turns:
        first, stop = times.searchsorted((turn.start, turn.end))
        steps[rows[turn.speaker], first] += 1
        steps[rows[turn.speaker], stop] -= 1
    return steps.cumsum(axis=1, out=steps)[:, :-1]


def best_pairs(gains: np.ndarray) -> list[tuple[int, int]]:
    """The (row, column) pairs with the greatest sum, each row and column used at most once.

    Rows join one by one, each along the best path of exchanges (the Hungarian method).
    """
    if gains.shape[0] > gains.shape[1]:
        return [(row, column) for column, row in best_pairs(gains.T)]
    width = gains.shape[1]
    prices, owners = np.zeros(width), np.full(width, -1)
    for row in range(len(gains)):
        losses, reached_from = prices - gains[row], np.full(width, -1)
        settled = np.zeros(width, bool)
        while owners[column := int(np.where(settled, np.inf, losses).argmin())] >= 0:
            settled[column] = True
            worth = gains[owners[column]] - prices
            onward = losses[column] + worth[column] - worth
            better = ~settled & (onward < losses)
            losses[better], reached_from[better] = onward[better], column
        prices[settled] += losses[column] - losses[settled]
        while (before := int(reached_from[column])) >= 0:
            owners[column], column = owners[before], before
        owners[column] = row
    return [(int(row), column) for column, row in enumerate(owners) if row >= 0]
