"""The rotary decoder behind a Core ML step's seven inputs."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.backend import owner
from mlx_speech.backend.ops import compiled
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import OptionError
from mlx_speech.layers.cache import Buffers, KVCache
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.layers.rotary import Rotation
from mlx_speech.layers.speaker import speaker_dim

DEFAULT_CONTEXT = 512
DEFAULT_SPEAKER_DIM = 128
EMBEDDING = "input_embedding"
_MASKED = -65504.0  # The lowest float16.


def input_shapes(
    context: int, head_dim: int, voice_dim: int, width: int = 0, count: int = 1
) -> dict[str, tuple[int, ...]]:
    """width: of the embedding that a recogniser's decoder takes as well. count: of positions."""
    return {
        "input_ids": (1, count),
        "causal_mask": (1, 1, count, context),
        "cos": (1, 1, count, head_dim),
        "sin": (1, 1, count, head_dim),
        "update_mask": (1, 1, context, count),
        "speaker_embedding": (1, voice_dim),
        "is_speaker_step": (count,),
        **({EMBEDDING: (1, count, width)} if width else {}),
    }


class DecoderState:
    """One utterance's KV cache. The first call's masks, or the first write, decide its length."""

    def __init__(self, step: "DecoderStep") -> None:
        self._owner = step
        self._buffers: Buffers = []

    @owner.owned
    def read_state(self, name: str) -> np.ndarray:
        """`k_cache_N` or `v_cache_N`, as (1, kv heads, context, head_dim) float32."""
        layer, kind = self._place(name)
        if not self._buffers:
            return np.zeros(self._owner.state_shape, np.float32)
        return np.array(self._buffers[layer][kind].astype(mx.float32))

    @owner.owned
    def write_state(self, name: str, value: Any) -> None:
        """Replace what `read_state` gives."""
        (layer, kind), array = self._place(name), _numbers(name, value)
        decoder, (_, heads, slots, head_dim) = self._owner._decoder, self._owner.state_shape
        slots = self._slots or (array.shape[2] if array.ndim == 4 and array.size else slots)
        if array.shape != (shape := (1, heads, slots, head_dim)):
            raise OptionError(f"{name} cannot take the shape {array.shape}. Pass {shape}.")
        self._buffers = self._buffers or decoder.cache_shape.allocate(1, slots, decoder.dtype)
        new, (keys, values) = mx.array(array).astype(decoder.dtype), self._buffers[layer]
        self._buffers[layer] = (keys, new) if kind else (new, values)

    @property
    def _slots(self) -> int | None:
        return self._buffers[0][0].shape[2] if self._buffers else None

    def _place(self, name: str) -> tuple[int, int]:
        names = self._owner.state_names
        if not isinstance(name, str) or name not in names:
            raise OptionError(f"No state {name!r}. Choose from {names[0]} to {names[-1]}.")
        return divmod(names.index(name), 2)


