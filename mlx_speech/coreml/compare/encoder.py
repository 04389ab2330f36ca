"""A network that hears audio on trial. Which part it is, is told by shapes and never by names."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.core.errors import AudioError, ModelError
from mlx_speech.coreml.compare.case import (
    MASKED,
    Arrays,
    Case,
    Output,
    Place,
    Side,
    as_numpy,
    shown,
)
from mlx_speech.coreml.compare.matching import relative_error
from mlx_speech.coreml.mil.program import Ranges, Variable
from mlx_speech.layers.recording import recording
from mlx_speech.models.parts import Twin

LONGEST_SECONDS = 120
USUAL_SECONDS = 30  # Where the function leaves the choice.
_SHORTEST_SECONDS = 1
_MOST_ROWS = 1024
_MOST_SPARE_FRAMES = 1.25


class Feed(NamedTuple):
    features: mx.array
    """(rows, frames, bands), without padding."""
    seconds: float
    """Of the recording, from its start."""
    window_seconds: float
    """With what was added to it on both sides of the comparison."""


@dataclass(frozen=True)
class Fit:
    place: Place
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
        return len(self.place.function.inputs) > 1 and not (self.twin.frames or self.twin.pooled)

    def unknown_inputs(self) -> list[Variable]:
        others = (each for each in self.place.function.inputs.values() if each is not self.input)
        return [each for each in others if self._telling(each, self.frames) is None]

    def surplus_values(self) -> int:
        """For twins of one shape: how far the function's constants are from the weights in size."""
        ours = (self.twin.weights(self.frames) if self.twin.weights else {}).values()
        theirs = self.place.function.constants
        return abs(sum(each.size for each in theirs) - sum(each.size for each in ours))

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
        seconds = len(filled if told else clip) / SAMPLE_RATE
        return Feed(features, seconds, len(filled) / SAMPLE_RATE)

    def inputs(self, features: np.ndarray) -> Arrays:
        """For ([rows,] frames, bands) features."""
        frames = features.shape[-2]
        padded = np.zeros((self.rows, self.frames, self.twin.bands), np.float32)
        padded[:, :frames] = features
        time_first = self.band_axis is None or self.time_axis < self.band_axis
        others = (each for each in self.place.function.inputs.values() if each is not self.input)
        main = (padded if time_first else padded.mT).reshape(self.shape)
        return {self.input.name: main} | {each.name: self._telling(each, frames) for each in others}

    def _telling(self, given: Variable, frames: int) -> Any:
        """A length, a mask over the frames, or an attention mask, whichever has `given`'s shape.

        None if none has.
        """
        dtype = np.float32 if given.is_float else np.int32
        forms = [np.array(frames), np.arange(self.frames) < frames]
        if self.twin.visible:
            visible = self.twin.visible(frames, self.frames)
            forms.append(np.where(visible, 0, MASKED) if given.is_float else visible)
        for form in reversed(forms):
            leading = [size or 1 for size in given.shape[: len(given.shape) - form.ndim]]
            if given.admits((*leading, *form.shape)) and math.prod(leading) in (1, self.rows):
                # A batch of flexible size is one row, so a lone flexible axis is that.
                if form.ndim and given.shape == (None,):
                    continue
                return np.broadcast_to(form, (*leading, *form.shape)).astype(dtype)
        return None


