"""The parts of a model that apps ship as Core ML networks, as a family describes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.layers.cache import Buffers

Item = int | mx.array
"""What a decoder is fed: a token, or a (width,) embedding in the place of one."""
Runners = Mapping[str, Callable[..., Any]]
"""By name, what runs each part after the encoder: MLX, or a package."""


class Utterance(Protocol):
    """One sequence on its way through a decoder."""

    @property
    def room(self) -> int:
        """How many more items it takes."""

    def __call__(self, items: Sequence[Item]) -> mx.array:
        """The (vocab,) logits after them."""


class Blocks(Protocol):
    """Writes layers into a Core ML program, with the weights of this name."""

    mb: Any
    """coremltools' builder, for the rest."""

    def constant(self, name: str, *axes: int) -> Any: ...

    def linear(self, x: Any, name: str) -> Any: ...

    def layer_norm(self, x: Any, name: str) -> Any: ...

    def encoder_layer(self, x: Any, name: str, heads: int, mask: Any = None) -> Any:
        """x: (rows, width)."""


@dataclass(frozen=True)
class Recipe:
    """How `export` writes a part."""

    inputs: Mapping[str, tuple[int, ...]]
    output: str
    build: Callable[..., Any]
    """Takes `Blocks` and the inputs."""


@dataclass(frozen=True, kw_only=True)
class Part:
    name: str
    network: nn.Module
    layers: str | None = None
    """A pattern for the names of the layers whose results outlast a conversion."""
    recipe: Recipe | None = None


@dataclass(frozen=True, kw_only=True)
class Twin(Part):
    """Audio or its features in, vectors out."""

    weights: Callable[[int], Mapping[str, mx.array]] | None = None
    """What a converter stores for a window of so many frames, if not just the network's own."""
    tables: Mapping[str, mx.array] = field(default_factory=dict)
    """What an app keeps beside the network, by file."""

    bands: int
    """Of an input frame. 1 for a network that takes samples."""
    hop: int
    margin: int = 0
    """n frames take n * hop + margin samples."""
    frames: int | None = None
    """For a network that takes one length only."""
    repeats: bool = False
    """Whether a short clip fills a window by repeating. Otherwise silence follows it."""
    features: Callable[[Samples], mx.array]
    """A clip to (frames, bands)."""
    visible: Callable[[int, int], np.ndarray] | None = None
    """The bool attention mask for so many frames, padded to so many."""

    width: int
    pooled: bool = False
    """Whether each row of a batch gives one vector. Otherwise MLX is given one row."""
    run: Callable[[mx.array], mx.array]
    """(rows, frames, bands) to (vectors, width)."""
    comparable: Callable[[mx.array], mx.array] = lambda output: output
    """A package's (vectors, width) output in the terms of `run`'s."""
    is_front_end: bool = False
    """Whether its output is the encoder's features."""

    words: Callable[[mx.array, float, Runners], str] | None = None
    """What the rest of the model writes, given an output and its clip's seconds."""
    effect: Callable[[mx.array, mx.array], str] | None = None
    """For a model that writes none: a sentence on how the second output's result differs."""


@dataclass(frozen=True, kw_only=True)
class DecoderTwin(Part):
    """`network` is a `Decoder`. Its runner takes `features`, or None, and gives an `Utterance`."""

    name: str = "decoder"
    layers: str | None = r"layers\.\d+|(layer_)?norm"
    context: int
    spell: Callable[[str], list[int]] | None = None
    """For a model that may have no tokenizer.json."""
    features: tuple[int, int] | None = None
    """The shape of the encoder's output, for a decoder that attends to it."""
    memory: Callable[[Any], Buffers] = lambda features: []


@dataclass(frozen=True, kw_only=True)
class FunctionTwin(Part):
    """A small network with no state of its own. Its runner is called as `run` is."""

    run: Callable[..., Sequence[mx.array]]
    """Each argument and result is a token, or vectors along the last axis."""
    weights: Mapping[str, mx.array]
    choices: tuple[int, ...] = ()
    """If its result is logits: the size of each choice. A package may return the winners alone."""
