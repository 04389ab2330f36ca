"""What the pipeline needs from a model family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from mlx_speech._options import Options
from mlx_speech.audio import Samples
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.types import Segment


@dataclass(frozen=True, kw_only=True)
class Traits:
    name: str
    languages: tuple[str, ...]
    bytes_per_chunk: int
    """Working memory for each chunk of a batch."""
    detects_language: bool = False
    window_seconds: float = 30.0
    """The longest clip that the model takes."""
    split_at_seconds: float | None = None
    """Cut at every pause this long, for a model whose cost follows the clip's length."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """The options that the model cannot honour, each with the reason and remedy."""

    @property
    def times_words(self) -> bool:
        return "word_timestamps" not in self.refusals


class Recognizer(Protocol):
    """Clips in, timed tokens out. A clip's result never depends on the rest of its batch."""

    @property
    def traits(self) -> Traits: ...

    def check(self, options: Options) -> None:
        """Refuse combinations of options that `Traits.refusals` cannot express."""

    def encode(self, clips: Sequence[Samples]) -> Any:
        """The one encoder pass over clips of any length up to the window."""

    def detect_language(self, encoded: Any) -> list[dict[str, float]]:
        """Per clip: P(speech, in this language). Empty for a model that cannot tell."""

    def decode(
        self, encoded: Any, languages: Sequence[str | None], options: Options, lm: TextScorer | None
    ) -> list[list[Segment]]:
        """Per clip: its segments, timed from the clip's start."""
