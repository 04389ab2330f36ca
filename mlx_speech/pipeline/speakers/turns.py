"""Who speaks when: pieces of one voice are embedded as the audio passes, and named at its end."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlx_speech.audio import Samples, chunks
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.level import at_speaking_level
from mlx_speech.backend import owner
from mlx_speech.core.results import Turn
from mlx_speech.models.protocols import Segmenter, SpeakerEmbedder
from mlx_speech.pipeline.speakers.clustering import TRACKS_A_HEARING, Pieces, cluster
from mlx_speech.pipeline.speakers.known import Gallery

STRETCH_SECONDS = 120.0  # Enough windows to fill the segmenter's batch.
# In frames. The embedder needs the first, and the segmenter misses some changes of voice.
_SHORTEST_PIECE, _LONGEST_PIECE = 10, 125
_MARGIN = 6  # The segmenter clips soft onsets and endings.
_AT_ONCE_FRAMES = 50  # The segmenter hears less overlap than this in a single voice.
_NEIGHBOURS = 20  # Pieces searched to either side, which keeps the cost linear.


class Span(NamedTuple):
    """Frames, counted from the start of the recording."""

    first: int
    stop: int
    track: int


class Diarizer:
    """Hears one recording. It keeps a vector for every two seconds or so, and no audio."""

    def __init__(
        self, segmenter: Segmenter, embedder: SpeakerEmbedder, gallery: Gallery | None = None
    ) -> None:
        self._segmenter, self._embedder, self.gallery = segmenter, embedder, gallery
        self._pieces: list[Span] = []
        self._vectors: list[np.ndarray] = []
        self._scraps: list[Span] = []
        """Speech that is too short to embed, or that shares its time with another voice."""
        self._tracks_seen = 0

    def overhear(self, blocks: Iterable[Samples], offset: int = 0) -> Iterator[Samples]:
        """Pass the audio on unchanged."""
        for stretch in chunks.windows(blocks, STRETCH_SECONDS, offset, trim=False):
            self.hear(stretch)
            yield stretch.samples

    @owner.owned
    def hear(self, stretch: Chunk, skipped: int = 0) -> None:
        """skipped: the frames at its start that are only context."""
        active = voices(self._segmenter, stretch)
        active[:skipped] = False
        alone = active & (active.sum(axis=1, keepdims=True) == 1)
        pieces = sorted(piece for span in _spans(alone) for piece in _pieces_of(span))
        for first, stop, track in pieces:
            active[first:stop, track] = False
        if pieces:
            clips = [stretch.samples[first * FRAME : stop * FRAME] for first, stop, _ in pieces]
            self._vectors += list(self._embedder.embed(list(map(at_speaking_level, clips))))
        origin, seen = round(stretch.offset / FRAME), self._tracks_seen
        for kept, spans in ((self._pieces, pieces), (self._scraps, _spans(active))):
            kept += (Span(origin + a, origin + b, seen + track) for a, b, track in spans)
        self._tracks_seen += TRACKS_A_HEARING

    @property
    def pieces(self) -> Pieces | None:
        if not self._pieces:
            return None
        first, stop, track = np.array(self._pieces).T
        return Pieces(first, stop, track, np.stack(self._vectors))

    def keep_only(self, spans: Container[Span]) -> None:
        kept = [pair for pair in zip(self._pieces, self._vectors, strict=True) if pair[0] in spans]
        self._pieces, self._vectors = [span for span, _ in kept], [vector for _, vector in kept]
        self._scraps = [span for span in self._scraps if span in spans]

    def grouped(
        self, fewest: int, most: int
    ) -> tuple[list[tuple[Span, int]], dict[int, tuple[str, float]]]:
        """All speech with a label, and the name and score of each label that is a known voice."""
        if not (pieces := self.pieces):
            return [], {}
        labels, known = cluster(pieces, fewest, most), dict[int, tuple[str, float]]()
        if self.gallery:
            at_once = _at_once(_placed(self._scraps, pieces, labels))
            labels, known = self.gallery.named(pieces, labels, at_once, range(fewest, most + 1))
        placed = _placed(self._scraps, pieces, labels, known)
        return [*zip(self._pieces, labels.tolist(), strict=True), *placed], known

    def turns(self, fewest: int, most: int, seconds: float) -> list[Turn]:
        """seconds: the recording's length. A turn with no score has an arbitrary label."""
        spoken, known = self.grouped(fewest, most)
        names = {label: name for label, (name, _) in known.items()}
        called = ((s.first, s.stop, names.get(label, f"SPEAKER_{label}")) for s, label in spoken)
        scores = dict(known.values())
        return [replace(turn, score=scores.get(turn.speaker)) for turn in joined(called, seconds)]


