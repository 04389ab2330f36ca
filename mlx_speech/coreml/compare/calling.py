"""One sequence through a decoder: in MLX, or in a package of whatever form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mlx.core as mx
import numpy as np

from mlx_speech.core.errors import OptionError
from mlx_speech.coreml.compare.case import MASKED, Place, Side, arranged, as_numpy, shown, vectors
from mlx_speech.coreml.compare.roles import Cache, Roles
from mlx_speech.coreml.mil.program import Variable
from mlx_speech.decoding.stepper import DecodeState, Stepper
from mlx_speech.models.parts import DecoderTwin, Item

_MOST_STEPS = 8192


def embedded(twin: DecoderTwin, items: Sequence[Item]) -> mx.array:
    """(items, width)."""
    tokens = twin.network.embed(mx.array([each if type(each) is int else 0 for each in items]))
    pairs = zip(items, tokens, strict=True)
    return mx.stack([row if isinstance(x, int) else x.astype(row.dtype) for x, row in pairs])


class InMlx:
    def __init__(self, twin: DecoderTwin, features: mx.array | None) -> None:
        self._twin, self._stepper = twin, Stepper(twin.network)
        self._state: DecodeState | None = None
        self.features, self.items = features, list[Item]()

    @property
    def room(self) -> int:
        return self._twin.context - len(self.items)

    def __call__(self, items: Sequence[Item]) -> mx.array:
        self.items += items
        if self._state and len(items) == 1 and isinstance(items[0], int):
            return self._stepper.step(self._state, mx.array([[items[0]]]))[0, 0]
        prompt, memory = embedded(self._twin, self.items), self._twin.memory(self.features)
        hidden, self._state = self._stepper.prefill([prompt], memory)
        return self._stepper.logits(hidden[0, -1])


class Form:
    """How a function takes a sequence."""

    def __init__(self, place: Place, twin: DecoderTwin, roles: Roles) -> None:
        self.place, self.twin, self.roles = place, twin, roles
        function, main = place.function, roles.of("tokens", "embeddings")[0]
        width = twin.network.embed_tokens.weight.shape[1] * (roles.inputs[main] == "embeddings")
        counts = (
            [each for each in ranges[len(ranges) > 1 :] if each[1] > 1 and each != (width, width)]
            for ranges in function.shapes(main.name)
        )
        self.fewest, self.most = min((own or [(1, 1)])[-1] for own in counts)
        """Items a call."""
        if all(None not in v.shape and v.size == size for v, size in roles.logits.items()):
            if self.fewest > 1:
                raise place.foreign(f"it takes {self.fewest} tokens and returns logits for one")
            self.most = 1

        stores = [*function.states.values(), *roles.of("cache")]
        self.remembers, self.grows = bool(stores), any(None in each.shape for each in stores)
        stored = sum(each.size for each in stores) // (2 * math.prod(twin.network.cache_shape))
        self.slots = 0 if self.grows else stored
        lengths = [self.length(each) for each in roles.of("mask", "keep")]
        self.appends = bool(roles.caches) and (self.grows or self.slots + self.fewest in lengths)
        """Whether the new entries come after the cache, and not in a slot of it."""
        limits = _MOST_STEPS, twin.context, *lengths, self.slots, 0 if self.remembers else self.most
        self.context = min(filter(None, limits)) - (self.fewest - 1) * self.remembers

    def length(self, mask: Variable) -> int:
        ranges = self.place.function.shapes(mask.name)
        return max(each[-1][1] if each[-1][1] > 1 else max(n for _, n in each) for each in ranges)

    @property
    def takes_vectors(self) -> bool:
        roles = self.roles
        return bool(roles.of("embeddings") and (roles.of("switch") or not roles.of("tokens")))

    def visible(self, call: range, slots: int | None) -> np.ndarray:
        """(items, slots) bool. slots: the mask's, if their number is fixed."""
        if not self.appends:
            return np.arange(slots or call.stop) <= np.array(call)[:, None]
        past = np.arange(self.past(call)) < call.start
        past = past[::-1] if self.roles.caches[0].axis is None else past  # It slides.
        return np.hstack([np.tile(past, (len(call), 1)), np.tri(len(call), dtype=bool)])

    def past(self, call: range) -> int:
        """Core ML takes no empty array, so a cache that grows starts with a masked slot."""
        roles = self.roles
        least = bool(roles.of("mask", "keep") and roles.of("position", "length", "cos"))
        return self.slots or max(least, call.start)

    def calls(self, known: int, total: int) -> list[range]:
        """The positions that each call is given."""
        if not self.remembers:
            return [range(max(total, self.fewest))]
        firsts = range(known, total, self.most)
        return [range(n, max(n + self.fewest, min(n + self.most, total))) for n in firsts]


