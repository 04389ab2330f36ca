"""What passes between the stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.errors import MlxSpeechError
from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.models.protocols import Recognizer, VoiceDetector
from mlx_speech.pipeline.language import LanguageVote

AnyRecognizer = Recognizer[Any]


class Route(NamedTuple):
    recognizer: AnyRecognizer
    vote: LanguageVote
    """What is known of the language."""
    firm: bool
    """Whether more of the recording could not change the choice."""


class Router(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def times_words(self) -> bool: ...

    @property
    def refused(self) -> frozenset[str]:
        """The options that no input can have."""

    @property
    def opening_chunks(self) -> int:
        """How many of a recording's first chunks `route` wants to see together."""

    def batch_size(self, options: Options) -> int: ...

    def check(self, options: Options) -> None:
        """Refuse, before any audio is read, what can never work."""

    def preload(self) -> None:
        """Load every model that a later input could need."""

    def route(self, opening: Sequence[Chunk], options: Options, *, guess: bool = False) -> Route:
        """The model for a recording that begins so. A `guess` is worth no second model."""

    def recall(self, name: str, options: Options) -> AnyRecognizer | None:
        """The model of this name, which an earlier run chose. None if it chose none."""

    def reroute(
        self, chunks: Sequence[Chunk], chosen: AnyRecognizer, options: Options, known: str | None
    ) -> list[tuple[AnyRecognizer, Mapping[str, float]]]:
        """The model for each chunk of a recording that went to `chosen`, and is so far in `known`.

        Also the probability of each language in the chunk, if the router listened on its behalf.
        """


@dataclass(eq=False)
class Recording:
    """How one input is to be heard, and what the stages have learnt of it so far."""

    name: str
    router: Router
    options: Options
    detector: VoiceDetector | None = None
    lm: TextScorer | None = None
    vote: LanguageVote = field(init=False)
    recognizer: AnyRecognizer | None = None
    """Chosen when the first speech is routed."""
    error: MlxSpeechError | None = None

    def __post_init__(self) -> None:
        self.vote = LanguageVote(self.options.language)


Batch = Mapping[Recording, Sequence[Chunk]]


@dataclass(frozen=True, eq=False)
class Task:
    """A chunk that fits its model, and the vote that decides its language."""

    recording: Recording
    chunk: Chunk
    recognizer: AnyRecognizer
    vote: LanguageVote
    label: str | None = None
    """The likeliest language, where that is too uncertain to hold the model to it."""
    alone: bool = False
    """Whether the model is to hear none of the chunk's surroundings."""

    @property
    def options(self) -> Options:
        return self.recording.options


@dataclass(frozen=True)
class Reading:
    """A task's segments, timed from its chunk's start, and the language it was decoded in."""

    task: Task
    segments: list[Segment]
    language: str | None
