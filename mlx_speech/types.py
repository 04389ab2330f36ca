"""Results. All are frozen, and all times are seconds from the start of the input."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Word:
    """`word` keeps its leading space, so that a segment's words join to its text."""

    word: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True)
class Token:
    """One token of a transducer's output, with its own time."""

    id: int
    text: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True)
class Alternative:
    """One of the n best readings of a segment. A higher `score` ranks first."""

    text: str
    tokens: tuple[int, ...]
    score: float
    logprob: float
    lm_logprob: float | None = None


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A phrase or sentence. `text` keeps its leading space, so that segments join to a text."""

    id: int = 0
    start: float
    end: float
    text: str
    tokens: tuple[int, ...] = ()
    words: tuple[Word, ...] = ()
    timed_tokens: tuple[Token, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    language: str | None = None
    temperature: float = 0.0
    avg_logprob: float = 0.0
    no_speech_prob: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """`language` is None where it was neither given nor detected."""

    segments: tuple[Segment, ...]
    duration: float
    language: str | None = None
    language_probabilities: Mapping[str, float] = field(default_factory=dict)
    model: str = ""

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)


@dataclass(frozen=True)
class LiveUpdate:
    """`committed` words are new and final; `tentative` text replaces the last update's."""

    committed: tuple[Word, ...]
    tentative: str
    audio_seconds: float

    @property
    def text(self) -> str:
        """The newly committed text."""
        return "".join(word.word for word in self.committed)
