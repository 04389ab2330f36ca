"""What the pipeline needs from each kind of model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import mlx.core as mx
import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.speech import Speech
from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment
from mlx_speech.core.speaking import Delivery
from mlx_speech.decoding.guided import Path as Fit
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.decoding.scoring import Edit as Edit
from mlx_speech.decoding.tokenizer import Tokenizer
from mlx_speech.text.matching import Guide

Encoded = TypeVar("Encoded")
"""What a recogniser's encoder hands to its decoder."""
LoadedVoice = TypeVar("LoadedVoice")
Sentence = TypeVar("Sentence")


class Model(Protocol):
    def save(self, folder: Path) -> None:
        """For `convert`: fill an empty folder, so that the model loads from it with no network."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    name: str
    languages: tuple[str, ...]
    bytes_per_chunk: int
    """Working memory for each chunk of a batch."""
    window_seconds: float = 30.0
    """The longest clip that the model takes."""
    times_tokens: bool = False
    """Whether every token has its own time, so that a gap between two is one in the text."""
    times_words: bool = True
    """If not, a `WordTimer` does."""
    keeps_to_languages: bool = False
    """Whether it takes `languages` although it detects none."""
    least_odds: float | None = None
    """Its text stands if its odds, times the detector's odds of a voice, come to this.

    None if its confidence is not known to fall over a noise. `python -m tools.tune` sets it.
    """
    refusals: Mapping[str, str] = field(default_factory=dict)
    """The options that the model cannot honour, each with the reason and remedy."""


class Recognizer(Model, Protocol[Encoded]):
    """Clips in, timed tokens out. A clip's result never depends on the rest of its batch."""

    @property
    def traits(self) -> Traits: ...

    def check(self, options: Options) -> None:
        """Refuse combinations of options that `Traits.refusals` cannot express."""

    def encode(self, clips: Sequence[Samples]) -> Encoded:
        """The one encoder pass over clips of any length up to the window."""

    def decode(
        self,
        encoded: Encoded,
        languages: Sequence[str | None],
        options: Options,
        lm: TextScorer | None,
    ) -> list[list[Segment]]:
        """Per clip: its segments, timed from the clip's start. They may be a `CutOff`."""


class CutOff(list[Segment]):
    """The segments of a search that did not end by itself: it looped, or ran into a limit."""


class Heard(NamedTuple):
    """One clip of what `encode` gave, and how to read it."""

    encoded: Any
    row: int
    language: str | None
    options: Options


class Scorer(Protocol):
    """A recogniser's decoder, asked about given texts. `models/scorers.py` has both kinds."""

    @property
    def kind(self) -> str:
        """Which of the fitted weights are for it."""

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def features(self) -> Callable[[Heard], mx.array]:
        """Gives (frames, width)."""

    def spell(self, text: str) -> list[int]:
        """As the model would write it as a whole text, with its stop."""

    def logits(self, heard: Heard, tokens: list[int]) -> mx.array:
        """(tokens, vocab) float32."""

    def score(self, heard: Heard, texts: Sequence[Sequence[int]]) -> list[list[float]]:
        """The log-probability of each token of each spelled text."""

    def edited(
        self, heard: Heard, segments: Sequence[Segment], edits: Sequence[Edit]
    ) -> list[float]:
        """The log-probability of each edit and a little after it. Those of one place compare."""

    def within(self, heard: Heard, guide: Guide) -> Fit | None:
        """The grammar's likeliest text, unless that is far behind the free one."""


@runtime_checkable
class Scoring(Protocol):
    @property
    def scorer(self) -> Scorer: ...


@runtime_checkable
class QuickEncoder(Protocol):
    def encode_quickly(self, clips: Sequence[Samples]) -> Any:
        """As `encode`, with less work and as accurate, but not to upstream's last digit."""

    def deserves_exactness(self, segments: Sequence[Segment]) -> bool:
        """Whether a reading of its result is so unsure that the least change could upset it."""


@runtime_checkable
class Joiner(Protocol):
    """A recogniser whose encoder can start on a batch before all of it has been read."""

    def join(self, parts: Sequence[Any]) -> Any:
        """Several results of `encode` as one."""


