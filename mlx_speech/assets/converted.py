"""Writing a converted model: MLX-layout weights, and a configuration with a format version."""

import json
import shutil
from pathlib import Path
from typing import Any

import mlx.core as mx

from mlx_speech.assets.checkpoint import FORMAT_VERSION, Checkpoint, Tensors

_SIDE_FILES = (
    *("tokenizer.json", "tokenizer.model", "LICENSE"),
    *("preprocessor_config.json", "processor_config.json", "generation_config.json"),
)
_SIDE_FILES_IF_USED = (
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "tokenizer_config.json",
    "tekken.json",
)


def write_converted(folder: Path, checkpoint: Checkpoint, tensors: Tensors, **notes: Any) -> None:
    """`notes` join the format version in the configuration's `mlx_speech` object."""
    for name in (*_SIDE_FILES, *_SIDE_FILES_IF_USED):
        if name in checkpoint.used or (name in _SIDE_FILES and checkpoint.has_locally(name)):
            shutil.copyfile(checkpoint.used.get(name) or checkpoint.require(name), folder / name)
    config = checkpoint.config | {"mlx_speech": {"format_version": FORMAT_VERSION, **notes}}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    write_tensors(folder / "model.safetensors", tensors)


def write_tensors(path: Path, tensors: Tensors) -> None:
    try:
        mx.save_safetensors(str(path), tensors)
    except RuntimeError as error:  # MLX reports a full disk so.
        raise OSError(str(error)) from error
