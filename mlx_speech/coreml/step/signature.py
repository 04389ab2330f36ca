"""Finding the stateful seven-input step among a model's functions."""

from dataclasses import dataclass

from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.mil.program import Function
from mlx_speech.coreml.package import Package
from mlx_speech.layers.step import DEFAULT_CONTEXT, DEFAULT_SPEAKER_DIM, EMBEDDING, input_shapes


@dataclass(frozen=True)
class Signature:
    function: Function

    @classmethod
    def find(cls, package: Package, function: str | None = None) -> "Signature":
        candidates = list(map(cls, package.functions(function)))
        nearest = min(candidates, key=lambda each: len(each._differences()))
        if differences := nearest._differences():
            raise ModelError(
                f"{package.path} is not a seven-input decoder step: it has "
                f"{'; '.join(differences)}. Load its checkpoint instead."
            )
        return nearest

    @property
    def context(self) -> int:
        return self._last("causal_mask", DEFAULT_CONTEXT)

    @property
    def head_dim(self) -> int:
        return self._last("cos", 64)

    @property
    def speaker_dim(self) -> int:
        return self._last("speaker_embedding", DEFAULT_SPEAKER_DIM)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        width = self._last(EMBEDDING, 0)
        return input_shapes(self.context, self.head_dim, self.speaker_dim, width)

    def _last(self, name: str, default: int) -> int:
        given = self.function.inputs.get(name)
        return (given.shape[-1] if given and given.shape else None) or default

    def _differences(self) -> list[str]:
        inputs, outputs = self.function.inputs, [each.name for each in self.function.outputs]
        wanted = self.shapes
        found = [f"no input {name}" for name in wanted if name not in inputs]
        for name, given in inputs.items():
            if name not in wanted:
                found.append(f"an extra input {name}")
            elif not given.admits(wanted[name]):
                found.append(f"{name} of shape {given.shape} instead of {wanted[name]}")
        if "logits" not in outputs:
            found.append(f"no output logits (only {', '.join(outputs)})")
        return found if self.function.states else [*found, "no state"]
