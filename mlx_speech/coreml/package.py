"""A Core ML model on disk: its signature, its program and the rope tables beside it. Read-only."""

import functools
import logging
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlx_speech.assets.checkpoint import read_json, reading
from mlx_speech.core import interrupts
from mlx_speech.core.environment import how_to_install
from mlx_speech.core.errors import ModelError
from mlx_speech.core.files import StrPath, expanded
from mlx_speech.layers.step import DEFAULT_CONTEXT, DEFAULT_SPEAKER_DIM, input_shapes

Shapes = dict[str, tuple[int, ...]]
ROPE_TABLES = ("rope_cos.npy", "rope_sin.npy")
_SUFFIXES = (".mlpackage", ".mlmodelc")
_MIL_ARGUMENT = re.compile(r"(state<)?tensor<\w+, \[([\d, ]*)\]>>? (\w+)")


@functools.cache
def coremltools() -> Any:
    # Off a Mac, importing it warns about every native library that it lacks.
    logging.getLogger("coremltools").setLevel(logging.ERROR)
    try:
        with interrupts.deferred(), warnings.catch_warnings(action="ignore"):
            import coremltools
    except ImportError as error:
        raise ModelError(
            f"Core ML packages need coremltools. {how_to_install('coreml')}"
        ) from error
    return coremltools


def find_package(model: StrPath) -> Path | None:
    """The path if it names a Core ML model, or the decoder in a Core ML release folder."""
    path = expanded(model)
    if path.suffix in _SUFFIXES:
        return path
    if not path.is_dir() or any(path.glob("*.safetensors*")):
        return None
    packages = sorted(path.glob("*.mlpackage"), key=lambda each: len(each.name))
    # The shortest name is the float16 variant.
    return next((p for p in packages if not re.search("kanade|vocoder", p.name, re.I)), None)


def table_paths(package: Path, *, own: bool) -> list[Path]:
    """Rope tables lie beside a package. They carry its name where others share the folder."""
    return [package.with_name(f"{package.stem}.{n}" if own else n) for n in ROPE_TABLES]


@dataclass(frozen=True)
class Signature:
    inputs: Shapes
    states: Shapes
    outputs: Shapes

    def _last(self, name: str, default: int) -> int:
        return (self.inputs.get(name) or (default,))[-1]

    @property
    def context(self) -> int:
        return self._last("causal_mask", DEFAULT_CONTEXT)

    @property
    def head_dim(self) -> int:
        return self._last("cos", 64)

    @property
    def speaker_dim(self) -> int:
        return self._last("speaker_embedding", DEFAULT_SPEAKER_DIM)

    def differences(self) -> list[str]:
        """How this differs from a stateful seven-input step."""
        wanted = input_shapes(self.context, self.head_dim, self.speaker_dim)
        found = [f"no input {name}" for name in wanted if name not in self.inputs]
        for name, shape in self.inputs.items():
            if name not in wanted:
                found.append(f"an extra input {name}")
            elif shape != wanted[name]:
                found.append(f"{name} of shape {shape} instead of {wanted[name]}")
        if "logits" not in self.outputs:
            found.append(f"no output logits (only {', '.join(self.outputs)})")
        return found if self.states else [*found, "no state"]


class Package:
    """Opening a package as an `MLModel` would rewrite its manifest, so its files are read here."""

    def __init__(self, path: Path) -> None:
        self.path, self.compiled = path, path.suffix == ".mlmodelc"
        if not path.is_dir() or path.suffix not in _SUFFIXES:
            raise ModelError(f"There is no Core ML model at {path}. Give an .mlpackage folder.")
        coremltools()
        with reading(path):
            self.signature = self._compiled_signature() if self.compiled else self._signature()
        if differences := self.signature.differences():
            raise ModelError(
                f"{path} is not a seven-input decoder step: it has {'; '.join(differences)}. "
                "Export it with `mlx-speech export`."
            )

    @functools.cached_property
    def _model_file(self) -> Path:
        manifest = read_json(self.path / "Manifest.json")
        entry = manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]
        return self.path / "Data" / str(entry["path"])

    @functools.cached_property
    def _spec(self) -> Any:
        return coremltools().utils.load_spec(str(self._model_file))

    @property
    def _function_name(self) -> str:
        return self._spec.description.defaultFunctionName or "main"

    def _signature(self) -> Signature:
        description = self._spec.description
        named = (each for each in description.functions if each.name == self._function_name)
        description = next(named, description)
        return Signature(
            {each.name: tuple(each.type.multiArrayType.shape) for each in description.input},
            {each.name: tuple(each.type.stateType.arrayType.shape) for each in description.state},
            {each.name: tuple(each.type.multiArrayType.shape) for each in description.output},
        )

    def _compiled_signature(self) -> Signature:
        text = (self.path / "model.mil").read_text(encoding="utf-8")
        header = text[text.index("func ") :].partition("{")[0]
        signature = Signature({}, {}, {})
        for is_state, sizes, name in _MIL_ARGUMENT.findall(header):
            shape = tuple(map(int, re.findall(r"\d+", sizes)))
            (signature.states if is_state else signature.inputs)[name] = shape
        for name in re.findall(r"\} -> \((.*?)\);", text)[0].split(", "):
            sizes = re.findall(rf"\[([\d, ]*)\]> {re.escape(name)} =", text)[0]
            signature.outputs[name] = tuple(map(int, re.findall(r"\d+", sizes)))
        return signature

    @property
    def metadata(self) -> dict[str, str]:
        return {} if self.compiled else dict(self._spec.description.metadata.userDefined)

    @functools.cached_property
    def function(self) -> Any:
        """The step as a MIL function."""
        if self.compiled:
            raise ModelError(
                f"{self.path} is compiled, so only Apple's runtime can run it. Give the .mlpackage."
            )
        from coremltools.converters.mil.frontend.milproto.load import load

        weights = str(self._model_file.with_name("weights"))
        with reading(self.path):
            program = load(self._spec, self._spec.specificationVersion, weights)
            return program.functions[self._function_name]

    def rope_tables(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Float32 (positions, head_dim) cos and sin, if they lie beside the package."""
        for own in (True, False):
            paths = table_paths(self.path, own=own)
            if all(path.exists() for path in paths):
                cos, sin = map(self._table, paths)
                return cos, sin
        return None

    def _table(self, path: Path) -> np.ndarray:
        with reading(path):
            table = np.load(path, allow_pickle=False).reshape(-1, self.signature.head_dim)
        if len(table) < self.signature.context:
            raise ModelError(
                f"{path} has {len(table)} rows, and {self.path.name} has a context of "
                f"{self.signature.context}. Keep each package with its own rope tables."
            )
        return np.asarray(table, np.float32)
