"""A voice is a vector: by name from `speakers.json`, from a file, or given outright."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.assets.checkpoint import read_tensors
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import read_text
from mlx_speech.core.speaking import Voice

PUBLISHED = ("tor", "ida", "liv", "ask", "kaj")
DEFAULTS: dict[str, Any] = {
    **{"temperature": 0.8, "top_k": 50, "top_p": 0.95},
    **{"noise_scale": 1.0, "max_tokens": None},
}
OPTIONS = frozenset(DEFAULTS)
"""Those that Plapre honours, and Kokoro does not."""
_FILE_SUFFIXES = (".json", ".npy", ".txt", ".csv", ".pt", ".safetensors")


def is_name(voice: Voice | None) -> bool:
    return voice is None or (isinstance(voice, str) and not voice.lower().endswith(_FILE_SUFFIXES))


def named_voice(name: str | None, known: Mapping[str, Any]) -> Any:
    """The first voice is the default."""
    for candidate, values in known.items():
        if name is None or candidate.casefold() == name.strip().casefold():
            return values
    raise OptionError(
        f"Unknown voice {name!r}. Choose from {', '.join(known)}, or give a .json or .npy file."
    )


def voice_vector(voice: Any, size: int) -> mx.array:
    """(size,) float32, from a file's path or from numbers."""
    from_file = isinstance(voice, str | os.PathLike)
    label = os.fspath(voice) if from_file else "The voice"
    try:
        values = np.asarray(_read(Path(label)) if from_file else voice, np.float32).ravel()
    except (TypeError, ValueError, EOFError) as error:
        raise OptionError(f"{label} is not a list of numbers. Give {size} of them.") from error
    except OSError as error:
        raise OptionError(f"Cannot read {label}: {error.strerror}. Check the path.") from error
    if len(values) != size or not np.isfinite(values).all():
        raise OptionError(f"{label} has {len(values)} values. A voice is {size} finite numbers.")
    return mx.array(values)


def _read(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.load(path, allow_pickle=False)
    if suffix in (".pt", ".safetensors"):
        return [np.array(tensor.astype(mx.float32)) for tensor in read_tensors(path).values()]
    if suffix == ".json":
        values = json.loads(read_text(path))
        return list(values.values()) if isinstance(values, dict) else values
    return read_text(path).replace(",", " ").split()
