"""Why a decoder differs though its weights do not: the mistake is made in MLX until both agree."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_unflatten

from mlx_speech.assets.weights import parameters
from mlx_speech.coreml.compare.case import centred
from mlx_speech.coreml.compare.decoder import DecoderCase
from mlx_speech.coreml.compare.matching import relative_error
from mlx_speech.coreml.compare.tracing import Trace
from mlx_speech.coreml.display import percent
from mlx_speech.layers import rotary
from mlx_speech.layers.decoder import RotaryDecoder

_LEFT_UNEXPLAINED = 0.2
_SWAP_PARTNERS = 4
Guess = tuple[float, str]
"""The error that is left with a mistake made, and that mistake."""


def wrong_mask(case: DecoderCase, trace: Trace) -> str | None:
    """By the slots that each softmax really sees."""
    other_axes = *(case.twin.features or ())[:1], case.expected.shape[1]
    for (index, operation), seen in trace.attended.items():
        steps = f"step {_span(set(call := case.positions[index]))}"
        if (slots := seen.shape[1]) in other_axes:
            continue
        counts, due = set(seen.sum(axis=1).tolist()), {position + 1 for position in call}
        if counts != due:
            attends = f"attends to {_span(counts)} slots, and should attend to {_span(due)}"
            return f"The mask is wrong: in {operation}, {steps} {attends}."
        wanted = np.unique(case.form.visible(call, slots), axis=0)
        if case.form.roles.of("mask", "keep") and not np.array_equal(
            np.unique(seen, axis=0), wanted
        ):
            return (
                f"The mask is wrong: in {operation}, {steps} attends to other slots than its own."
            )
    return None


def _span(numbers: set[int]) -> str:
    return " to ".join(map(str, sorted({min(numbers), max(numbers)})))


class Suspicion:
    def __init__(self, case: DecoderCase, found: np.ndarray) -> None:
        """found: the package's output without rounding."""
        self._case, self._found, self._network = case, found, case.twin.network
        self._error = float(relative_error(found, case.expected))

    def cause(self, layer: str | None, order: Mapping[str, int]) -> str | None:
        """layer: where they part. order: where in the package each weight is first used."""
        own = (f"{layer}.", f"{layer}") if layer else ()
        guesses = itertools.chain(self._ropes(), self._epsilons(own), self._swaps(own[:1], order))
        for error, mistake in guesses:
            if error < _LEFT_UNEXPLAINED * self._error:
                return f"{mistake}. With that, MLX gives its output within {percent(error)}."
        return None

    def _left(self, rotation: Callable[..., mx.array] | None = None) -> float:
        return float(relative_error(self._found, centred(self._case.in_mlx(rotation))))

    def _ropes(self) -> Iterator[Guess]:
        if not isinstance(decoder := self._network, RotaryDecoder):
            return
        config, count = decoder.config, len(self._case.items)

        def left(cos: np.ndarray, sin: np.ndarray, pairs: bool = False) -> float:
            tables = (mx.array(each)[None].astype(decoder.dtype) for each in (cos, sin))
            return self._left(_by_pairs(*tables) if pairs else rotary.Rotation(*tables))

        def with_base(base: float, scaling: Mapping[str, object] = config.rope_scaling) -> float:
            return left(*rotary.tables(rotary.frequencies(config.head_dim, base, scaling), count))

        cos, sin = decoder.rope_tables(count)
        paired = [np.repeat(each[:, : config.head_dim // 2], 2, axis=1) for each in (cos, sin)]
        interleaved = min(
            left(cos, sin, True), *(left(paired[0], paired[1], both) for both in (False, True))
        )
        yield interleaved, "Its rope is interleaved, where the model's is half-split"
        yield left(cos, -sin), "Its rope turns the wrong way, or has cos and sin swapped"
        yield left(np.ones_like(cos), 0 * sin), "Its rope does not turn with the position"
        yield with_base(config.rope_theta, {}), "Its rope lacks the model's scaling"
        error, base = self._best(with_base, range(2, 8))
        yield error, f"Its rope base is about {base:g}, where the model's is {config.rope_theta:g}"

    def _epsilons(self, own: tuple[str, ...]) -> Iterator[Guess]:
        modules = self._network.named_modules()
        norms = {name: m for name, m in modules if isinstance(m, nn.RMSNorm | nn.LayerNorm)}
        usual = next(iter(norms.values())).eps

        def left(chosen: Sequence[nn.Module], epsilon: float) -> float:
            try:
                for norm in chosen:
                    norm.eps = epsilon
                return self._left()
            finally:
                for norm in chosen:
                    norm.eps = usual

        single = {name: [m] for name, m in norms.items() if name.startswith(own[:1]) or name in own}
        for name, chosen in ({"its norms": list(norms.values())} | single).items():
            error, epsilon = self._best(functools.partial(left, chosen), range(-8, 1))
            yield error, f"The epsilon of {name} is about {epsilon:g}; the model's is {usual:g}"

    def _best(self, left: Callable[[float], float], powers: range) -> tuple[float, float]:
        """The least error, and the value that gives it. The search starts at these powers of 10."""
        error, power = min((left(10.0**each), float(each)) for each in powers)
        for step in 0.5 ** np.arange(1, 9):
            if step < 0.1 and error > 0.8 * self._error:
                break
            nearby = ((left(10.0**each), each) for each in (power - step, power + step))
            error, power = min((error, power), *nearby)
        return error, float(f"{10.0**power:.2g}")

    def _swaps(self, own: tuple[str, ...], order: Mapping[str, int]) -> Iterator[Guess]:
        """A weight's partner is one that the package uses near it, or near its layer."""
        tensors = {n: t for n, t in parameters(self._network).items() if n in order}
        names = [name for name in tensors if name.startswith(own)]
        middle = np.median([order[name] for name in names] or 0)
        pairs = []
        for name in names:
            alike = (n for n, t in tensors.items() if n != name and t.shape == tensors[name].shape)
            nearest = sorted(alike, key=lambda each: abs(order[each] - middle))[:_SWAP_PARTNERS]
            pairs += [tuple(sorted((name, other))) for other in nearest]
        for first, second in dict.fromkeys(pairs):
            with self._replaced({first: tensors[second], second: tensors[first]}, tensors):
                error = self._left()
            yield error, f"{first} and {second} are swapped"

    @contextlib.contextmanager
    def _replaced(self, new: dict[str, mx.array], old: dict[str, mx.array]) -> Iterator[None]:
        def put(tensors: dict[str, mx.array]) -> None:
            self._network.update(tree_unflatten([(name, tensors[name]) for name in new]))
            for name, module in self._network.named_modules():
                if hasattr(module, "join_projections") and any(n.startswith(name) for n in new):
                    module.join_projections()

        try:
            put(new)
            yield
        finally:
            put(old)


def _by_pairs(cos: mx.array, sin: mx.array) -> Callable[..., mx.array]:
    """A `Rotation` that turns each element with its neighbour."""

    def turn(x: mx.array, gains: mx.array | None) -> mx.array:
        x = x if gains is None else x * gains
        turned = mx.stack([-x[..., 1::2], x[..., ::2]], axis=-1).flatten(-2)
        return (x * cos[:, :, None] + turned * sin[:, :, None]).swapaxes(1, 2)

    return turn
