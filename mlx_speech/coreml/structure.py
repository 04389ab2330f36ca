"""Finding a rotary decoder's weights in a graph, by how data flows between its products.

Names are no guide: exporters choose their own, and the converter merges equal constants, drops
all-ones norms and invents zero biases.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.graph import Graph, inputs_of
from mlx_speech.layers.step import input_shapes

_PASSIVE = ("cast", "reshape", "squeeze", "expand_dims", "identity")
_PROBE = 2.0**-9


class Structure:
    """`tensors` has the rotary decoder's names. `states` names each (layer, "K" or "V") cache."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.tensors: dict[str, np.ndarray] = {}
        self.states: dict[tuple[int, str], str] = {}
        self.layers = 0
        # For each variable, the products and landmarks from which it comes with no product between.
        self._origins: dict[Any, frozenset[Any]] = defaultdict(frozenset)
        self._origins |= {v: frozenset([name]) for name, v in graph.package.function.inputs.items()}
        self._cached: dict[Any, tuple[str, str]] = {}
        self._gates: set[Any] = set()
        self._embedding: Any = None
        self._read_layers(self._trace())

    def _trace(self) -> list[list[Any]]:
        """The products with a constant matrix, in order, grouped by the input that they share."""
        groups: dict[Any, list[Any]] = defaultdict(list)
        for operation in self._graph.operations:
            origins = frozenset().union(*(self._origins[v] for v in inputs_of(operation)))
            products = {origin for origin in origins if not isinstance(origin, str)}
            if self._matrix(operation) is not None:
                if "speaker_embedding" in origins and "input_ids" not in origins and not products:
                    self._take("speaker_proj", operation)
                else:
                    groups[_undisguised(operation.x)].append(operation)
                origins = frozenset([operation])
            elif operation.op_type == "gather" and "input_ids" in origins and not self._embedding:
                self._embedding = operation
            elif operation.op_type == "coreml_update_state":
                for product in products - self._cached.keys():
                    self._cached[product] = "K" if "cos" in origins else "V", operation.state.name
            elif operation.op_type in ("silu", "sigmoid"):
                self._gates |= products
            self._origins |= dict.fromkeys(operation.outputs, origins)
        return list(groups.values())

    def _read_layers(self, groups: list[list[Any]]) -> None:
        if not self._embedding or self._embedding.x not in self._graph.constants:
            raise self._missing("the token embedding")
        self.tensors["embed_tokens.weight"] = self._graph.constants[self._embedding.x]
        if not groups:
            raise self._missing("any linear layer")
        self._first = groups[0][0]
        *body, head = groups
        while body or not self.layers:
            self._read_layer(f"layers.{self.layers}", *(body + [[]] * 4)[:4])
            body, self.layers = body[4:], self.layers + 1
        self._take_norm("norm", head[0])
        # The Neural Engine limits a matrix's size, so a head may come in slices.
        matrix = np.concatenate([np.asarray(self._matrix(part)) for part in head])
        if matrix.shape != self.tensors["embed_tokens.weight"].shape:
            raise self._missing("lm_head")
        if not np.array_equal(matrix, self.tensors["embed_tokens.weight"]):
            self.tensors["lm_head.weight"] = matrix

    def _read_layer(
        self, name: str, attention: list[Any], merge: list[Any], mlp: list[Any], down: list[Any]
    ) -> None:
        def cached(kind: str | None) -> list[Any]:
            return [each for each in attention if self._cached.get(each, (None,))[0] == kind]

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
            if operation in self._cached:
                kind, state = self._cached[operation]
                self.states[self.layers, kind] = state
        self._take_norm(f"{name}.input_layernorm", attention[0])
        self._take_norm(f"{name}.post_attention_layernorm", mlp[0])

    def _matrix(self, operation: Any) -> np.ndarray | None:
        """(out, in), if the operation multiplies by a constant matrix."""
        constants = self._graph.constants
        if operation.op_type == "linear":
            return constants.get(operation.weight)
        if operation.op_type == "matmul" and np.ndim(constants.get(operation.y, 0)) == 2:
            matrix: np.ndarray = constants[operation.y]
            return matrix if operation.transpose_y.val else matrix.T
        return None

    def _take(self, name: str, operation: Any) -> None:
        self.tensors[f"{name}.weight"] = matrix = np.asarray(self._matrix(operation))
        zeros = np.zeros(len(matrix), matrix.dtype)
        self.tensors[f"{name}.bias"] = self._graph.constants.get(
            operation.inputs.get("bias"), zeros
        )

    def _take_norm(self, name: str, consumer: Any) -> None:
        matrix, scaling = np.asarray(self._matrix(consumer)), _undisguised(consumer.x).op
        if scaling is None or scaling.op_type not in ("mul", "real_div"):
            raise self._missing(f"{name}, as an RMS norm")
        constants = [
            self._graph.constants[v] for v in inputs_of(scaling) if v in self._graph.constants
        ]
        weight = np.ravel(constants[0] if constants else 1).astype(matrix.dtype)
        self.tensors[f"{name}.weight"] = np.broadcast_to(weight, matrix.shape[1])

    def norm_epsilon(self) -> float:
        """Measured, since exporters write it in many ways: norm a tiny constant vector."""
        signature = self._graph.package.signature
        shapes = input_shapes(signature.context, signature.head_dim, signature.speaker_dim)
        zeros = {
            n: np.zeros(s, np.int32 if n == "input_ids" else np.float32) for n, s in shapes.items()
        }
        exact = self._graph.in_float32()
        for operation, values in exact.walk(zeros, exact.make_state()):
            if operation is self._embedding:
                values[operation.outputs[0]] = np.full_like(values[operation.outputs[0]], _PROBE)
            elif operation is self._first:
                break
        weight = self.tensors["layers.0.input_layernorm.weight"].astype(np.float64)
        gain = np.ravel(values[self._first.x]) @ weight / (weight @ weight)
        return max(0.0, float(_PROBE**2 * (1 / gain**2 - 1)))

    def _missing(self, what: str) -> ModelError:
        return ModelError(
            f"Cannot find {what} in {self._graph.package.path}. Only Llama-style decoders with "
            "separate linear projections can be lifted; load the checkpoint instead."
        )


def _undisguised(variable: Any) -> Any:
    while variable.op is not None and variable.op.op_type in _PASSIVE:
        variable = variable.op.x
    return variable
