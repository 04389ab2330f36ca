"""`convert`: any model as one self-contained folder, optionally quantised."""

from dataclasses import replace
from pathlib import Path

from mlx_speech.backend import owner
from mlx_speech.backend.device import Precision
from mlx_speech.core.aliases import Dtype
from mlx_speech.core.errors import OptionError, OutputError
from mlx_speech.core.files import StrPath, atomic, check_writable, expanded
from mlx_speech.models import registry
from mlx_speech.models.source import Overrides


@owner.owned
def convert(
    source: StrPath,
    output: StrPath | None = None,
    *,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    adapter_path: StrPath | None = None,
    codec: StrPath | None = None,
    vocoder: StrPath | None = None,
) -> Path:
    """Write a folder that loads with no network, and return its path.

    Weights keep their stored dtype unless `dtype` names one. In a checkout, `output` defaults to
    a folder under `weights/`. The other arguments are those of `load`.
    """
    precision = Precision.parse(dtype, quantize)
    if source == "auto":
        raise OptionError("auto is a choice among models. Convert parakeet or turbo instead.")
    folder = expanded(output) if output else _in_checkout(source, dtype, quantize)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OutputError(f"{folder} already exists. Remove it, or choose another folder.")
    check_writable(folder / "config.json")
    files = registry.open_model(source, checkpoint, Overrides(codec, vocoder), adapter_path)
    model = registry.any_model(files, replace(precision, as_stored=True))
    with atomic(folder) as scratch:
        scratch.mkdir()
        model.save(scratch)
    return folder


def _in_checkout(source: StrPath, dtype: Dtype | None, bits: int | None) -> Path:
    for root in (Path(), Path(__file__).parents[2]):
        if (root / "weights").is_dir() and (root / "mlx_speech").is_dir():
            parts = (Path(source).resolve().name, dtype, bits and f"{bits}bit")
            return root / "weights" / "-".join(str(part) for part in parts if part)
    raise OptionError("Outside a checkout there is no weights folder. Give an output folder (-o).")
