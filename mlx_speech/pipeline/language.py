"""Which language a recording is in, and which model read it, as its chunks are heard."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mlx_speech.audio.activity import FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk

GUESSER = ""
"""The voter that listens for `auto` and reads nothing."""
_UNNAMED = ""
# Whisper translates if it is held to the wrong language, and misjudges that of a few words. So a
# chunk leaves its recording's language only on this much voice, and with this probability.
_ENOUGH_VOICE_SECONDS, _SURE = 3.0, 0.85
_SENTENCE_SECONDS, _PAUSE_SECONDS = 1.5, 0.5  # The least sound in a sentence, and between two.
_RULED_OUT = 0.05


def has_enough_voice(chunk: Chunk) -> bool:
    """Whether a language detected in this chunk alone can be believed."""
    return int(chunk.voice.sum()) >= _ENOUGH_VOICE_SECONDS * FRAMES_PER_SECOND


def sentence_edges(chunk: Chunk) -> list[float]:
    """In seconds: the chunk's start, the middles of the pauses between sentences, and its end."""
    sound, cuts = chunk.activity.sound, [0]
    for first, stop in runs(~sound):
        shorter = min(sound[cuts[-1] : first].sum(), sound[stop:].sum()) / FRAMES_PER_SECOND
        if stop - first >= _PAUSE_SECONDS * FRAMES_PER_SECOND and shorter >= _SENTENCE_SECONDS:
            cuts.append((first + stop) // 2)
    return [*(cut / FRAMES_PER_SECOND for cut in cuts), chunk.seconds]


def changes(
    language: str | None, edges: Sequence[float], heard: Sequence[Mapping[str, float]]
) -> tuple[float, ...]:
    """The inner edges beside a sentence that is plainly not in this language."""
    other = [shares(each).get(language or "", 0) < _RULED_OUT for each in heard]
    return tuple(
        edges[index] for index in range(1, len(heard)) if any(other[index - 1 : index + 1])
    )


def shares(weights: Mapping[str, float]) -> dict[str, float]:
    """Summing to 1, the largest first."""
    total = sum(weights.values())
    return {code: weight / total for code, weight in Counter(weights).most_common() if total}


def likeliest(weights: Mapping[str, float]) -> str | None:
    return max(weights, key=weights.__getitem__, default=None)


class Vote(NamedTuple):
    model: str
    weights: Mapping[str, float]

    @classmethod
    def of(cls, model: str, chunk: Chunk, heard: Mapping[str, float] | None = None) -> "Vote":
        """A chunk counts by how much voice it holds, so a musical opening decides nothing."""
        frames = int(chunk.voice.sum()) + 1
        return cls(model, {code: p * frames for code, p in (heard or {_UNNAMED: 1}).items()})


@dataclass(frozen=True)
class Tally:
    """Each model's votes apart, so that none is held to a language that another one reads."""

    votes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def plus(self, votes: Iterable[Vote]) -> "Tally":
        summed = dict(self.votes)
        for model, weights in votes:
            summed[model] = Counter(summed.get(model)) + Counter(weights)
        return Tally({model: dict(weights) for model, weights in summed.items()})

    def of(self, model: str) -> dict[str, float]:
        return shares(self.votes.get(model, {}))

    def language_for(self, vote: Vote, *, credible: bool) -> str | None:
        """The recording's language so far, unless a credible vote is plainly for another."""
        plain = credible and max(shares(vote.weights).values(), default=0) >= _SURE
        return likeliest(vote.weights if plain else self.of(vote.model))

    @property
    def probabilities(self) -> dict[str, float]:
        """Empty if nothing was detected."""
        summed = sum(map(Counter, self._readers.values()), Counter[str]())
        del summed[_UNNAMED]
        return shares(summed)

    @property
    def model(self) -> str | None:
        """The one that has read the most."""
        return likeliest({model: sum(own.values()) for model, own in self._readers.items()})

    @property
    def _readers(self) -> dict[str, Mapping[str, float]]:
        return {model: weights for model, weights in self.votes.items() if model != GUESSER}
