"""A small network on trial, with the calls that a transcription made of it in MLX."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence

import mlx.core as mx
import numpy as np

from mlx_speech.coreml.compare.case import (
    Arrays,
    Case,
    Output,
    Place,
    Side,
    arranged,
    as_numpy,
    centred,
    vectors,
)
from mlx_speech.coreml.compare.flow import Flow
from mlx_speech.coreml.compare.matching import relative_error
from mlx_speech.coreml.mil.program import Variable
from mlx_speech.models.parts import FunctionTwin, Item

_MOST_CALLS = 48
Call = Sequence[Item]


class FunctionCase(Case):
    """If `wirings` is empty, the function is not this part. Otherwise `wire` chooses one."""

    twin: FunctionTwin

    def __init__(self, place: Place, twin: FunctionTwin, calls: Sequence[Call]) -> None:
        self.place, self.twin, self.weights = place, twin, twin.weights
        self._calls = calls[::-1][:: -(-len(calls) // _MOST_CALLS)][::-1]
        self.calls, self._flow = len(self._calls), Flow(place.function)
        self._results = [as_numpy(each) for each in twin.run(*calls[-1])]
        function = place.function
        self._winners = [each for each in function.outputs if not each.is_float]
        self.wirings = list(itertools.product(self._inputs(), self._outputs()))
        if not self.wirings and twin.choices and self._winners:
            last = [v for each in function.operations for v in each.outputs if v.is_float]
            inside = [each for each in last if sum(twin.choices) in each.shape][-1:]
            self.place = place._replace(function=copy.copy(function))
            self.place.function.outputs = [*function.outputs, *inside]
            self.wirings = list(itertools.product(self._inputs(), self._outputs()))
            self.hides_output = True

    def wire(self, side: Side) -> None:
        """Shapes cannot tell an LSTM's two states apart, so each way is tried."""
        self.expected = self.rehearse()

        def error(wiring: tuple[Sequence[Variable], Sequence[Variable]]) -> float:
            self._wiring = wiring
            found = self._values(side.predict(self._fed(self._calls[-1])))
            return float(relative_error(self._row(found), self.expected[-1]))

        self._wiring = min(self.wirings, key=error) if self.wirings[1:] else self.wirings[0]
        self.output = self._wiring[1][0]

    def rehearse(self) -> np.ndarray:
        return np.stack([self._row([*map(as_numpy, self.twin.run(*call))]) for call in self._calls])

    def run(self, side: Side) -> Output:
        outputs = [side.predict(self._fed(call)) for call in self._calls]
        rows = np.stack([self._row(self._values(each)) for each in outputs])
        flaws, chosen = [], []
        # Each choice goes to the output that has it most often.
        for logits in self._by_choice(rows) if self.hides_output else ():
            given = {v: [each[v.name].flat[0] for each in outputs] for v in self._winners}
            # Rounding can make a tie, so a winner need only have the highest logit.
            hits = {
                v: sum(
                    0 <= n < len(row) and row[n] == row.max()
                    for n, row in zip(ns, logits, strict=True)
                )
                for v, ns in given.items()
                if v not in chosen and len(v.shape) <= len(self._winners[0].shape)
            }
            chosen.append(winner := max(hits, key=hits.__getitem__, default=self._winners[0]))
            if misses := len(rows) - hits.get(winner, 0):
                flaws.append(
                    f"Its output {winner.name} is not the best of its {logits.shape[1]} logits "
                    f"in {misses} of {len(rows)} calls."
                )
        self._chosen = chosen
        return Output(rows, tuple(flaws))

    def runner(self, side: Side) -> Callable[..., Sequence[mx.array]]:
        def run(*call: Item) -> Sequence[mx.array]:
            outputs = side.predict(self._fed(call))
            if not self.hides_output:
                return list(map(mx.array, self._values(outputs)))
            pairs = zip(self._chosen, self.twin.choices, strict=True)
            won = [np.arange(size) == outputs[each.name].flat[0] for each, size in pairs]
            return [mx.array(np.concatenate(won).astype(np.float32))]

        return run

    def _inputs(self) -> Iterator[tuple[Variable, ...]]:
        """The function's input for each argument. Any other is a length of one."""
        inputs, call = self.place.function.inputs.values(), self._calls[-1]
        for order in itertools.permutations(inputs, len(call)) if len(inputs) <= 6 else ():
            fits = (
                bool(self._flow.tables(given))
                if isinstance(value, int)
                else given.is_float and arranged(as_numpy(value), given) is not None
                for given, value in zip(order, call, strict=True)
            )
            if all(fits) and not any(each.is_float for each in inputs if each not in order):
                yield order

    def _outputs(self) -> Iterator[tuple[Variable, ...]]:
        """The function's output for each result, or for each choice of its one result."""
        outputs = [each for each in self.place.function.outputs if each.is_float]
        whole = [(each.shape[-1], each.size) for each in self._results]
        for wanted in (whole, [(size, size) for size in self.twin.choices]):
            for order in itertools.permutations(outputs, len(wanted)) if wanted else ():
                pairs = zip(order, wanted, strict=True)
                if all(width in each.shape and each.size >= size for each, (width, size) in pairs):
                    yield order

    def _fed(self, call: Call) -> Arrays:
        given = dict(zip(self._wiring[0], call, strict=True))
        inputs = {}
        for name, variable in self.place.function.inputs.items():
            value = given.get(variable, 1)
            array = np.array(value) if isinstance(value, int) else as_numpy(value)
            inputs[name] = np.asarray(arranged(array, variable))
        return inputs

    def _values(self, outputs: Arrays) -> list[np.ndarray]:
        found = [outputs[each.name] for each in self._wiring[1]]
        if len(found) != len(self._results):
            return [
                np.hstack(
                    [vectors(*each)[0] for each in zip(found, self.twin.choices, strict=True)]
                )
            ]
        return [
            vectors(each, like.shape[-1]).ravel()[: like.size].reshape(like.shape)
            for each, like in zip(found, self._results, strict=True)
        ]

    def _by_choice(self, logits: np.ndarray) -> list[np.ndarray]:
        return np.split(logits, np.cumsum(self.twin.choices)[:-1], axis=-1)

    def _row(self, results: Sequence[np.ndarray]) -> np.ndarray:
        row = np.concatenate([each.ravel() for each in results])
        return np.hstack(list(map(centred, self._by_choice(row)))) if self.twin.choices else row
