"""A copy of a hub model's weights, already cast or quantised, where that halves the reading."""

import contextlib
import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import constants

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, read_tensors
from mlx_speech.assets.converted import write_tensors
from mlx_speech.assets.weights import Network
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import MlxSpeechError, ModelError
from mlx_speech.core.files import atomic
from mlx_speech.core.version import VERSION

_LARGEST_SHARE = 0.55
_ROOM_TO_SPARE = 10**10


def fill(
    network: Network,
    tensors: Tensors,
    precision: Precision,
    checkpoint: Checkpoint,
    unused: Sequence[str],
) -> Network:
    """As `weights.fill`. The copy only saves time, so one that fails is passed over."""
    path = (
        None
        if checkpoint.folder or checkpoint.adapter or precision.as_stored
        else _path(checkpoint, precision)
    )
    if path and path.exists():
        with contextlib.suppress(ModelError):
            tensors = read_tensors(path)
    stored = _size(tensors)
    own = weights.parameters(weights.fill(network, tensors, precision, checkpoint.name, unused))
    if path and _size(own) <= _LARGEST_SHARE * stored:
        with contextlib.suppress(OSError, MlxSpeechError):
            shutil.rmtree(path.parent, ignore_errors=True)  # Of an earlier revision or release.
            path.parent.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(path.parent).free > _size(own) + _ROOM_TO_SPARE:
                with atomic(path) as scratch:
                    write_tensors(scratch, own)
    return network


def _path(checkpoint: Checkpoint, precision: Precision) -> Path:
    files = sorted((str(file), file.stat().st_mtime_ns) for file in checkpoint.used.values())
    digest = hashlib.sha256(ascii((files, VERSION)).encode()).hexdigest()[:16]
    kind = f"{precision.dtype}-{precision.bits or 'whole'}".removeprefix("mlx.core.")
    folder = Path(constants.HF_ASSETS_CACHE, "mlx-speech/weights", checkpoint.name, kind)
    return folder / f"{digest}.safetensors"


def _size(tensors: Tensors) -> int:
    return sum(each.nbytes for each in tensors.values())
