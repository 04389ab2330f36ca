"""How values flow through a function, from its inputs as far as the next product."""

from collections import defaultdict

from mlx_speech.coreml.mil.program import Function, Operation, Variable

PRODUCTS = ("conv", "einsum", "linear", "lstm", "matmul", "scaled_dot_product_attention")
Source = Variable | Operation
"""An input, a state or a product."""


class Flow:
    def __init__(self, function: Function) -> None:
        self.origins: dict[Variable, frozenset[Source]] = defaultdict(frozenset)
        """What each value comes from, with no product between."""
        self.uses: dict[Source, list[tuple[Operation, str]]] = defaultdict(list)
        """The operations that each source reaches so, and as which argument."""
        for given in (*function.inputs.values(), *function.states.values()):
            self.origins[given] = frozenset([given])
        for operation in _needed(function):
            origins: frozenset[Source] = frozenset()
            for name, variables in operation.arguments.items():
                own = frozenset[Source]().union(*(self.origins[each] for each in variables))
                origins |= own
                for source in own:
                    self.uses[source].append((operation, name))
            origins = frozenset([operation]) if operation.kind in PRODUCTS else origins
            self.origins |= dict.fromkeys(operation.outputs, origins)

    def reaches(self, source: Source, *kinds: str) -> bool:
        """kinds: the start of an operation's name, or of "operation.argument"."""
        return any(f"{each.kind}.{name}".startswith(kinds) for each, name in self.uses[source])

    def products(self, variable: Variable) -> list[Operation]:
        return [each for each in self.origins[variable] if isinstance(each, Operation)]

    def factors(self, given: Variable) -> list[tuple[Operation, Variable]]:
        """Where an input, mixed with nothing yet, scales or selects a value; and that value."""
        return [
            (operation, other)
            for operation, name in self.uses[given]
            if operation.kind in ("mul", "select") and self.origins[operation[name]] == {given}
            for other in operation.inputs
            if self.origins[other] - {given}
        ]

    def tables(self, given: Variable) -> list[Variable]:
        """Those that an input picks rows of."""
        uses = self.uses[given]
        return [each["x"] for each, name in uses if each.kind == "gather" and name == "indices"]


def _needed(function: Function) -> list[Operation]:
    """Those whose values reach an output or a state. Taking a shape reads no value."""
    wanted, found = set(function.outputs), []
    for operation in reversed(function.operations):
        if operation.kind != "shape" and (not operation.outputs or wanted & {*operation.outputs}):
            wanted.update(operation.inputs)
            found.append(operation)
    return found[::-1]