@dataclass(frozen=True)
class Supplies:
    """What an app would hand its package."""

    embed: Callable[[Sequence[Item]], mx.array]
    rope: tuple[np.ndarray, np.ndarray] | None
    voice: np.ndarray | None
    features: mx.array | None


class InPackage:
    def __init__(self, form: Form, side: Side, supplies: Supplies, longest: int) -> None:
        self._form, self._side, self._supplies = form, side, supplies
        self._longest, self._items = min(longest, form.context), list[Item]()
        self._state = side.make_state() if form.place.function.states else None
        self._caches = {each: _empty(each, form) for each in form.roles.caches}

    @property
    def room(self) -> int:
        return self._longest - len(self._items)

    def __call__(self, items: Sequence[Item]) -> mx.array:
        return mx.array(self.logits(items)[-1])

    def logits(self, items: Sequence[Item]) -> np.ndarray:
        """(items, vocab)."""
        if len(items) > self.room:
            raise OptionError(
                f"{self._form.place.package.path} holds {self._form.context} positions, too few "
                "for this audio. Give a shorter clip."
            )
        known, rows = len(self._items), []
        self._items += items
        for call in (calls := self._form.calls(known, len(self._items))):
            outputs = self._side.predict(self._inputs(call), self._state)
            for cache in self._caches:
                self._store(cache, outputs[cache.output.name], call)
            shares = self._form.roles.logits.items()
            rows.append(np.hstack([vectors(outputs[each.name], size) for each, size in shares]))
        logits = np.vstack(rows)[known - calls[0].start :][: len(items)]
        vocabulary = len(self._form.twin.network.embed_tokens.weight)
        return np.pad(logits, [(0, 0), (0, max(0, vocabulary - logits.shape[1]))], "minimum")[
            :, :vocabulary
        ]

    def _inputs(self, call: range) -> dict[str, np.ndarray]:
        form = self._form
        inputs = {each.input.name: self._past(each, call) for each in self._caches}
        for given, role in form.roles.inputs.items():
            if role != "cache":
                fitted = (arranged(np.asarray(v), given) for v in self._forms(role, given, call))
                if (value := next((each for each in fitted if each is not None), None)) is None:
                    raise form.place.foreign(f"{shown([given])} is not the shape of its {role}")
                inputs[given.name] = value
        return inputs

    def _forms(self, role: str, given: Variable, call: range) -> Sequence[np.ndarray | int]:
        """The ways in which an input of this role may be wanted."""
        supplies, positions = self._supplies, np.array(call)
        items = [*self._items[call.start : call.stop], *[0] * len(call)][: len(call)]
        is_vector = np.array([not isinstance(each, int) for each in items])
        match role:
            case "tokens":
                return [np.array([each if isinstance(each, int) else 0 for each in items])]
            case "embeddings":
                alone = not self._form.roles.of("tokens")
                return [as_numpy(supplies.embed(items)) * (is_vector[:, None] | alone)]
            case "switch":
                return [is_vector]
            case "speaker" if supplies.voice is not None:
                return [supplies.voice * is_vector.any()]
            case "features" if supplies.features is not None:
                return [as_numpy(supplies.features)]
            case "position":
                return [positions, positions[:1]]
            case "length":
                return [call.stop]
            case "cos" | "sin" if supplies.rope:
                table = supplies.rope[role == "sin"]
                whole = table[: max(size or 1 for size in given.shape)]
                rows = table.take(positions, axis=0, mode="clip"), whole
                return [each[:, : table.shape[1] // part] for each in rows for part in (1, 2)]
            case "mask" | "keep":
                seen = self._form.visible(call, given.shape[-1] and self._form.length(given))
                seen = seen[-1:] if len(given.shape) < 3 else seen
                return [np.where(seen, 0, MASKED) if role == "mask" else seen]
            case "update":
                written = np.arange(self._form.length(given)) == positions[:, None]
                return [written, written.any(axis=0)]
            case "unused" | "speaker":
                return [0]
        return []

    def _past(self, cache: Cache, call: range) -> np.ndarray:
        if cache.axis is None:
            return self._caches[cache]
        return self._caches[cache].take(range(self._form.past(call)), cache.axis)

    def _store(self, cache: Cache, output: np.ndarray, call: range) -> None:
        if cache.axis is None:
            self._caches[cache] = output
        else:
            stored, new = (x.swapaxes(0, cache.axis) for x in (self._caches[cache], output))
            stored[call.start : call.stop] = new[-len(call) :]


def _empty(cache: Cache, form: Form) -> np.ndarray:
    slots = form.context + form.fewest
    sizes = enumerate(cache.input.shape)
    return np.zeros([size or (slots if axis == cache.axis else 1) for axis, size in sizes], "f4")
