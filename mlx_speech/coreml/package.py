"""A Core ML model on disk, as a package or compiled. Read-only."""

import functools
import json
import logging
import warnings
from pathlib import Path
from typing import Any

from mlx_speech.assets.checkpoint import read_json, reading
from mlx_speech.core import interrupts
from mlx_speech.core.environment import how_to_install
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.coreml.mil import proto, text
from mlx_speech.coreml.mil.program import Function

SUFFIXES = (".mlpackage", ".mlmodelc")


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


def models_in(folder: Path) -> list[Path]:
    """Shortest name first, and a package before its compiled form."""
    found = (p for suffix in SUFFIXES for p in folder.glob(f"[!.]*{suffix}"))
    return sorted(found, key=lambda each: (len(each.stem), each.stem, each.suffix != SUFFIXES[0]))


class Package:
    """Opening a package as an `MLModel` would rewrite its manifest, so its files are read here."""

    def __init__(self, path: Path) -> None:
        self.path, self.compiled = path, path.suffix == ".mlmodelc"
        if not path.is_dir() or path.suffix not in SUFFIXES:
            raise ModelError(
                f"There is no Core ML model at {path}. Give an .mlpackage or .mlmodelc folder."
            )
        self.metadata: dict[str, str] = {}
        self.default: str | None = None
        """The function that Core ML runs unless it is given a name."""
        with reading(path):
            self._functions = self._read_compiled() if self.compiled else self._read_package()
        if not self._functions:
            raise ModelError(
                f"{path} is a pipeline or an older neural network, not one ML program. "
                'Convert it again with convert_to="mlprogram".'
            )

    def functions(self, name: str | None = None) -> list[Function]:
        """The named one, or all of them with the default first."""
        if name is None:
            return sorted(self._functions.values(), key=lambda each: each.name != self.default)
        if name not in self._functions:
            names = ", ".join(self._functions)
            raise OptionError(f"{self.path} has no function {name!r}. Choose from {names}.")
        return [self._functions[name]]

    def _read_package(self) -> dict[str, Function]:
        manifest = read_json(self.path / "Manifest.json")
        entry = manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]
        file = self.path / "Data" / str(entry["path"])
        spec = coremltools().utils.load_spec(str(file))
        self.metadata = dict(spec.description.metadata.userDefined)
        self.default = spec.description.defaultFunctionName
        return proto.read_functions(spec, file.parent)

    def _read_compiled(self) -> dict[str, Function]:
        program, described = self.path / "model.mil", self.path / "metadata.json"
        if not program.exists():
            if any(self.path.glob("model.espresso.*")) or (self.path / "model0").is_dir():
                return {}
            raise ModelError(f"{self.path} has no model.mil. Copy or download the model again.")
        if described.exists():
            with reading(described):
                (description,) = json.loads(described.read_bytes())
                self.metadata = dict(description.get("userDefinedMetadata", {}))
                self.default = description.get("defaultFunctionName")
        with reading(program):
            return text.read_functions(program)
