"""Apple's Core ML runtime, which exists on macOS only."""

import shutil
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.package import Package, coremltools

COMPUTE_UNITS = ("all", "cpu_only", "cpu_and_gpu", "cpu_and_ne")
DEFAULT_COMPUTE_UNITS = "cpu_and_gpu"  # Stateful models often fail to plan on the Neural Engine.


class AppleRuntime:
    """Has `make_state` and `predict`, as the reference evaluation does."""

    def __init__(self, package: Package, compute_units: str) -> None:
        ct = coremltools()
        self._path = package.path
        # Core ML borrows its inputs, and crashes Python if its own thread frees them.
        self._fed: list[np.ndarray] = []
        units = ct.ComputeUnit[compute_units.upper()]
        try:
            if package.compiled:
                self._model = ct.models.CompiledMLModel(str(package.path), compute_units=units)
                return
            # Opening a package rewrites its manifest, so the runtime gets a copy.
            self._scratch = tempfile.TemporaryDirectory()
            copy = Path(self._scratch.name) / package.path.name
            shutil.copytree(package.path, copy, copy_function=shutil.copyfile)
            with warnings.catch_warnings(action="ignore"):
                self._model = ct.models.MLModel(str(copy), compute_units=units)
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

    def predict(self, data: Mapping[str, np.ndarray], state: Any) -> dict[str, np.ndarray]:
        # The runtime takes int32 and float32, and would convert float16 in the caller's own dict.
        inputs = {
            name: value.astype(np.int32 if value.dtype.kind == "i" else np.float32)
            for name, value in data.items()
        }
        self._fed += inputs.values()
        try:
            return dict(self._model.predict(inputs, state=state))
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> ModelError:
        return ModelError(
            f"Core ML cannot run {self._path} ({' '.join(str(error).split())[:300]}). State needs "
            "macOS 15; otherwise try other compute units, or the reference runtime."
        )
