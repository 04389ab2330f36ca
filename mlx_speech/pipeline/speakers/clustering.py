"""Grouping pieces of speech by voice, and finding how many voices there are.

Cosines differ with the speaker model, the microphone and a piece's length. So they are taken as a
share of what one voice scores against itself in this recording, which neighbouring pieces show.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND

TRACKS_A_HEARING = 1000
_SAME_VOICE = 0.65  # The share at which two groups are one person.
_CHANGE_PENALTY = 0.6  # For groups between which the segmenter always hears a change of voice.
_MEETING_SECONDS = 3  # Over a longer pause the segmenter loses track of a voice.
_HALF_RELIABLE_SECONDS = 0.7  # The vector of a piece this long is half noise.
# A smaller group is laughter or crosstalk. In a long recording, a person may still say little.
_LEAST_SHARE, _MOST_ASKED_SECONDS = 0.02, 8.0
_GROUPS_AT_ONCE = 512  # Merging takes the cube of this in time.


@dataclass(frozen=True)
class Pieces:
    """Stretches of one voice each, in order of time. Each field has a row a piece."""

    first: np.ndarray
    stop: np.ndarray
    track: np.ndarray
    vectors: np.ndarray

    @property
    def seconds(self) -> np.ndarray:
        return (self.stop - self.first) / FRAMES_PER_SECOND

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: np.ndarray) -> "Pieces":
        return Pieces(self.first[rows], self.stop[rows], self.track[rows], self.vectors[rows])


def noise(seconds: np.ndarray) -> np.ndarray:
    """(pieces,) the noise of each one's vector, as a share of that of a piece of 2 s."""
    return (2 + _HALF_RELIABLE_SECONDS) / (seconds + _HALF_RELIABLE_SECONDS)


def going_on(pieces: Pieces) -> np.ndarray:
    """The pieces whose voice the segmenter follows into the next."""
    pause = (pieces.first[1:] - pieces.stop[:-1]) / FRAMES_PER_SECOND
    return np.flatnonzero((pause < _MEETING_SECONDS) & (pieces.track[1:] == pieces.track[:-1]))


def cluster(pieces: Pieces, fewest: int, most: int) -> np.ndarray:
    """(pieces,) each one's speaker. There are under `fewest` only if there are fewer pieces."""
    linked = pieces.seconds >= _HALF_RELIABLE_SECONDS
    if linked.sum() < fewest:
        linked[:] = True
    labels = np.full(len(pieces), -1)
    labels[linked] = _Linkage(pieces[linked]).speakers(fewest, most)
    count = labels.max() + 1
    centres = _sums(pieces.vectors * pieces.seconds[:, None] ** 2, labels, count)
    nearest = (pieces.vectors @ centres.T / np.linalg.norm(centres, axis=1)).argmax(axis=1)
    return np.where(labels < 0, nearest, labels) if len(set(nearest)) < count else nearest


class _Linkage:
    """Average linkage over the pieces that are long enough to judge a voice by."""

    def __init__(self, pieces: Pieces) -> None:
        self._seconds = seconds = pieces.seconds
        vectors = pieces.vectors * np.sqrt(1 + _HALF_RELIABLE_SECONDS / seconds)[:, None]
        pause = (pieces.first[1:] - pieces.stop[:-1]) / FRAMES_PER_SECOND
        hearing = pieces.track // TRACKS_A_HEARING  # No track goes on into the next.
        met = np.flatnonzero((pause < _MEETING_SECONDS) & (hearing[1:] == hearing[:-1]))
        self._meetings = np.stack([met, met + 1])
        self._changed = pieces.track[met] != pieces.track[met + 1]

        likeness = (vectors[first := going_on(pieces)] * vectors[first + 1]).sum(axis=1)
        self._vectors = vectors / np.sqrt(max(float(np.median([*likeness, 1])), 0.1))

    def speakers(self, fewest: int, most: int) -> np.ndarray:
        """(pieces,) each one's speaker, or -1 in a group too small to be a person."""
        groups = self._few_groups()
        count = groups.max() + 1
        seconds = np.bincount(groups, self._seconds)
        least = _HALF_RELIABLE_SECONDS + min(_LEAST_SHARE * seconds.sum(), _MOST_ASKED_SECONDS)

        levels, scores = [np.arange(count)], []
        for score, parents in self._merges(groups, range(count)):
            levels.append(parents)
            scores.append(score)
        sizes = [np.bincount(parents, seconds) for parents in levels]
        people = np.array([(size >= least).sum() for size in sizes])
        natural = next((i for i, score in enumerate(scores) if score < _SAME_VOICE), len(scores))
        wanted = min(max(people[natural], fewest), most, count)
        fitting = np.flatnonzero(people == wanted)
        level = fitting[np.abs(fitting - natural).argmin()] if len(fitting) else count - wanted

        names = np.full(count, -1)
        names[np.argsort(-sizes[level], kind="stable")[:wanted]] = np.arange(wanted)
        return names[levels[level][groups]]

    def _few_groups(self) -> np.ndarray:
        """(pieces,) groups. Merging within blocks first keeps the cost linear in the length."""
        groups = np.arange(len(self._seconds))
        while (count := groups.max() + 1) > _GROUPS_AT_ONCE:
            merged = np.arange(count)
            for block in np.array_split(merged.copy(), -(-count // _GROUPS_AT_ONCE)):
                merges = list(self._merges(groups, range(block[0], block[-1] + 1)))
                merged[block] = block[0] + merges[len(block) // 2][1]
            groups = np.unique(merged, return_inverse=True)[1][groups]
        return groups

    def _merges(self, groups: np.ndarray, block: range) -> Iterator[tuple[float, np.ndarray]]:
        """Merge a block of groups into one. Yields each score, and each group's parent by then."""
        count = len(block)
        groups = np.where(groups < block.stop, groups - block.start, -1)
        seconds = _sums(self._seconds[:, None], groups, count)[:, 0]
        sums = _sums(self._vectors * self._seconds[:, None], groups, count)
        pairs = groups[self._meetings]
        inside = (pairs >= 0).all(axis=0)
        meetings, changes = np.zeros((2, count, count))
        np.add.at(meetings, tuple(pairs[:, inside]), 1)
        np.add.at(changes, tuple(pairs[:, inside]), self._changed[inside])
        totals = np.stack([sums @ sums.T, meetings + meetings.T, changes + changes.T])
        parents, scores = np.arange(count), np.empty((count, count))

        def rescore(group: int) -> None:
            products, met, changed = totals[:, group]
            row = products / (seconds[group] * seconds)
            row -= _CHANGE_PENALTY * changed / (met + 1)
            row[parents != np.arange(count)] = row[group] = -np.inf
            scores[group] = scores[:, group] = row

        for group in range(count):
            rescore(group)
        for _ in range(count - 1):
            kept, gone = divmod(int(scores.argmax()), count)
            parents = np.where(parents == gone, kept, parents)
            yield float(scores[kept, gone]), parents
            totals[:, kept] += totals[:, gone]
            totals[:, :, kept] += totals[:, :, gone]
            seconds[kept] += seconds[gone]
            scores[gone] = scores[:, gone] = -np.inf
            rescore(kept)


def _sums(rows: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """(n, size) to (count, size). Rows with a negative label are left out."""
    sums = np.zeros((count, rows.shape[1]))
    np.add.at(sums, labels[labels >= 0], rows[labels >= 0])
    return sums
