"""The rotary decoder behind a Core ML step's seven inputs."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.backend import threads
from mlx_speech.backend.ops import compiled
from mlx_speech.core.errors import OptionError
from mlx_speech.layers.cache import Buffers, KVCache
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.layers.rotary import Rotation
from mlx_speech.layers.speaker import speaker_dim

DEFAULT_CONTEXT = 512
DEFAULT_SPEAKER_DIM = 128
_MASKED = -65504.0  # The lowest float16.


def input_shapes(context: int, head_dim: int, voice_dim: int) -> dict[str, tuple[int, ...]]:
    return {
        "input_ids": (1, 1),
        "causal_mask": (1, 1, 1, context),
        "cos": (1, 1, 1, head_dim),
        "sin": (1, 1, 1, head_dim),
        "update_mask": (1, 1, context, 1),
        "speaker_embedding": (1, voice_dim),
        "is_speaker_step": (1,),
    }


class DecoderState:
    """One utterance's KV cache. The masks of the first call decide its length."""

    def __init__(self, owner: "DecoderStep") -> None:
        self._owner = owner
        self._buffers: Buffers = []

    def read_state(self, name: str) -> np.ndarray:
        """`k_cache_N` or `v_cache_N`, as (1, kv heads, context, head_dim) float32."""
        match = re.fullmatch(r"([kv])_cache_(\d+)", name)
        if not match or int(match[2]) >= len(self._buffers):
            raise OptionError(f"No state {name!r}. After a predict, read k_cache_N or v_cache_N.")
        return np.array(self._buffers[int(match[2])][match[1] == "v"].astype(mx.float32))


class DecoderStep:
    """Called as coremltools' `MLModel` is. Get one from `mlx_speech.load_decoder`.

    It has no position counter: the masks and tables of each call say all there is to say.
    """

    def __init__(self, decoder: RotaryDecoder, context: int = DEFAULT_CONTEXT) -> None:
        self._decoder, self._context = decoder, context
        self._speaker_dim = speaker_dim(decoder) or DEFAULT_SPEAKER_DIM
        self._step = compiled(functools.partial(_step, decoder))

    def make_state(self) -> DecoderState:
        return DecoderState(self)

    def make_inputs(
        self,
        position: int,
        token: int = 0,
        *,
        speaker: Any = None,
        context: int | None = None,
        dtype: Any = np.float16,
    ) -> dict[str, np.ndarray]:
        """The seven inputs for one position. Giving `speaker` makes it the speaker step."""
        context = self._context if context is None else context
        if not 0 <= position < min(context, self._decoder.context):
            last = min(context, self._decoder.context) - 1
            raise OptionError(f"Position {position} is outside the context. Use 0 to {last}.")
        cos, sin = (table[position] for table in self._decoder.rope_tables(position + 1))
        slots = np.arange(context)
        voice = np.zeros(self._speaker_dim) if speaker is None else np.asarray(speaker)
        floats = {
            "causal_mask": np.where(slots <= position, 0, _MASKED).reshape(1, 1, 1, -1),
            "cos": cos.reshape(1, 1, 1, -1),
            "sin": sin.reshape(1, 1, 1, -1),
            "update_mask": (slots == position).reshape(1, 1, -1, 1),
            "speaker_embedding": voice.reshape(1, -1),
            "is_speaker_step": np.array([speaker is not None]),
        }
        ids = {"input_ids": np.array([[token]], np.int32)}
        return ids | {name: value.astype(dtype) for name, value in floats.items()}

    def predict(
        self, data: Mapping[str, Any], state: DecoderState | None = None
    ) -> dict[str, np.ndarray]:
        """Consume one position. Returns `logits`, (1, 1, vocab) float32."""
        threads.enter()
        if not isinstance(state, DecoderState) or state._owner is not self:
            raise OptionError("predict needs a state from this decoder. Pass state=make_state().")
        inputs = self._checked(data, state._buffers[0][0].shape[2] if state._buffers else None)
        decoder = self._decoder
        if not state._buffers:
            context = inputs["causal_mask"].shape[-1]
            state._buffers = decoder.cache_shape.allocate(1, context, decoder.dtype)
        arrays = {name: mx.array(value.astype(np.float32)) for name, value in inputs.items()}
        logits, state._buffers = self._step(arrays, state._buffers)
        mx.eval(logits, state._buffers)
        return {"logits": np.array(logits)}

    def _checked(self, data: Mapping[str, Any], context: int | None) -> dict[str, np.ndarray]:
        config = self._decoder.config
        inputs = {name: np.asarray(value) for name, value in data.items()}
        context = context or max(1, np.size(inputs.get("causal_mask", 0)))
        shapes = input_shapes(context, config.head_dim, self._speaker_dim)
        if inputs.keys() != shapes.keys():
            wrong = [f"{name} is missing" for name in shapes if name not in inputs]
            wrong += [f"{name} is unknown" for name in inputs if name not in shapes]
            raise OptionError(f"Input {', '.join(wrong)}. Pass exactly: {', '.join(shapes)}.")
        for name, value in inputs.items():
            if value.shape != shapes[name]:
                raise OptionError(
                    f"{name} has shape {value.shape}. With a context of {context}, as the first "
                    f"causal_mask set it, pass {shapes[name]}."
                )
            if (
                value.dtype.kind not in "fiub"
                or not (np.isfinite(value) | (np.isneginf(value) & (name == "causal_mask"))).all()
            ):
                raise OptionError(f"{name} holds something other than finite numbers. Check it.")
        token = inputs["input_ids"].item()
        if token % 1 or not 0 <= token < config.vocab_size:
            raise OptionError(f"input_ids is {token}. Use an id from 0 to {config.vocab_size - 1}.")
        if inputs["is_speaker_step"].item() and not speaker_dim(self._decoder):
            raise OptionError(
                "is_speaker_step is set, but the model has no speaker_proj.pt or "
                "speaker_proj.safetensors. Pass 0, or add the file."
            )
        return inputs


def _step(
    decoder: RotaryDecoder, inputs: dict[str, mx.array], buffers: Buffers
) -> tuple[mx.array, Buffers]:
    x = decoder.embed(inputs["input_ids"].astype(mx.int32))
    given = {name: value.astype(x.dtype) for name, value in inputs.items()}
    if speaker_dim(decoder):
        flag = given["is_speaker_step"]
        x = flag * decoder.speaker_proj(given["speaker_embedding"]) + (1 - flag) * x
    cache = KVCache(list(buffers), given["update_mask"])
    rotation = Rotation(given["cos"][0], given["sin"][0])
    hidden = decoder.transform(x, rotation, given["causal_mask"], cache)
    return decoder.logits(hidden).astype(mx.float32), cache.buffers
