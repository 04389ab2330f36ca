"""Naming groups of pieces after known voices. A wrong name is far worse than none.

Two voices are compared by the squared distance between their mean vectors, as a multiple of what
one voice's pieces scatter by. No scale and no offset of the vectors changes that.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mlx_speech.pipeline.speakers.clustering import Pieces, going_on, noise

# `python -m tools.known tune` prints the distances that these were set by.
_FARTHEST = 1.05
_UNLIKE = 2.0  # For a single piece.
_ONE_VOICE = 0.8
_LEAD = 0.25  # By which the best name must beat the next.
_CAUTION = 0.5  # The share of a mean's own noise that counts against it.
_SHORTEST_SECONDS = 1.0


class Voice(NamedTuple):
    mean: np.ndarray
    noise: float
    """What is left of its pieces' scatter in the mean."""

    @classmethod
    def of(cls, pieces: Pieces) -> "Voice":
        weights = pieces.seconds**2 / (pieces.seconds**2).sum()
        return cls(weights @ pieces.vectors, float(weights**2 @ noise(pieces.seconds)))


def scatters(pieces: Pieces) -> np.ndarray:
    """(pairs,) the variance of one voice, as each pair of neighbours on a track shows it."""
    first, noises = going_on(pieces), noise(pieces.seconds)
    apart = np.square(pieces.vectors[first] - pieces.vectors[first + 1]).sum(axis=1)
    return np.asarray(apart / (noises[first] + noises[first + 1]))


def are_two(first: Pieces, second: Pieces, whole: Pieces) -> bool:
    """Whether two parts of one recording are further apart than one person's speech gets."""
    own = scatters(whole)
    apart = _between(
        [Voice.of(first)], [Voice.of(second)], float(np.median(own)) if len(own) else 0
    )
    return bool(apart[0, 0] > _FARTHEST)


class Gallery:
    def __init__(self, people: Mapping[str, Sequence[Pieces]]) -> None:
        """people: the pieces of each of their recordings. Each recording is a voice of its own."""
        self.names = list(people)
        recordings = list(itertools.chain(*people.values()))
        self._voices = list(map(Voice.of, recordings))
        self._firsts = np.cumsum([0, *map(len, people.values())])[:-1]
        self._scatters = np.concatenate([[], *map(scatters, recordings)])

    def scale(self, pieces: Pieces | None = None) -> float:
        """The references' scatter, or the recording's if that is less. NaN if neither shows any."""
        own = [self._scatters, *([scatters(pieces)] if pieces else [])]
        enough = [each for each in own if len(each) >= 5] or [np.concatenate(own)]
        return min(float(np.median(each)) if len(each) else np.nan for each in enough)

    def distances(self, voices: Sequence[Voice], scale: float) -> np.ndarray:
        """(voices, people) to each person's nearest recording."""
        return np.minimum.reduceat(_between(voices, self._voices, scale), self._firsts, axis=1)

    def doubles(self) -> Iterator[tuple[str, str]]:
        """Pairs of names with one voice."""
        apart = np.minimum.reduceat(self.distances(self._voices, self.scale()), self._firsts)
        return (
            (self.names[a], self.names[b]) for a, b in np.argwhere(np.triu(apart < _ONE_VOICE, 1))
        )

    def named(
        self, pieces: Pieces, labels: np.ndarray, at_once: set[tuple[int, int]], bounds: range
    ) -> tuple[np.ndarray, dict[int, tuple[str, float]]]:
        """The labels, regrouped within `bounds` of speakers, and the name and score of those known.

        at_once: the pairs of labels that speak at the same time.
        """
        scale, labels, found = self.scale(pieces), labels.copy(), dict[int, int]()
        groups = {int(each): pieces[labels == each] for each in np.unique(labels)}
        matches = dict(zip(groups, self._matches(list(groups.values()), scale), strict=True))
        for label in sorted(groups, key=lambda each: matches[each][1]):
            if (person := matches[label][0]) is None:
                continue
            kept = found.setdefault(person, label)
            joined = {each for each in groups if matches[each][0] == person}
            alone = not any((label, other) in at_once for other in joined - {label})
            if alone and len(set(labels)) - 1 in bounds:
                labels[labels == label] = kept
        beside = {b for a, b in at_once if a in found.values()}
        self._second_look(pieces, labels, found, scale, bounds, beside)
        names = {}
        for person, label in found.items():
            if (own := labels == label).any():
                distance = self.distances([Voice.of(pieces[own])], scale)[0, person]
                names[label] = self.names[person], round(float(np.clip(1 - distance / 2, 0, 1)), 3)
        return labels, names

    def _second_look(
        self,
        pieces: Pieces,
        labels: np.ndarray,
        found: dict[int, int],
        scale: float,
        bounds: range,
        beside: set[int],
    ) -> None:
        """A group can hide someone who says little, so each piece is heard on its own.

        It goes to a known person whom it is surely of, and loses a name that it is unlike.
        beside: the labels that speak at once with a known person, and so are someone else.
        """
        rows = np.flatnonzero(pieces.seconds >= _SHORTEST_SECONDS)
        voices = list(map(Voice, pieces.vectors[rows], noise(pieces.seconds[rows])))
        if not voices:
            return
        before, whose = labels.copy(), {label: person for person, label in found.items()}
        groups = {each: Voice.of(pieces[before == each]) for each in np.unique(before).tolist()}
        doubtful: dict[int, int] = {}
        for row, voice, apart in zip(rows, voices, self.distances(voices, scale), strict=True):
            label, nearest = int(before[row]), _surely(apart)
            if (person := whose.get(label)) is None:
                to_its_group = _between([voice], [groups[label]], scale)[0, 0]
                moves = nearest is not None and apart[nearest] + _LEAD < to_its_group
                moves &= not (label in beside and nearest in found)
            else:
                moves = apart[person] > min(_UNLIKE, apart.min() + _LEAD)
            places, key = (doubtful, label) if nearest is None else (found, nearest)
            if moves and (key in places or len(set(labels)) + 1 in bounds):
                labels[row] = places.setdefault(key, max(*groups, int(labels.max())) + 1)

    def _matches(
        self, groups: Sequence[Pieces], scale: float
    ) -> Iterator[tuple[int | None, float]]:
        """Each group's person, if it is surely one, and its distance from the nearest."""
        distances = self.distances(list(map(Voice.of, groups)), scale)
        for group, row in zip(groups, distances, strict=True):
            long_enough = group.seconds.sum() >= _SHORTEST_SECONDS
            yield _surely(row) if long_enough else None, float(row.min())


def _surely(distances: np.ndarray) -> int | None:
    """The nearest of (people,), if it is near, and no other is nearly so."""
    best, second = np.sort([*distances, np.inf])[:2]
    return int(distances.argmin()) if best < min(_FARTHEST, second - _LEAD) else None


def _between(voices: Sequence[Voice], others: Sequence[Voice], scale: float) -> np.ndarray:
    """(voices, others) distances."""
    (a, a_noise), (b, b_noise) = (map(np.array, zip(*e, strict=True)) for e in (voices, others))
    apart = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
    return np.asarray(apart / max(scale, 1e-12) - (1 - _CAUTION) * np.add.outer(a_noise, b_noise))
