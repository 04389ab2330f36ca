"""95 % intervals of a rate whose errors come in clusters, such as speakers, of any sizes."""

import math

import numpy as np

_FEWEST_CLUSTERS = 2.5  # Counted by their weight: one who says nearly everything is about one.
# A few speakers can look alike by chance, so their spread is mixed with that of usual speakers.
_USUAL_SPREAD, _USUAL_WEIGHT = 0.6, 2
_STUDENTS_T = {
    math.inf: 1.96,
    30: 2.042,
    10: 2.228,
    5: 2.571,
    4: 2.776,
    3: 3.182,
    2: 4.303,
    1: 12.71,
}


def of_a_rate(clusters: np.ndarray) -> tuple[float, float] | None:
    """(clusters, 2) errors and sizes to the interval of their joined rate. None for too few.

    It is Wilson's, for as many independent words as would vary so much (Korn and Graubard, 1998).
    """
    if not (found := _jackknife(clusters)):
        return None
    (rate, variance, count), size = found, float(clusters[:, 1].sum())
    usual = (_USUAL_SPREAD * rate) ** 2 * max(0, 1 - rate) / count + rate / size
    mixed = ((count - 1) * variance + _USUAL_WEIGHT * usual) / (count - 1 + _USUAL_WEIGHT)
    variance, t = max(variance, mixed), _t(count - 1)
    if rate >= 0.5:  # Insertions can take it past 1, so it is no proportion.
        return rate / (factor := math.exp(t * math.sqrt(variance) / rate)), rate * factor
    spread = t**2 * max(variance / (rate * (1 - rate)) if rate else 0, 1 / size)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
    return max(0.0, (rate + spread / 2 - half) / (1 + spread)), (rate + spread / 2 + half) / (
        1 + spread
    )


def of_a_difference(clusters: np.ndarray) -> tuple[float, float] | None:
    """(clusters, 2): one system's errors less another's, and the sizes."""
    if not (found := _jackknife(clusters)):
        return None
    rate, variance, count = found
    # One error's worth of doubt, so that systems which happen to agree are not surely equal.
    half = _t(count - 1) * math.sqrt(variance + 1 / float(clusters[:, 1].sum()) ** 2)
    return rate - half, rate + half


def _jackknife(clusters: np.ndarray) -> tuple[float, float, float] | None:
    """The rate, its variance, and Kish's effective number of clusters."""
    errors, sizes = clusters.T
    if not sizes.any() or (count := float(sizes.sum() ** 2 / (sizes @ sizes))) < _FEWEST_CLUSTERS:
        return None
    rate = float(errors.sum() / sizes.sum())
    without_each = (errors.sum() - errors) / (sizes.sum() - sizes)
    return rate, float(np.square(without_each - rate).sum() * (1 - 1 / len(sizes))), count


def _t(freedom: float) -> float:
    return float(
        np.interp(1 / freedom, [1 / each for each in _STUDENTS_T], [*_STUDENTS_T.values()])
    )
