"""All that the rest of the package knows of a family of models. Each folder fills in one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mlx_speech.backend.device import Precision
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.models.parts import Part
from mlx_speech.models.protocols import (
    Model,
    Recognizer,
    SpeakerEmbedder,
    Synthesizer,
    VoiceDetector,
)
from mlx_speech.models.source import AppTables, Source
from mlx_speech.models.trials import Trial

Kind = TypeVar("Kind")
Loader = Callable[[Source, Precision], Kind]


class BundleFormat(NamedTuple):
    """How a family's app ships its tables."""

    find: Callable[[Path], Path | None]
    """The bundle in a folder, if it has one."""
    read: Callable[[Path], AppTables]
    checkpoint: str
    """The alias of the networks that go with it."""


class CoreMLRelease(NamedTuple):
    """How to read a folder of Core ML models that has no checkpoint."""

    not_the_decoder: str
    """A pattern for the other models' names."""
    rope_base: float


@dataclass(frozen=True, kw_only=True)
class Family:
    title: str
    claims: Callable[[Source], bool]
    """Whether these files are of the family."""

    # What it can be loaded as. Each family encodes to a type of its own, and keeps voices in one.
    recognizer: Loader[Recognizer[Any]] | None = None
    synthesizer: Loader[Synthesizer[Any, Any]] | None = None
    detector: Loader[VoiceDetector] | None = None
    embedder: Loader[SpeakerEmbedder] | None = None
    text_model: Loader[Model] | None = None
    decoder: Loader[RotaryDecoder] | None = None
    twins: Loader[Sequence[Part]] | None = None
    """The usual encoder comes first."""

    overrides: tuple[str, ...] = ()
    """The fields of `Overrides` that it honours."""
    advice: str | None = None
    """What to say when it is loaded as something that it is not."""
    bundle: BundleFormat | None = None
    release: CoreMLRelease | None = None
    trials: Sequence[Trial] = ()


def of_type(*model_types: str) -> Callable[[Source], bool]:
    return lambda source: source.model_type in model_types
