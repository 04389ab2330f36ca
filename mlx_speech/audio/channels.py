"""A recording's channels apart, each silenced where it holds only what leaks from another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mlx_speech.audio import Samples, chunks
from mlx_speech.audio.activity import FRAME, Activity, around
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.errors import AudioError

_STRETCH_SECONDS = 120.0
# In frames. Reaches are to either side.
_SMOOTHING_REACH, _OWN_REACH = 4, 8
_ECHO_FRAMES = 16  # How late a leak can come, through a room or a telephone line.
_ABOVE_LEAK = 4.0  # 6 dB
_ABOVE_FLOOR = 10.0
_LOUD_SHARE = 0.03  # Speech within 15 dB of a channel's peaks shows how much of it leaks.
_FLOOR_QUANTILE, _LEAK_QUANTILE, _PEAK_QUANTILE = 0.05, 0.3, 0.99
_TIE = 1e-3  # Of two equal channels, the first is the source.


def stretches(blocks: Iterable[np.ndarray], name: str, offset: int = 0) -> Iterator[list[Chunk]]:
    """(samples, channels) blocks as a chunk a channel, for stretches that end at common pauses."""
    held: list[np.ndarray] = []

    def mixed() -> Iterator[Samples]:
        for block in blocks:
            held.append(block)
            yield np.take_along_axis(block, np.abs(block).argmax(axis=1)[:, None], axis=1)[:, 0]

    width = 1
    for mix in chunks.windows(mixed(), _STRETCH_SECONDS, offset, trim=False):
        # A hole in the recording is one silent channel.
        width = max(width, *(block.shape[1] for block in held))
        joined = np.concatenate([np.pad(b, [(0, 0), (0, width - b.shape[1])]) for b in held])
        stretch, held[:] = joined[: len(mix.samples)], [joined[len(mix.samples) :]]
        if width == 1 and stretch.any():
            raise AudioError(f"{name} has one channel. Use diarize in place of split_channels.")
        yield [
            replace(mix, samples=samples, surroundings=None, channel=index)
            for index, samples in enumerate(without_leaks(stretch.T))
        ]


def windows(
    blocks: Iterable[np.ndarray], seconds: float, name: str, offset: int, *, trim: bool
) -> Iterator[Chunk]:
    """As `chunks.windows`, over every channel, in order of their starts."""
    for stretch in stretches(blocks, name, offset):
        found = [
            replace(window, channel=each.channel)
            for each in stretch
            for window in chunks.windows(
                [each.samples], seconds, each.offset, trim=trim, long=each.of_a_long_recording
            )
        ]
        yield from sorted(found, key=lambda window: window.offset)


def without_leaks(channels: np.ndarray) -> list[Samples]:
    """channels: (channels, samples). A leak is taken to be quieter than its source."""
    power = np.stack([Activity(each).power.sum(axis=1) for each in channels], axis=1)
    power = around(power, _SMOOTHING_REACH).mean(axis=-1) * (1 - _TIE) ** np.arange(len(channels))
    recent = around(power, _ECHO_FRAMES)[..., : _ECHO_FRAMES + 1].max(axis=-1)
    floor, peak = np.quantile(power, [_FLOOR_QUANTILE, _PEAK_QUANTILE], axis=0)
    cleaned = []
    for index, samples in enumerate(channels):
        own, ceiling = power[:, index], np.zeros(len(power))
        for source in set(range(len(channels))) - {index}:
            louder = recent[:, source] > recent[:, index]
            showing = louder & (power[:, source] > _LOUD_SHARE * peak[source])
            if showing.any():
                shares = recent[showing, index] / recent[showing, source]
                leak = _ABOVE_LEAK * np.quantile(shares, _LEAK_QUANTILE)
                speaks = louder & (recent[:, source] > _ABOVE_FLOOR * floor[source])
                ceiling = np.maximum(ceiling, min(leak, 1) * recent[:, source] * speaks)
        leaking = (ceiling > 0) & (own <= ceiling + _ABOVE_LEAK * floor[index])
        speaking = ~leaking & (own > _ABOVE_FLOOR * floor[index])
        kept = ~leaking | around(speaking, _OWN_REACH).any(axis=-1)
        cleaned.append(samples * np.repeat(kept, FRAME)[: len(samples)])
    return cleaned
