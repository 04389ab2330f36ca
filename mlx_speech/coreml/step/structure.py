"""Finding a rotary decoder's weights in a graph, by how data flows between its products.

Names are no guide: exporters choose their own, and the converter merges equal constants, drops
all-ones norms and invents zero biases.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from mlx_speech.assets.checkpoint import reading
from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.mil.compression import value_of
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.mil.program import Operation, Variable
from mlx_speech.coreml.step.signature import Signature

_PASSIVE = ("cast", "reshape", "squeeze", "expand_dims", "identity")
_FACTORS = {"linear": "weight", "matmul": "y"}
_PROBE = 2.0**-9


class Structure:
    """`tensors` has the rotary decoder's names."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.tensors: dict[str, np.ndarray] = {}
        self.layers = 0
        # For each variable, the products and landmarks from which it comes with no product between.
        self._origins: dict[Variable, frozenset[Any]] = defaultdict(frozenset)
        self._origins |= {v: frozenset([name]) for name, v in graph.function.inputs.items()}
        self._cached: dict[Operation, str] = {}
        self._gates: set[Operation] = set()
        self._gains: dict[Operation, np.ndarray] = {}
        """For each product whose result is normed by itself."""
        self._head_dim = Signature(graph.function).head_dim
        self._embedding: Operation | None = None
        with reading(graph.label):
            self._read_layers(self._trace())

    def _trace(self) -> list[list[Operation]]:
        """The products with a constant matrix, in order, grouped by the input that they share."""
        groups: dict[Variable, list[Operation]] = defaultdict(list)
        for operation in self._graph.function.operations:
            origins = frozenset().union(*(self._origins[v] for v in operation.inputs))
            products = {origin for origin in origins if not isinstance(origin, str)}
            if _multiplies_by_a_constant(operation):
                if "speaker_embedding" in origins and "input_ids" not in origins and not products:
                    self._take("speaker_proj", operation)
                else:
                    groups[_undisguised(operation["x"])].append(operation)
                origins = frozenset([operation])
            elif operation.kind == "gather" and "input_ids" in origins and not self._embedding:
                self._embedding = operation
            elif operation.kind == "write_state":
                state = operation["input"]
                self._origins[state] = origins
                for product in products - self._cached.keys():
                    self._cached[product] = "K" if "cos" in origins else "V"
            elif operation.kind in ("silu", "sigmoid"):
                self._gates |= products
            elif len(origins) == len(products) == 1:
                self._note_norm(operation, *products)
            self._origins |= dict.fromkeys(operation.outputs, origins)
        return list(groups.values())

    def _note_norm(self, operation: Operation, product: Operation) -> None:
        if operation.kind == "reduce_mean":
            self._gains[product] = np.ones(self._head_dim, np.float16)
        for each in operation.inputs if operation.kind == "mul" and product in self._gains else ():
            if each.constant and each.size == self._head_dim:
                self._gains[product] = np.ravel(value_of(each))

    def _read_layers(self, groups: list[list[Operation]]) -> None:
        if not self._embedding or not self._embedding["x"].constant:
            raise self._missing("the token embedding")
        self.tensors["embed_tokens.weight"] = value_of(self._embedding["x"])
        if not groups:
            raise self._missing("any linear layer")
        self._first = groups[0][0]
        *body, head = groups
        while body or not self.layers:
            self._read_layer(f"layers.{self.layers}", *(body + [[]] * 4)[:4])
            body, self.layers = body[4:], self.layers + 1
        self._take_norm("norm", head[0])
        # The Neural Engine limits a matrix's size, so a head may come in slices.
        matrix = np.concatenate(list(map(_matrix, head)))
        if matrix.shape != self.tensors["embed_tokens.weight"].shape:
            raise self._missing("lm_head")
        if not np.array_equal(matrix, self.tensors["embed_tokens.weight"]):
            self.tensors["lm_head.weight"] = matrix

    def _read_layer(self, name: str, *groups: list[Operation]) -> None:
        attention, merge, mlp, down = groups

        def cached(kind: str | None) -> list[Operation]:
            return [each for each in attention if self._cached.get(each) == kind]

        roles = {
            "self_attn.q_proj": cached(None),
            "self_attn.k_proj": cached("K"),
            "self_attn.v_proj": cached("V"),
            "self_attn.o_proj": merge,
            "mlp.gate_proj": [each for each in mlp if each in self._gates],
            "mlp.up_proj": [each for each in mlp if each not in self._gates],
            "mlp.down_proj": down,
        }
        if unclear := [f"{name}.{role}" for role, found in roles.items() if len(found) != 1]:
            raise self._missing(", ".join(unclear))
        for role, (operation,) in roles.items():
            self._take(f"{name}.{role}", operation)
            if operation in self._gains:
                self.tensors[f"{name}.{role.replace('proj', 'norm')}.weight"] = self._gains[
                    operation
                ]
        self._take_norm(f"{name}.input_layernorm", attention[0])
        self._take_norm(f"{name}.post_attention_layernorm", mlp[0])

    def _take(self, name: str, operation: Operation) -> None:
        self.tensors[f"{name}.weight"] = matrix = _matrix(operation)
        biased = "bias" in operation.arguments and operation["bias"].constant
        zeros = np.zeros(len(matrix), matrix.dtype)
        self.tensors[f"{name}.bias"] = value_of(operation["bias"]) if biased else zeros

    def _take_norm(self, name: str, consumer: Operation) -> None:
        matrix, scaling = _matrix(consumer), _undisguised(consumer["x"]).source
        if scaling is None or scaling.kind not in ("mul", "real_div"):
            raise self._missing(f"{name}, as an RMS norm")
        constants = [value_of(variable) for variable in scaling.inputs if variable.constant]
        weight = np.ravel(constants[0] if constants else 1).astype(matrix.dtype)
        self.tensors[f"{name}.weight"] = np.broadcast_to(weight, matrix.shape[1])

    def norm_epsilon(self) -> float:
        """Measured, since exporters write it in many ways: norm a tiny constant vector."""
        shapes = Signature(self._graph.function).shapes
        exact = Graph(self._graph.function, self._graph.label, half=False)
        for operation, values in exact.walk({n: np.zeros(shape) for n, shape in shapes.items()}):
            if operation is self._embedding:
                values[operation.outputs[0]] = np.full_like(values[operation.outputs[0]], _PROBE)
            elif operation is self._first:
                break
        weight = self.tensors["layers.0.input_layernorm.weight"].astype(np.float64)
        gain = np.ravel(values[self._first["x"]]) @ weight / (weight @ weight)
        return max(0.0, float(_PROBE**2 * (1 / gain**2 - 1)))

    def _missing(self, what: str) -> ModelError:
        return ModelError(
            f"Cannot find {what} in {self._graph.label}. Only rotary decoders with separate "
            "linear projections can be lifted; load the checkpoint instead."
        )


def _multiplies_by_a_constant(operation: Operation) -> bool:
    factor = operation.arguments.get(_FACTORS.get(operation.kind, ""))
    return bool(factor and factor[0].constant and len(factor[0].shape) == 2)


def _matrix(product: Operation) -> np.ndarray:
    """(out, in)."""
    matrix = value_of(product[_FACTORS[product.kind]])
    turned = "transpose_y" in product.arguments and value_of(product["transpose_y"])
    return matrix if product.kind == "linear" or turned else matrix.T


def _undisguised(variable: Variable) -> Variable:
    while variable.source and variable.source.kind in _PASSIVE:
        variable = variable.source["x"]
    return variable
