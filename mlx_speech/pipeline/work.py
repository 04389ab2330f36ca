"""What passes between the stages. All of it is frozen, but for a recording's passes and names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.models.protocols import Recognizer, VoiceDetector, WordTimer
from mlx_speech.pipeline.language import Tally, Vote

AnyRecognizer = Recognizer[Any]
Progress = Callable[[float, float | None], object]
"""Takes the amount done, and the total if it is known."""


class Router(Protocol):
    """Which model hears a chunk: always the same one, or `auto`'s choice."""

    @property
    def name(self) -> str: ...

    @property
    def times_words(self) -> bool: ...

    @property
    def refused(self) -> frozenset[str]:
        """The options that no input can have."""

    @property
    def detects_language(self) -> bool: ...

    def batch_size(self, options: Options) -> int: ...

    def check(self, options: Options) -> None:
        """Refuse, before any audio is read, what can never work."""

    def preload(self) -> None:
        """Load every model that a later input could need."""

    def choose(self, windows: Sequence["Window"]) -> list["Task"]:
        """For windows of one recording, in order."""

    def review(self, reading: "Reading") -> "Reading | Task":
        """The reading if it stands, and otherwise the task for another model."""


@dataclass(frozen=True, eq=False)
class Recording:
    """How one input is to be heard."""

    name: str
    router: Router
    options: Options
    detector: VoiceDetector | None = None
    lm: TextScorer | None = None
    timer: WordTimer | None = None
    """For a recogniser that cannot time its words."""
    begun: dict[object, Any] = field(default_factory=dict)
    """The encoder passes that `decode.begin` has started."""
    names: dict[str, None] = field(default_factory=dict)
    """The rare names of its earlier batches, in order."""


class Window(NamedTuple):
    recording: Recording
    chunk: Chunk
    tally: Tally
    """What the recording's earlier batches told of its language."""


@dataclass(frozen=True, eq=False)
class Task:
    """A chunk and the model that is to read it."""

    recording: Recording
    chunk: Chunk
    tally: Tally
    recognizer: AnyRecognizer
    language: str | None
    """What the model is held to. None leaves it to the model."""
    guess: Mapping[str, float] = field(default_factory=dict)
    """The probability of each language, where the router has listened."""
    votes: tuple[Vote, ...] = ()
    again: bool = False
    """Whether it is for a second reading."""
    exact: bool = False
    """Whether a `QuickEncoder` is to do all its work."""

    @property
    def options(self) -> Options:
        return replace(self.recording.options, again=True) if self.again else self.recording.options


class Fitted(NamedTuple):
    """The same speech as a text of the caller's grammar."""

    segment: Segment
    letters: int
    """Of the free reading that it was held against."""


@dataclass(frozen=True)
class Reading:
    """A task's segments, timed from its chunk's start until the last stage."""

    task: Task
    segments: Sequence[Segment]
    language: str | None
    """What it was decoded in."""
    vote: Vote
    ended: bool = True
    """False if the search was cut off."""
    changes: tuple[float, ...] = ()
    """The times at which the language seems to change."""
    fitted: Fitted | None = None

    @property
    def votes(self) -> tuple[Vote, ...]:
        return *self.task.votes, self.vote

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments)
