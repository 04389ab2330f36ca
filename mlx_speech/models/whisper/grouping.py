"""Which padding frames may stand for which. That is a property of the weights.

One full pass shows how much attention each position gets, and how alike the positions are. The
groups of the published models are shipped: `python -m tools.groups` writes them. Those of other
weights are found at first use, checked against full passes, and cached.
"""

import contextlib
import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import huggingface_hub
import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, STORY, Samples
from mlx_speech.audio.reader import load_audio
from mlx_speech.backend import ops
from mlx_speech.core.errors import OutputError
from mlx_speech.core.files import write_file
from mlx_speech.layers.cache import Memory
from mlx_speech.models.whisper.encoding import Encoded, Encoder
from mlx_speech.models.whisper.network import Whisper

logger = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("groups.json")
_MOST_DIVERGENCE = 0.03  # Base has 0.004. At tiny's 0.09, many a word changes.
_FORMAT = 1
_GROUPS = 128
_PROBE_FRAMES = 100
_CLIP_SECONDS = (0, 2), (2.5, 5.5), (9, 15)  # The probe, and two to check on.

Read = Callable[[Encoded], list[int]]
"""The model's start tokens and own reading of one clip."""


class Groups(NamedTuple):
    leaders: np.ndarray
    """(window,) the position that stands for each."""
    divergence: float
    """The mean KL divergence of a token's distribution from the full window's."""

    @property
    def sound(self) -> bool:
        return self.divergence <= _MOST_DIVERGENCE

    def as_json(self) -> str:
        return json.dumps([round(self.divergence, 4), self.leaders.tolist()], separators=(",", ":"))


def groups_for(name: str, fingerprint: str, encoder: Encoder, read: Read) -> Groups:
    stored, path = json.loads(SHIPPED.read_bytes()).get(name), None
    if not stored:
        with contextlib.suppress(OSError, ValueError):  # The cache only saves time.
            folder = huggingface_hub.cached_assets_path("mlx-speech", subfolder=f"groups-{_FORMAT}")
            path = folder / hashlib.sha256(fingerprint.encode()).hexdigest()
            stored = json.loads(path.read_bytes())
    if stored:
        return Groups(np.array(stored[1]), stored[0])
    logger.info("Finding how to shorten the padding for %s. This is done once.", name)
    groups = find(encoder, read)
    if path:
        with contextlib.suppress(OutputError):
            write_file(path, groups.as_json())
    return groups


def find(encoder: Encoder, read: Read) -> Groups:
    story = load_audio(STORY)
    probe, *others = (story[int(a * SAMPLE_RATE) : int(b * SAMPLE_RATE)] for a, b in _CLIP_SECONDS)
    leaders = _leaders(encoder, read, probe)
    found = [_divergences(encoder, read, clip, leaders) for clip in others]
    return Groups(leaders, float(mx.concatenate(found).mean()))


def _leaders(encoder: Encoder, read: Read, clip: Samples) -> np.ndarray:
    network = encoder.network
    x, attended, likeness = network.encoder.embed(encoder.mel_of(clip)), [], mx.array(0.0)
    for layer in network.encoder.layers:
        normed = layer.self_attn_layer_norm(x)
        queries, keys, _ = layer.self_attn.project(normed, 1)
        attended.append(_attention(queries[:, :, :_PROBE_FRAMES], keys))
        unit = normed[0].astype(mx.float32)
        unit = unit / mx.linalg.norm(unit, axis=-1, keepdims=True)
        likeness, x = likeness + unit @ unit.T, layer(x)
        mx.eval(attended, likeness, x)
    encoded = encoder.of_features(network.encoder.layer_norm(x), None, len(clip))
    _, asked = _forced(network, encoded.memory, read(encoded))
    crossed = [_attention(q, layer[0]) for q, layer in zip(asked, encoded.memory, strict=True)]
    attention = np.array(mx.stack(attended).mean(axis=0) + mx.stack(crossed).mean(axis=0))
    distances = 1 - np.array(likeness)[_PROBE_FRAMES:, _PROBE_FRAMES:] / len(attended)
    # Unflattened, the weights spend every group on the few frames that draw the most attention.
    nearest = _medoids(distances, np.sqrt(attention[_PROBE_FRAMES:]))
    return np.concatenate([np.arange(_PROBE_FRAMES), _PROBE_FRAMES + nearest])


def _divergences(encoder: Encoder, read: Read, clip: Samples, leaders: np.ndarray) -> mx.array:
    """(tokens,), over the full window's own text."""
    whole, short = encoder(clip), encoder(clip, leaders)
    tokens = read(whole)
    full, folded = (_forced(encoder.network, each.memory, tokens)[0] for each in (whole, short))
    return (mx.exp(full) * (full - folded)).sum(axis=-1)


def _forced(network: Whisper, memory: Memory, tokens: list[int]) -> tuple[mx.array, list[mx.array]]:
    """(tokens, vocabulary) log-probabilities, and each layer's cross-attention queries."""
    hidden, queries = network.decoder.forced(tokens, memory)
    logits = network.decoder.logits(hidden).astype(mx.float32)
    return logits - ops.logsumexp(logits), queries


def _attention(queries: mx.array, keys: mx.array) -> mx.array:
    """(1, heads, n, dim) and (1, heads, window, dim) to the (window,) mean weight of each key."""
    scores = queries.astype(mx.float32) @ keys.astype(mx.float32).swapaxes(2, 3)
    return mx.softmax(scores * queries.shape[-1] ** -0.5, axis=-1).mean(axis=(0, 1, 2))


def _medoids(distances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, n) and (n,) to each point's nearest leader. Each in turn cuts the weighted sum most."""
    leaders: list[int] = []
    nearest = np.full(len(weights), 2, np.float32)
    for _ in range(_GROUPS):
        leaders.append(int((np.minimum(distances, nearest) @ weights).argmin()))
        nearest = np.minimum(nearest, distances[leaders[-1]])
    return np.asarray(np.array(leaders)[distances[leaders].argmin(axis=0)])