@runtime_checkable
class LanguageDetector(Protocol):
    def detect_language(self, encoded: Any) -> list[dict[str, float]]:
        """Per clip of `encode`'s result: P(speech, in this language)."""


@runtime_checkable
class LanguageLocator(Protocol):
    def languages_between(
        self, encoded: Any, edges: Sequence[Sequence[float]]
    ) -> list[list[dict[str, float]]]:
        """As `detect_language`, for each stretch between a clip's edges, which are in seconds."""


def language_detector(recognizer: Recognizer[Any]) -> LanguageDetector | None:
    has_a_choice = len(recognizer.traits.languages) > 1
    return recognizer if has_a_choice and isinstance(recognizer, LanguageDetector) else None


@runtime_checkable
class LanguageGuesser(Protocol):
    def guess_language(self, clips: Sequence[Samples]) -> list[dict[str, float]]:
        """As `detect_language`, from a few seconds of each clip and for far less work."""


@runtime_checkable
class WordTimer(Protocol):
    def time_words(
        self, clip: Samples, segments: Sequence[Segment], language: str | None
    ) -> list[Segment]:
        """Another model's segments of this clip, with their words."""


class Excerpt(NamedTuple):
    """What a recogniser hears of a chunk."""

    samples: Samples
    start: float = 0.0
    """In seconds from the chunk's start. Context makes it negative."""
    own: tuple[float, float] | None = None
    """Words whose middles lie outside these seconds of it are only context."""


@runtime_checkable
class Framer(Protocol):
    """A recogniser that wants context, or cannot bear silence. It must time its tokens."""

    def excerpts(self, chunk: Chunk, options: Options) -> list[Excerpt]:
        """At least one."""


@dataclass(frozen=True, kw_only=True)
class VoiceTraits:
    name: str
    sample_rate: int
    options: frozenset[str] = frozenset()
    """Those of `Delivery.changed` that the model honours."""
    times_words: bool = False


class Synthesizer(Model, Protocol[LoadedVoice, Sentence]):
    """Sentences in, audio out. A sentence's audio never depends on the rest of its batch."""

    @property
    def traits(self) -> VoiceTraits: ...

    @property
    def voices(self) -> tuple[str, ...]:
        """The named voices. The first of a language is its default."""

    def preload(self) -> None:
        """Fetch now whatever a voice would later."""

    def voice(self, delivery: Delivery, text: str) -> LoadedVoice:
        """Find or read the voice for this whole text and its language, or refuse them."""

    def sentences(self, text: str, voice: LoadedVoice, *, opening: bool) -> list[Sentence]:
        """A paragraph as it will be read. opening: someone is waiting for its first sound."""

    def synthesize(
        self, batch: Sequence[tuple[Sentence, int]], voice: LoadedVoice, delivery: Delivery
    ) -> Iterator[Iterable[Speech]]:
        """For each (sentence, seed) in order, its pieces. A piece may have no samples."""


class VoiceDetector(Model, Protocol):
    """Clips in, marks out. A clip's marks never depend on the rest of its batch."""

    def detect(self, clips: Sequence[Samples]) -> list[np.ndarray]:
        """Per clip: the (frames,) probability of speech, a frame every 20 ms.

        From one half up a frame counts as a voice.
        """


@runtime_checkable
class LiveDetector(Protocol):
    """A voice detector with a way of its own for audio that is still coming."""

    def latest(self, clip: Samples, frames: int) -> np.ndarray:
        """The (frames,) probability of speech at the clip's end. The rest is context."""


@runtime_checkable
class Segmenter(Protocol):
    """A voice detector that also tells neighbouring voices apart."""

    def tracks(self, clip: Samples) -> np.ndarray:
        """(frames, tracks) bool: whether each track's voice speaks, a frame every 20 ms.

        A track is one person for some seconds, and may be another after a pause.
        """


class SpeakerEmbedder(Model, Protocol):
    """Clips of one voice each in, vectors out. A vector never depends on the rest of its batch."""

    def embed(self, clips: Sequence[Samples]) -> np.ndarray:
        """(clips, size) of unit length. One person's vectors point the same way."""
