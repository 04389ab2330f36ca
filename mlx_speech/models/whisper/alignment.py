"""Token times from cross-attention, by dynamic time warping."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

import mlx.core as mx
import numpy as np

from mlx_speech.backend import ops
from mlx_speech.core.results import Word
from mlx_speech.decoding.confidence import entropy
from mlx_speech.layers.cache import Memory
from mlx_speech.models.whisper.network import Whisper
from mlx_speech.models.whisper.vocabulary import Vocabulary
from mlx_speech.text.sentences import ends_sentence

_MEDIAN_WIDTH = 7


def align(
    network: Whisper,
    vocabulary: Vocabulary,
    memory: Memory,
    start: Sequence[int],
    text: Sequence[int],
    frames: int,
) -> tuple[np.ndarray, np.ndarray]:
    """One teacher-forced pass over one clip's `memory`.

    Returns the (tokens + 1,) frames at which each text token, then the end, begins, and the
    (tokens, 2) log-probabilities and entropies.
    """
    decoder = network.decoder
    tokens = [*start, vocabulary.no_timestamps, *text, vocabulary.end_of_text]
    hidden, queries = decoder.forced(tokens + tokens[-1:] * (-len(tokens) % 16), memory)
    logits = decoder.logits(hidden)[len(start) : len(start) + len(text), : vocabulary.end_of_text]
    logits = logits.astype(mx.float32)
    whole = ops.logsumexp(logits)
    logprobs = mx.take_along_axis(logits, mx.array(list(text))[:, None], -1) - whole
    doubts = mx.concatenate([logprobs, entropy(logits, whole)[:, None]], axis=1)

    # Fused attention returns no weights, so the alignment heads' scores are computed again.
    heads = np.array(network.alignment_heads).tolist()
    asked = mx.stack([queries[layer][0, head, : len(tokens)] for layer, head in heads])
    keys = mx.stack([memory[layer][0][0, head, :frames] for layer, head in heads])
    scores = asked.astype(mx.float32) @ keys.astype(mx.float32).swapaxes(1, 2)
    weights = mx.softmax(scores * asked.shape[-1] ** -0.5, axis=-1)
    weights = (weights - weights.mean(1, keepdims=True)) / (weights.std(1, keepdims=True) + 1e-20)
    affinity = median_filter(weights[:, len(start) : -1]).mean(axis=0)
    mx.eval(affinity, doubts)
    return first_frames(-np.array(affinity)), np.array(doubts)


def median_filter(x: mx.array) -> mx.array:
    """Running median over the last axis, reflected at the ends."""
    half, frames = _MEDIAN_WIDTH // 2, x.shape[-1]
    if frames <= half:
        return x
    padded = mx.concatenate([x[..., half:0:-1], x, x[..., -2 : -half - 2 : -1]], axis=-1)
    taps = [padded[..., i : i + frames] for i in range(_MEDIAN_WIDTH)]
    # Bubbling the larger half out of the way is elementwise, where a sort is not.
    for unsorted in range(_MEDIAN_WIDTH - 1, half - 1, -1):
        for i in range(unsorted):
            taps[i : i + 2] = mx.minimum(*taps[i : i + 2]), mx.maximum(*taps[i : i + 2])
    return taps[half]


def first_frames(cost: np.ndarray) -> np.ndarray:
    """The frame at which the cheapest monotonic path enters each row of (rows, frames) `cost`."""
    rows, frames = cost.shape
    total = np.full((rows + 1, frames + 1), np.inf)
    total[0, 0] = 0
    for row in range(rows):
        # Enter the row at some frame, then run along it: a running minimum over prefix sums.
        entry = np.minimum(total[row, :-1], total[row, 1:])
        along = np.cumsum(cost[row], dtype=np.float64)
        total[row + 1, 1:] = along + np.minimum.accumulate(entry - (along - cost[row]))

    entered = np.zeros(rows, np.int64)
    row, frame = rows, frames
    while row > 0:
        entered[row - 1] = frame - 1
        diagonal, above = total[row - 1, frame - 1 : frame + 1]
        left = total[row, frame - 1]
        if diagonal < above and diagonal < left:
            row, frame = row - 1, frame - 1
        elif (above < diagonal and above < left) or frame == 1:
            row -= 1
        else:
            frame -= 1
    return entered


def trim_pauses(words: list[Word]) -> list[Word]:
    """Shorten the words that the alignment stretched over a pause between sentences."""
    lengths = [word.end - word.start for word in words if word.end > word.start]
    longest = 2 * min(0.7, statistics.median(lengths or [0.0]))
    trimmed = []
    for index, word in enumerate(words):
        if word.end - word.start > longest:
            if index == 0 or ends_sentence(words[index - 1].word):
                word = replace(word, start=word.end - longest)
            elif ends_sentence(word.word):
                word = replace(word, end=word.start + longest)
        trimmed.append(word)
    return trimmed
