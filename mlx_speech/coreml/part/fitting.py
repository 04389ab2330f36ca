"""Which part of a model a function is, told by shapes and never by names; and what to feed it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.core.errors import AudioError, ModelError
from mlx_speech.coreml.mil.program import Function, Ranges, Variable
from mlx_speech.coreml.package import Package
from mlx_speech.coreml.part.matching import relative_error
from mlx_speech.coreml.verdict import listing
from mlx_speech.models.protocols import Twin

LONGEST_SECONDS = 120
_USUAL_SECONDS = 30  # Where the function leaves the choice.
_SHORTEST_SECONDS = 1
_MOST_ROWS = 1024
_MASKED = -30_000  # Not the lowest float16, which any score would carry over the edge.


@dataclass(frozen=True)
class Feed:
    features: mx.array
    """(rows, frames, bands) for MLX, without padding."""
    inputs: dict[str, np.ndarray]
    """The same for Core ML."""
    seconds: float
    """Of the recording, from its start."""
    window_seconds: float
    """With what was added to it on both sides of the comparison."""


@dataclass(frozen=True)
class Fit:
    package: Package
    model: str
    function: Function
    twin: Twin
    input: Variable
    output: Variable
    shape: tuple[int, ...]
    """Of the input. The first axis is the batch, unless it is the time or the bands."""
    time_axis: int
    band_axis: int | None

    @property
    def frames(self) -> int:
        return self.shape[self.time_axis]

    @property
    def samples(self) -> int:
        return self.frames * self.twin.hop + self.twin.margin

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // (self.frames * self.twin.bands)

    @property
    def told_of_padding(self) -> bool:
        return len(self.function.inputs) > 1 and not (self.twin.frames or self.twin.pooled)

    def unknown_inputs(self) -> list[Variable]:
        others = (each for each in self.function.inputs.values() if each is not self.input)
        return [each for each in others if self._telling(each, self.frames) is None]

    def feed(self, audio: Samples) -> Feed:
        twin, rows = self.twin, self.rows if self.twin.pooled else 1
        clip = audio[: rows * self.samples]
        if not np.ptp(clip):  # A norm makes noise of it, and a fault can leave it as it is.
            raise AudioError(
                f"The first {len(clip) / SAMPLE_RATE:.3g} s of the audio, which the {twin.name} "
                "would hear, are digital silence. Give a clip that starts with speech."
            )
        # A function that is told nothing of padding hears it, so MLX has to hear it too.
        told = self.told_of_padding
        least = min(self.samples, _SHORTEST_SECONDS * SAMPLE_RATE) if told else rows * self.samples
        filled = np.pad(
            clip, (0, max(0, least - len(clip))), "wrap" if twin.repeats else "constant"
        )
        features = mx.stack([twin.features(row) for row in filled.reshape(rows, -1)])
        frames = features.shape[1]
        padded = np.zeros((self.rows, self.frames, twin.bands), np.float32)
        padded[:, :frames] = np.array(features)
        time_first = self.band_axis is None or self.time_axis < self.band_axis
        inputs = {
            name: self._telling(given, frames)
            for name, given in self.function.inputs.items()
            if given is not self.input
        }
        inputs[self.input.name] = (padded if time_first else padded.mT).reshape(self.shape)
        seconds = len(filled if told else clip) / SAMPLE_RATE
        return Feed(features, inputs, seconds, len(filled) / SAMPLE_RATE)

    def arranged(self, outputs: Mapping[str, np.ndarray], expected: np.ndarray) -> np.ndarray:
        """The package's output as MLX's (frames, width)."""
        output, (frames, width) = np.asarray(outputs[self.output.name], "f4"), expected.shape
        axes = [axis for axis, size in enumerate(output.shape) if size == width]
        if not axes or output.size < expected.size:
            raise self.foreign(f"it returns {output.shape} in place of {expected.shape}")
        readings = (np.moveaxis(output, axis, -1).reshape(-1, width)[:frames] for axis in axes)
        comparable = (np.array(self.twin.comparable(mx.array(each))) for each in readings)
        return min(comparable, key=lambda each: float(relative_error(each, expected)))

    def foreign(self, why: str) -> ModelError:
        return _foreign(self.package, self.model, why)

    def _telling(self, given: Variable, frames: int) -> Any:
        """A length, a mask over the frames, or an attention mask, whichever has `given`'s shape.

        None if none has.
        """
        dtype = np.float32 if given.is_float else np.int32
        forms = [np.array(frames), np.arange(self.frames) < frames]
        if self.twin.visible:
            visible = self.twin.visible(frames, self.frames)
            forms.append(np.where(visible, 0, _MASKED) if given.is_float else visible)
        for form in reversed(forms):
            leading = [size or 1 for size in given.shape[: len(given.shape) - form.ndim]]
            if given.admits((*leading, *form.shape)) and math.prod(leading) in (1, self.rows):
                # A batch of flexible size is one row, so a lone flexible axis is that.
                if form.ndim and given.shape == (None,):
                    continue
                return np.broadcast_to(form, (*leading, *form.shape)).astype(dtype)
        return None


def best_fit(
    package: Package, function: str | None, model: str, twins: Sequence[Twin], samples: int
) -> Fit:
    """The shortest window that holds so many samples, or else the longest."""
    functions = package.functions(function)
    fits = [fit for t in twins for f in functions for fit in _fits(package, model, f, t, samples)]
    if not fits:
        raise _foreign(package, model, _mismatch(functions[0], twins[0]))
    fit = min(
        fits, key=lambda f: (len(f.unknown_inputs()), f.samples < samples, abs(f.samples - samples))
    )
    if unknown := fit.unknown_inputs():
        raise ModelError(
            f"{package.path} also takes {_shown(unknown)}, which is no length or mask that the "
            f"{fit.twin.name} is known to take. Convert it without that input."
        )
    return fit


def _foreign(package: Package, model: str, why: str) -> ModelError:
    return ModelError(
        f"{package.path} is not from {model}: {why}. Give the model that it was converted from."
    )


def _fits(
    package: Package, model: str, function: Function, twin: Twin, samples: int
) -> Iterator[Fit]:
    outputs = [each for each in function.outputs if each.is_float and twin.width in each.shape]
    outputs = [
        each for each in outputs if twin.pooled or each.size > twin.width or None in each.shape
    ]
    # Flexible shapes can hide the width until the function has run.
    outputs = outputs or [each for each in function.outputs if each.shape.count(None) > 1]
    if function.states or not outputs:
        return
    output = min(outputs, key=lambda each: each.size)  # The others are caches, or inner layers.
    for given in function.inputs.values():
        for ranges in function.shapes(given.name) if given.is_float else ():
            if layout := _layout(ranges, twin, samples):
                yield Fit(package, model, function, twin, given, output, *layout)


def _layout(
    ranges: Ranges, twin: Twin, samples: int
) -> tuple[tuple[int, ...], int, int | None] | None:
    """The input's shape, its time axis and its band axis."""
    axes = list(range(len(ranges)))[len(ranges) > 2 - (twin.bands == 1) :]
    band_axis = next((a for a in axes if ranges[a] == (twin.bands, twin.bands) != (1, 1)), None)
    others = [axis for axis in axes if axis != band_axis and ranges[axis][1] > 1]
    if len(others) != 1 or (band_axis is None and twin.bands > 1):
        return None
    (time_axis,), shape = others, [least for least, _ in ranges]
    wanted = np.clip(samples, _SHORTEST_SECONDS * SAMPLE_RATE, _USUAL_SECONDS * SAMPLE_RATE)
    frames = int(np.clip(twin.frames or (wanted - twin.margin) // twin.hop, *ranges[time_axis]))
    shape[time_axis] = frames
    sound = SAMPLE_RATE // 10 <= frames * twin.hop <= LONGEST_SECONDS * SAMPLE_RATE
    if not sound or twin.frames not in (None, frames):
        return None
    within = math.prod(shape) <= _MOST_ROWS * frames * twin.bands
    return (tuple(shape), time_axis, band_axis) if within else None


def _shown(variables: Sequence[Variable]) -> str:
    sizes = ("x".join(str(size or "?") for size in each.shape) for each in variables)
    return listing([f"{each.name} [{size}]" for each, size in zip(variables, sizes, strict=True)])


def _mismatch(function: Function, twin: Twin) -> str:
    taken = f"{twin.bands} bands" if twin.bands > 1 else "samples"
    taken += f" of {twin.frames} frames" if twin.frames else ""
    return (
        f"it takes {_shown([*function.inputs.values()])} and returns {_shown(function.outputs)}, "
        f"where the {twin.name} takes {taken} and returns vectors of {twin.width}"
    )
