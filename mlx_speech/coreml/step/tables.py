"""The rope tables that lie beside a step, and whether they are that step's own."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlx_speech.assets.checkpoint import reading
from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.package import Package, models_in
from mlx_speech.coreml.step.signature import Signature
from mlx_speech.layers import rotary
from mlx_speech.layers.decoder import RotaryDecoder

_NAMES = ("rope_cos.npy", "rope_sin.npy")
_BASE_ROUNDING, _TABLE_ROUNDING = 0.05, 5e-3


class Tables(NamedTuple):
    """Float32 (positions, head_dim)."""

    cos: np.ndarray
    sin: np.ndarray

    @property
    def base(self) -> float:
        # At position 1 the angle of pair j is base ** (-2 j / head_dim). A ratio of two early
        # pairs is the same under rope scaling.
        head_dim = self.cos.shape[1]
        pair = max(1, head_dim // 8)
        with np.errstate(all="ignore"):
            angles = np.arctan2(rotary.half_split(self.sin), rotary.half_split(self.cos))[:2][-1]
            return float((angles[0] / angles[pair]) ** (head_dim / (2 * pair)))


def table_paths(package: Path, *, own: bool) -> list[Path]:
    """Tables carry their package's name where others share the folder."""
    return [package.with_name(f"{package.stem}.{n}" if own else n) for n in _NAMES]


def recorded_base(package: Package) -> float | None:
    with reading(f"the metadata of {package.path}"):
        return float(package.metadata["rope_theta"]) if "rope_theta" in package.metadata else None


def find_tables(package: Package, head_dim: int, context: int) -> tuple[Tables | None, list[str]]:
    """The step's tables, if it has any, and a note on those that were left alone."""
    named, plain = (table_paths(package.path, own=own) for own in (True, False))
    paths = named if all(path.exists() for path in named) else plain
    if not all(path.exists() for path in paths):
        return None, []
    with reading(f"{paths[0]} and {paths[1].name}"):
        cos, sin = np.array([np.load(path, allow_pickle=False) for path in paths], np.float32)
    # They come flat, or with leading axes of one.
    width = head_dim if cos.ndim < 2 else cos.shape[-1]
    doubt: str | None = None
    if width != head_dim or cos.size % width or cos.size < width * context:
        doubt = f"has the shape {cos.shape}, not {(context, head_dim)}"
        if paths is named:
            raise ModelError(f"{paths[0]} {doubt}. Keep each package with its own rope tables.")
    else:
        tables = Tables(cos.reshape(-1, width), sin.reshape(-1, width))
        if paths is named or not (doubt := _doubt(package, tables)):
            return tables, []
    return None, [
        f"The {plain[0].name} beside the package was not used: it {doubt}. "
        f"Name a package's own tables {named[0].name} and {named[1].name}."
    ]


def _doubt(package: Package, tables: Tables) -> str | None:
    """Why tables under the plain names, of the right size, may belong to another model."""
    if base := recorded_base(package):
        agrees = abs(tables.base / base - 1) <= _BASE_ROUNDING
        return None if agrees else f"is not for the rope base of {base:g} that the package records"
    for path in models_in(package.path.parent):
        stems = sorted((path.stem, package.path.stem), key=len)
        # A model's variants, such as X and X_int8, share their tables.
        if not stems[1].startswith(stems[0]) and _could_own(path, tables):
            return f"may belong to {path.name}"
    return None


def _could_own(path: Path, tables: Tables) -> bool:
    if table_paths(path, own=True)[0].exists():
        return False
    with contextlib.suppress(ModelError):  # It is no step.
        other = Package(path)
        base = recorded_base(other) or tables.base
        same_size = Signature.find(other).head_dim == tables.cos.shape[1]
        return same_size and abs(tables.base / base - 1) <= _BASE_ROUNDING
    return False


def table_fault(decoder: RotaryDecoder, tables: Tables) -> str | None:
    """What is wrong with the rope tables that ship with a package."""
    expected = np.stack(decoder.rope_tables(len(tables.cos)))
    found = np.stack(tables)[:, : expected.shape[1]]
    if np.abs(found - expected).max() <= _TABLE_ROUNDING:
        return None
    if np.abs(np.stack([*map(rotary.half_split, found)]) - expected).max() <= _TABLE_ROUNDING:
        return "The package's rope tables are interleaved; the model's rope is half-split."
    return (
        f"The package's rope tables have a base of about {float(f'{tables.base:.2g}'):g}; "
        f"the model's rope base is {decoder.config.rope_theta:g}."
    )
