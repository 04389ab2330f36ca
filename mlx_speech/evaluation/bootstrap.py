"""The 95 % margin of a rate whose errors come in clusters, such as speakers."""

import math

import numpy as np

_RESAMPLES = 2000
_CELLS_AT_ONCE = 2**21
# Student's t, for so few clusters that their resamples say little about the tails.
_LEAST_T = {2: 12.71, 3: 4.30, 4: 3.18}


def margin(clusters: np.ndarray) -> float | None:
    """(clusters, 2) errors and sizes to the half-width of the interval of their joined rate.

    It is the symmetric bootstrap-t. Plain percentiles cover the truth only 85 to 90 % of the time
    with ten speakers. The errors may be one system's less another's.
    """
    count = len(clusters)
    if count < 2 or not clusters[:, 1].any():
        return None
    # Alike clusters are drawn as one kind, so that many short rows cost no more than a few.
    kinds, copies = np.unique(clusters, axis=0, return_counts=True)
    rate, spread = _rate_and_spread(copies[None], kinds)
    random, scores = np.random.default_rng(0), []
    step = max(1, _CELLS_AT_ONCE // len(kinds))
    for first in range(0, _RESAMPLES, step):
        drawn = random.multinomial(count, copies / count, min(step, _RESAMPLES - first))
        rates, spreads = _rate_and_spread(drawn, kinds)
        scores.append(np.abs(rates - rate) / spreads)
    least = _LEAST_T.get(count, 0) * math.sqrt(count / (count - 1))
    return max(float(np.quantile(np.concatenate(scores), 0.95)), least) * float(spread[0])


def _rate_and_spread(drawn: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(resamples, kinds) counts to each resample's rate, and the standard error of that."""
    errors, sizes = kinds.T
    total = np.maximum(drawn @ sizes, 1e-9)
    rates = drawn @ errors / total
    squares = (drawn * np.square(errors - rates[:, None] * sizes)).sum(axis=1)
    # One error's worth of doubt, so that a resample without errors is not taken for certain.
    return rates, np.sqrt(squares + 1) / total
