"""A model's files, in a folder or on the Hugging Face hub. Hub files are fetched when asked for."""

import contextlib
import copy
import functools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mlx.core as mx
import safetensors

from mlx_speech.assets import adapter, hub
from mlx_speech.assets.torch_file import read_torch_file
from mlx_speech.core.aliases import ALIASES, mlx_copies
from mlx_speech.core.errors import MlxSpeechError, ModelError, OptionError
from mlx_speech.core.files import StrPath, expanded

Tensors = dict[str, mx.array]

FORMAT_VERSION = 1
_WEIGHT_FILES = (
    *("model.safetensors", "model.safetensors.index.json", "weights.safetensors", "weights.npz"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)


class Checkpoint:
    def __init__(self, source: StrPath, assumed_type: str | None = None) -> None:
        """With `assumed_type` the model needs no configuration, and may be one file of weights."""
        self.adapter: Checkpoint | None = None
        self.adapted = False
        """Whether `tensors` has merged it."""
        self.name, self._assumed_type = os.fspath(source), assumed_type
        self.file: Path | None = None
        self.folder: Path | None = expanded(self.name)
        self.used: dict[str, Path] = {}
        """The files found so far, which are those that a converted copy needs."""
        if isinstance(source, str) and _hides_an_alias(source):
            self.folder = Path()
        elif self.name and self.folder.is_dir():
            return
        if ggml := re.fullmatch(r"ggml-([a-z]+)((?:\.en|-v\d|-turbo)*).*\.bin", self.folder.name):
            whole = ggml[1] + ggml[2]
            own = whole if whole in ALIASES else f"openai/whisper-{whole}"
            raise ModelError(f"{self.name} is in whisper.cpp's own format. Use --model {own}.")
        if self.folder.is_file():
            if assumed_type:
                self.file = self.used[self.folder.name] = self.folder
                return
            raise ModelError(f"{self.name} is a file. Give the folder that holds the model.")
        repo = ALIASES.get(self.name, self.name)
        if not (isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", repo)):
            raise ModelError(
                f"No model {self.name!r}. Give a folder, a hub id such as openai/whisper-base, "
                "or an alias such as auto, parakeet, turbo, base, qwen3-asr, voxtral or kokoro."
            )
        self.name, self.folder = repo, None
        self._repo = _nearest_copy(repo) if repo != source else hub.Repository(repo)

    def find(self, *names: str) -> Path | None:
        """The first of these files that the model has."""
        return self._locate(names, required=False)

    def require(self, *names: str) -> Path:
        if path := self._locate(names, required=True):
            return path
        raise ModelError(
            f"{self.name} has no {names[0]}. Check that it is the right model and that its "
            "download finished."
        )

    def _locate(self, names: tuple[str, ...], *, required: bool) -> Path | None:
        if self.folder:
            path = next((self.folder / n for n in names if (self.folder / n).is_file()), None)
        else:
            path = self._repo.fetch(names, required=required)
        if path:
            self.used[path.name] = path
        return path

    def has_locally(self, name: str) -> bool:
        return (self.folder / name).exists() if self.folder else bool(self._repo.cached(name))

    def settings(self, name: str) -> dict[str, Any]:
        """An optional JSON file's object; empty if the file is absent."""
        path = self.find(name)
        return read_json(path) if path else {}

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        if self._assumed_type:
            return {"model_type": self._assumed_type} | self.settings("config.json")
        return read_json(self.require("config.json"))

    @functools.cached_property
    def converted(self) -> bool:
        """Whether `convert` wrote this model, so that its tensors need no adapting."""
        with reading(f"the configuration of {self.name}"):
            version = self.config.get("mlx_speech", {}).get("format_version")
        if version not in (None, FORMAT_VERSION):
            raise ModelError(
                f"{self.name} has format version {version}, and this release reads version "
                f"{FORMAT_VERSION}. Upgrade mlx-speech-runtime."
            )
        return version is not None

    def tensors(self) -> Tensors:
        """Every tensor, still lazy: each is read from disk when it is first evaluated."""
        tensors = self._own_tensors()
        if not (lora := self.adapter):
            return tensors
        config, changes = read_json(lora.require(adapter.CONFIG)), lora.require(*adapter.WEIGHTS)
        self.used, self.adapted = lora.used | self.used, True
        with reading(f"the adapter {lora.name}"):
            return adapter.merged(tensors, read_tensors(changes), config, lora.name)

    def _own_tensors(self) -> Tensors:
        path = self.require(*_WEIGHT_FILES)
        if path.suffix != ".json":
            return read_tensors(path)
        with reading(path):
            shards = sorted({Path(name).name for name in read_json(path)["weight_map"].values()})
        return {k: v for shard in shards for k, v in read_tensors(self.require(shard)).items()}


def with_adapter(files: Checkpoint, path: StrPath | None) -> Checkpoint:
    """The model with this adapter, or with the one that its own files hold."""
    is_new = not files.file and not files.has_locally("config.json")  # Only then is the hub asked.
    is_bare = is_new and not files.find("config.json")
    if files.find(adapter.CONFIG) if is_new else files.has_locally(adapter.CONFIG):
        if path is not None and files.name != Checkpoint(path).name:
            raise OptionError(
                f"{files.name} has an adapter of its own. Give its base, or no other."
            )
        lora = copy.copy(files)
        if is_bare or not files.find(*_WEIGHT_FILES):
            base = read_json(files.require(adapter.CONFIG)).get("base_model_name_or_path")
            if not (base and isinstance(base, str)):
                raise ModelError(
                    f"{files.name} names no base. Give that, and this as adapter_path."
                )
            files = Checkpoint(base)
    elif path is None:
        return files
    else:
        # By its full name an alias is never another runtime's copy, whose tensors have other names.
        lora, files = Checkpoint(path), files if files.folder else Checkpoint(files.name)
    # What is known of the base under its name does not hold for this model.
    files.adapter, files.name = lora, lora.name
    return files


def _hides_an_alias(name: str) -> bool:
    """A file or a folder of outputs may have a model's name. Only another model wins over it."""
    if name not in (*ALIASES, *ALIASES.values()):
        return False
    kinds = ("config.*", "*.safetensors", "*.bin", "*.pt", "*.onnx", "onnx", "*.ml*", "dist")
    return not any(next(Path(name).glob(kind), None) for kind in kinds)


def _nearest_copy(repo: str) -> hub.Repository:
    """An alias means the model, so another MLX runtime's download of it serves as well."""
    for name in (repo, *mlx_copies(repo)):
        held = hub.Repository(name)
        if held.cached("config.json") and any(map(held.cached, _WEIGHT_FILES)):
            return held
    return hub.Repository(repo)


@contextlib.contextmanager
def reading(what: StrPath) -> Iterator[None]:
    """Report whatever a damaged or foreign file makes a parser raise as a `ModelError`."""
    try:
        yield
    except MlxSpeechError:
        raise
    except Exception as error:  # safetensors and tokenizers raise plain Exception.
        cause = f"no entry {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise ModelError(
            f"Cannot read {what} ({cause[:200]}). It is incomplete, damaged or of another "
            "model: delete it and download it again."
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads(path.read_bytes()).items())


def read_tensors(path: Path) -> Tensors:
    with reading(path):
        if path.suffix in (".pt", ".pth", ".bin"):
            return read_torch_file(path)
        if path.suffix == ".safetensors":
            # MLX reads lazily, so it would meet a truncated file only in mid-inference.
            with safetensors.safe_open(path, "numpy"):
                pass
        tensors = mx.load(str(path))
        assert isinstance(tensors, dict)
        return tensors