@owner.owned
def voices(segmenter: Segmenter, stretch: Chunk) -> np.ndarray:
    """(frames, tracks) bool. The segmenter can take hum beside digital silence for a voice."""
    active = segmenter.tracks(stretch.samples)
    for first, stop, track in _spans(active):
        active[first:stop, track] = stretch.activity.sound[first:stop].any()
    return active


def joined(spoken: Iterable[tuple[int, int, str]], seconds: float) -> list[Turn]:
    """Spans of (first frame, stop, speaker) as turns, in order of their starts."""
    spans: dict[str, list[list[int]]] = defaultdict(list)
    for first, stop, speaker in sorted(spoken):
        first, stop, own = max(0, first - _MARGIN), stop + _MARGIN, spans[speaker]
        if own and first - own[-1][1] <= _MARGIN:
            own[-1][1] = max(own[-1][1], stop)
        else:
            own.append([first, stop])
    turns = (
        Turn(first / FRAMES_PER_SECOND, round(min(stop / FRAMES_PER_SECOND, seconds), 3), speaker)
        for speaker, own in spans.items()
        for first, stop in own
    )
    return sorted(turns, key=lambda turn: (turn.start, turn.end))


def _spans(active: np.ndarray) -> list[Span]:
    return [Span(*run, track) for track, column in enumerate(active.T) for run in runs(column)]


def _pieces_of(span: Span) -> list[Span]:
    length = span.stop - span.first
    count = -(-length // _LONGEST_PIECE) if length >= _SHORTEST_PIECE else 0
    edges = np.linspace(span.first, span.stop, count + 1).astype(int).tolist()
    return [Span(first, stop, span.track) for first, stop in itertools.pairwise(edges)]


def _at_once(placed: list[tuple[Span, int]]) -> set[tuple[int, int]]:
    """The pairs of labels that speak at the same time, in both orders."""
    speaking: dict[int, set[int]] = defaultdict(set)
    for span, label in placed:
        for frame in range(span.first, span.stop):
            speaking[frame].add(label)
    frames = Counter(pair for own in speaking.values() for pair in itertools.permutations(own, 2))
    return {pair for pair, count in frames.items() if count >= _AT_ONCE_FRAMES}


def _placed(
    scraps: list[Span], pieces: Pieces, labels: np.ndarray, named: Container[int] = ()
) -> list[tuple[Span, int]]:
    """Each scrap with the nearest piece's speaker, on its own track for choice.

    Scraps that overlap get different speakers, and the one that is surer of its own goes first.
    A `named` speaker gets none but from their own track.
    """
    candidates = []
    for scrap in scraps:
        middle = int(np.searchsorted(pieces.first, scrap.first))
        near = slice(max(0, middle - _NEIGHBOURS), middle + _NEIGHBOURS)
        distance = np.maximum(pieces.first[near] - scrap.stop, scrap.first - pieces.stop[near])
        elsewhere = pieces.track[near] != scrap.track
        order = np.lexsort((distance, elsewhere))
        choices = zip(labels[near][order].tolist(), elsewhere[order], strict=True)
        ranked = [label for label, guessed in choices if not (guessed and label in named)]
        candidates.append((elsewhere[order[0]], distance[order[0]], scrap, ranked))

    placed = []
    speaking: dict[int, set[int]] = defaultdict(set)
    for *_, scrap, ranked in sorted(candidates, key=lambda each: each[:3]):
        frames = range(scrap.first, scrap.stop)
        busy = set().union(*(speaking[frame] for frame in frames))
        speaker = next((each for each in ranked if each not in busy), None)
        if speaker is None and (not ranked or ranked[0] in named):
            continue  # An unknown voice for a moment, which no one's name may cover.
        speaker = ranked[0] if speaker is None else speaker
        placed.append((scrap, speaker))
        for frame in frames:
            speaking[frame].add(speaker)
    return placed