class DecoderStep:
    """Called as coremltools' `MLModel` is. Get one from `mlx_speech.load_decoder`.

    It has no position counter: the masks and tables of each call say all there is to say.
    """

    def __init__(
        self, decoder: RotaryDecoder, context: int = DEFAULT_CONTEXT, *, hears: bool = False
    ) -> None:
        self._decoder, config = decoder, decoder.config
        self.context, self.vocab_size, self.layers = context, config.vocab_size, config.layers
        self.hidden_size, self.head_dim = config.hidden_size, config.head_dim
        self.state_names = [f"{kind}_cache_{n}" for n in range(self.layers) for kind in "kv"]
        self.state_shape = (1, config.kv_heads, context, config.head_dim)
        self._widths = speaker_dim(decoder) or DEFAULT_SPEAKER_DIM, config.hidden_size * hears
        self.input_shapes = input_shapes(context, self.head_dim, *self._widths)
        self._step = compiled(functools.partial(_step, decoder))

    def __repr__(self) -> str:
        return f"<DecoderStep of {self.layers} layers and {self.vocab_size} tokens>"

    def make_state(self) -> DecoderState:
        return DecoderState(self)

    def make_inputs(
        self,
        position: int,
        token: Any = 0,
        *,
        speaker: Any = None,
        embedding: Any = None,
        context: int | None = None,
        dtype: Any = np.float16,
    ) -> dict[str, Any]:
        """The inputs for one position. A `speaker` or an `embedding` takes the token's place.

        token: or a list, for so many positions at once. Each is an id or a recogniser's embedding.
        dtype: NumPy's or MLX's, for arrays of that library.
        """
        check_range("context", context, 1, self._decoder.context, whole=True)
        context = self.context if context is None else context
        name = getattr(dtype, "__name__", str(dtype)).removeprefix("mlx.core.")
        if name not in ("float16", "float32", "float64", "float"):
            raise OptionError(f"dtype cannot be {dtype!r}. Use numpy.float16 or numpy.float32.")
        ids, vectors = self._entries(token, embedding)
        last = min(context, self._decoder.context) - len(ids)
        check_range("position", "None" if position is None else position, 0, last, whole=True)
        cos, sin = owner.run(self._decoder.rope_tables, position + len(ids), position)
        slots, own = np.arange(context), position + np.arange(len(ids))
        shapes = input_shapes(context, self.head_dim, *self._widths, len(ids))
        blank = np.zeros(self.hidden_size)
        given = {
            "causal_mask": np.where(slots <= own[:, None], 0, _MASKED),
            "cos": cos,
            "sin": sin,
            "update_mask": slots[:, None] == own,
            "speaker_embedding": speaker,
            "is_speaker_step": [
                n in vectors or (speaker is not None and not n) for n in range(len(ids))
            ],
            EMBEDDING: [vectors.get(n, blank) for n in range(len(ids))],
        }
        inputs = {"input_ids": np.array([ids], np.int32)}
        for key, shape in list(shapes.items())[1:]:
            value = np.zeros(shape) if given[key] is None else _numbers(key, given[key])
            if value.size != math.prod(shape):
                raise OptionError(f"{key} has {value.size} values. Give {math.prod(shape)}.")
            inputs[key] = value.reshape(shape).astype(name)
        return (
            {k: mx.array(v) for k, v in inputs.items()} if isinstance(dtype, mx.Dtype) else inputs
        )

    def predict(self, data: Mapping[str, Any], state: DecoderState | None = None) -> dict[str, Any]:
        """Take n positions. Gives `logits`, (1, n, vocab) float32, of MLX if `input_ids` is."""
        if not isinstance(state, DecoderState) or state._owner is not self:
            raise OptionError("predict needs a state from this decoder. Pass state=make_state().")
        # Here, since only the caller's thread can finish the caller's graphs.
        logits = owner.run(self._predict, self._checked(data, state._slots), state)
        return {"logits": logits if isinstance(data["input_ids"], mx.array) else np.array(logits)}

    def _predict(self, inputs: dict[str, np.ndarray], state: DecoderState) -> mx.array:
        if not state._buffers:
            context = inputs["causal_mask"].shape[-1]
            state._buffers = self._decoder.cache_shape.allocate(1, context, self._decoder.dtype)
        arrays = {name: mx.array(value) for name, value in inputs.items()}
        logits, state._buffers = self._step(arrays, state._buffers)
        mx.eval(logits, state._buffers)
        return logits

    def _entries(self, token: Any, embedding: Any) -> tuple[list[int], dict[int, np.ndarray]]:
        """The ids, and by position the embeddings that take their places."""
        many = isinstance(token, list | tuple) or getattr(token, "ndim", 0) > 0
        entries = list(token) if many else [token]
        vectors = {
            n: e
            for n, e in enumerate(entries)
            if many and (isinstance(e, list | tuple) or getattr(e, "ndim", 0))
        }
        vectors |= {} if embedding is None else {0: embedding}
        if vectors and EMBEDDING not in self.input_shapes:
            raise OptionError("Only a recogniser's decoder takes an embedding. Leave it out.")
        vectors = {n: _numbers(EMBEDDING, each).ravel() for n, each in vectors.items()}
        for size in {each.size for each in vectors.values()} - {self.hidden_size}:
            raise OptionError(f"{EMBEDDING} has {size} values. Give {self.hidden_size}.")
        ids = [0 if many and n in vectors else e for n, e in enumerate(entries)] or [None]
        ids = [each.item() if isinstance(each, mx.array) else each for each in ids]
        for each in ids:
            check_range(
                "token", "None" if each is None else each, 0, self.vocab_size - 1, whole=True
            )
        return ids, vectors

    def _checked(self, data: Mapping[str, Any], context: int | None) -> dict[str, np.ndarray]:
        if not isinstance(data, Mapping):
            raise OptionError("predict takes a dictionary of arrays. Get one from make_inputs.")
        config = self._decoder.config
        inputs = {str(name): _numbers(name, value) for name, value in data.items()}
        count = max(1, np.size(inputs.get("input_ids", 0)))
        context = context or max(1, np.size(inputs.get("causal_mask", 0)) // count)
        shapes = input_shapes(context, config.head_dim, *self._widths, count)
        if EMBEDDING in shapes:
            inputs.setdefault(EMBEDDING, np.zeros(shapes[EMBEDDING], np.float32))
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
        for token in inputs["input_ids"][0].tolist():
            if token % 1 or not 0 <= token < config.vocab_size:
                raise OptionError(
                    f"input_ids is {token:g}. Use an id from 0 to {config.vocab_size - 1}."
                )
        takes_a_vector = speaker_dim(self._decoder) or (
            EMBEDDING in shapes and not inputs["speaker_embedding"].any()
        )
        if inputs["is_speaker_step"].any() and not takes_a_vector:
            raise OptionError(
                "is_speaker_step is set, but the model has no speaker_proj.pt or "
                "speaker_proj.safetensors. Pass 0, or add the file."
            )
        return inputs


def _numbers(name: str, value: Any) -> np.ndarray:
    """As float32."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        array = np.asarray(value.astype(mx.float32) if isinstance(value, mx.array) else value)
        masked = np.isneginf(array) & (name == "causal_mask")
        if array.dtype.kind in "fiub" and (np.isfinite(array) | masked).all():
            return array.astype(np.float32)
    raise OptionError(f"{name} holds something other than finite numbers. Check it.")


def _step(
    decoder: RotaryDecoder, inputs: dict[str, mx.array], buffers: Buffers
) -> tuple[mx.array, Buffers]:
    x = decoder.embed(inputs["input_ids"].astype(mx.int32))
    given = {name: value.astype(x.dtype) for name, value in inputs.items()}
    if speaker_dim(decoder) or EMBEDDING in given:
        flag, voice = given["is_speaker_step"][:, None], given["speaker_embedding"]
        vector = given[EMBEDDING] if EMBEDDING in given else decoder.speaker_proj(voice)
        x = flag * vector + (1 - flag) * x
    cache = KVCache(list(buffers), given["update_mask"])
    rotation = Rotation(given["cos"][0], given["sin"][0])
    hidden = decoder.transform(x, rotation, given["causal_mask"], cache)
    return decoder.logits(hidden).astype(mx.float32), cache.buffers