class EncoderCase(Case):
    twin: Twin

    def __init__(self, fit: Fit, audio: Samples) -> None:
        self.fit, self.feed = fit, fit.feed(audio)
        self.place, self.twin, self.input, self.output = fit.place, fit.twin, fit.input, fit.output
        twin, feed = fit.twin, self.feed
        with recording(twin.network, twin.layers) as layers:
            self.expected = self.rehearse()
        # Rows past the output's count can be padding, which the two sides fill differently.
        rows = None if twin.pooled else len(self.expected)
        self.layers = {name: x.reshape(-1, x.shape[-1])[:rows] for name, x in layers.items()}
        self.weights = twin.weights(fit.frames) if twin.weights else parameters(twin.network)
        if len(audio) > SAMPLE_RATE * (feed.seconds + 0.1):
            self.notes += (f"Both sides heard the first {feed.seconds:.3g} s of the audio.",)
        if fit.told_of_padding and feed.features.shape[1] == fit.frames:
            self.notes += ("The clip fills the window. Give a shorter one to test its masking.",)

    def rehearse(self) -> np.ndarray:
        return as_numpy(self.twin.run(self.feed.features))

    def takes(self, features: np.ndarray) -> bool:
        """Whether these (frames, bands), from a front end, are of the audio that it hears."""
        return features.shape == self.feed.features.shape[1:]

    def run(self, side: Side, features: np.ndarray | None = None) -> Output:
        fed = as_numpy(self.feed.features) if features is None else features
        outputs, expected = side.predict(self.fit.inputs(fed)), self.expected
        output, (frames, width) = np.asarray(outputs[self.output.name], "f4"), expected.shape
        axes = [axis for axis, size in enumerate(output.shape) if size == width]
        if not axes or output.size < expected.size:
            raise self.place.foreign(f"it returns {output.shape} in place of {expected.shape}")
        readings = (np.moveaxis(output, axis, -1).reshape(-1, width)[:frames] for axis in axes)
        comparable = (np.array(self.twin.comparable(mx.array(each))) for each in readings)
        values = min(comparable, key=lambda each: float(relative_error(each, expected)))
        return Output(values, tuple(self._lengths(outputs)))

    def frames(self, found: np.ndarray) -> dict[str, Any]:
        """The fields of an `AudioComparison`."""
        errors = tuple(relative_error(found, self.expected, 1).tolist())
        return {"frame_errors": errors, "frame_seconds": self.feed.window_seconds / len(errors)}

    def _lengths(self, outputs: Arrays) -> Iterator[str]:
        """An app reads the whole output, or cuts it at the length that comes with it."""
        fit, frames = self.fit, len(self.expected)
        lengths = frames, frames + self.twin.is_front_end  # Some count the frame at the very end.
        for name, value in outputs.items():
            if value.size == 1 and value.item() % 1 == 0 and value.item() not in lengths:
                yield f"Its output {name} is {value.item():g}, where MLX has {frames} frames."
        if not self.twin.pooled:
            returned = outputs[self.output.name].size // (fit.rows * self.twin.width)
            full = frames * fit.frames / self.feed.features.shape[1]
            if returned > _MOST_SPARE_FRAMES * full + 2:
                yield f"It returns {returned} frames, where its window holds about {full:.0f}."


def best_fit(places: Sequence[Place], twins: Sequence[Twin], samples: int) -> Fit | None:
    """The shortest window that holds so many samples, or else the longest."""
    fit = min(
        (fit for twin in twins for place in places for fit in _fits(place, twin, samples)),
        key=lambda f: (
            *(len(f.unknown_inputs()), f.samples < samples, abs(f.samples - samples)),
            f.surplus_values(),
        ),
        default=None,
    )
    if fit and (unknown := fit.unknown_inputs()):
        raise ModelError(
            f"{fit.place.package.path} also takes {shown(unknown)}, which is no length or mask "
            f"that the {fit.twin.name} is known to take. Convert it without that input."
        )
    return fit


def _fits(place: Place, twin: Twin, samples: int) -> Iterator[Fit]:
    function = place.function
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
                yield Fit(place, twin, given, output, *layout)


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
    wanted = np.clip(samples, _SHORTEST_SECONDS * SAMPLE_RATE, USUAL_SECONDS * SAMPLE_RATE)
    frames = int(np.clip(twin.frames or (wanted - twin.margin) // twin.hop, *ranges[time_axis]))
    shape[time_axis] = frames
    sound = SAMPLE_RATE // 10 <= frames * twin.hop <= LONGEST_SECONDS * SAMPLE_RATE
    if not sound or twin.frames not in (None, frames):
        return None
    within = math.prod(shape) <= _MOST_ROWS * frames * twin.bands
    return (tuple(shape), time_axis, band_axis) if within else None
