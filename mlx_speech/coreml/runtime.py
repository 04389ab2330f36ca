"""What runs a model: Apple's runtime, which exists on macOS only, or MIL reference evaluation."""

import shutil
import sys
import tempfile
import warnings
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.coreml.mil.graph import Graph, lacking
from mlx_speech.coreml.mil.program import Function
from mlx_speech.coreml.package import Package, coremltools

_COMPUTE_UNITS = ("all", "cpu_only", "cpu_and_gpu", "cpu_and_ne")
_DEFAULT_COMPUTE_UNITS = "cpu_and_gpu"  # Stateful models often fail to plan on the Neural Engine.


class Runtime:
    """The caller's choice, checked."""

    def __init__(self, runtime: str | None, compute_units: str | None) -> None:
        on_mac = sys.platform == "darwin"
        if runtime not in (None, "coreml", "reference"):
            raise OptionError(f"Unknown runtime {runtime!r}. Choose coreml or reference.")
        if compute_units not in (None, *_COMPUTE_UNITS):
            raise OptionError(f"Unknown compute units. Choose from {', '.join(_COMPUTE_UNITS)}.")
        if (runtime == "coreml" or compute_units) and (runtime == "reference" or not on_mac):
            raise OptionError(
                "Apple's runtime and its compute units need macOS. Leave the option out."
            )
        self.is_apples = on_mac and runtime != "reference"
        self._units = compute_units or _DEFAULT_COMPUTE_UNITS

    def __str__(self) -> str:
        return f"Core ML runtime ({self._units})" if self.is_apples else "MIL reference evaluation"

    def graph(
        self, package: Package, function: Function, *, repeated: bool
    ) -> tuple[Graph | None, list[str]]:
        """Apple's runtime hides operations, so the reference looks inside, if it can."""
        if self.is_apples and (missing := lacking(function)):
            return None, [f"Its inside went unchecked: the reference lacks {', '.join(missing)}."]
        return Graph(function, str(package.path), repeated=repeated), []

    def side(self, package: Package, function: Function) -> "Graph | AppleRuntime":
        """For a few trial calls: the reference, unless it lacks an operation."""
        return self.graph(package, function, repeated=True)[0] or self.apples(package, function)

    def apples(self, package: Package, function: Function) -> "AppleRuntime":
        return AppleRuntime(package, function, self._units)


class AppleRuntime:
    """Has `make_state` and `predict`, as the reference evaluation does."""

    def __init__(self, package: Package, function: Function, compute_units: str) -> None:
        ct = coremltools()
        self._path = package.path
        # Core ML borrows its inputs, and crashes Python if its own thread frees them.
        self._fed: deque[object] = deque(maxlen=8)
        how = {"compute_units": ct.ComputeUnit[compute_units.upper()]}
        how |= {"function_name": function.name} if package.functions()[1:] else {}
        try:
            if package.compiled:
                self._model = ct.models.CompiledMLModel(str(package.path), **how)
                return
            # Opening a package rewrites its manifest, so the runtime gets a copy.
            self._scratch = tempfile.TemporaryDirectory()
            copy = Path(self._scratch.name) / package.path.name
            shutil.copytree(package.path, copy, copy_function=shutil.copyfile)
            with warnings.catch_warnings(action="ignore"):
                self._model = ct.models.MLModel(str(copy), **how)
            # `MLModel` only warns when compiling fails, and keeps the cause here.
            if self._model._framework_error:
                raise self._model._framework_error
        except Exception as error:  # coremltools raises plain Exception.
            raise self._failure(error) from error

    def make_state(self) -> Any:
        try:
            return self._model.make_state()
        except Exception as error:
            raise self._failure(error) from error

    def predict(self, data: Mapping[str, np.ndarray], state: Any = None) -> dict[str, np.ndarray]:
        # The runtime takes int32 and float32, and would convert float16 in the caller's own dict.
        inputs = {
            name: value.astype(np.int32 if value.dtype.kind == "i" else np.float32)
            for name, value in data.items()
        }
        self._fed.append(list(inputs.values()))
        try:
            return dict(self._model.predict(inputs, state=state))
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> ModelError:
        return ModelError(
            f"Core ML cannot run {self._path} ({' '.join(str(error).split())[:300]}). State needs "
            "macOS 15; otherwise try other compute units, or the reference runtime."
        )
