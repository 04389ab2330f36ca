"""A model's files, and which family they belong to."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mlx_speech.assets.bundle import Bundle, find_bundle
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.layers.decoder import RotaryDecoder

ROTARY_TYPES = ("llama", "qwen2")
SPEAKER_FILES = ("speaker_proj.safetensors", "speaker_proj.pt")
SPEAKING_DECODER = "speaking_decoder"
"""The family of a rotary decoder with a speaker projection and a tokenizer."""
BARE_EMBEDDER = "campplus"
"""The family of a speaker model that has no configuration, as CAM++ is published."""


@dataclass(frozen=True)
class Parts:
    """What the caller put in place of a model's own parts."""

    codec: StrPath | None = None
    vocoder: StrPath | None = None
    rope_theta: float | None = None

    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None]


class Lifted(NamedTuple):
    """A decoder that was read out of a Core ML package, and that package's cache length."""

    decoder: RotaryDecoder
    context: int


@dataclass(frozen=True)
class Source:
    checkpoint: Checkpoint
    family: str
    """The key in the registry: as a rule, the configuration's `model_type`."""
    parts: Parts = Parts()
    bundle: Bundle | None = None
    lifted: Lifted | None = None

    @classmethod
    def open(
        cls, model: StrPath, checkpoint: StrPath | None = None, parts: Parts | None = None
    ) -> "Source":
        """`checkpoint` has the networks that go with an asset bundle's tables."""
        files = Checkpoint(model, BARE_EMBEDDER if _names_bare_embedder(model) else None)
        if not (folder := find_bundle(files.folder)):
            if checkpoint is not None:
                raise OptionError(f"checkpoint goes with an asset bundle, and {model} is not one.")
            return cls(files, _family(files), parts or Parts())
        bundle, has_networks = Bundle(folder), (folder / "model.safetensors").exists()
        files = Checkpoint(checkpoint or (folder if has_networks else "audio8"))
        if (family := _family(files)) != "arkasr":
            raise ModelError(f"{files.name} does not go with a bundle. Use Audio8's.")
        return cls(files, family, parts or Parts(), bundle)

    @classmethod
    def open_embedder(cls, model: StrPath) -> "Source":
        files = Checkpoint(model, BARE_EMBEDDER)
        return cls(files, _family(files))

    def fingerprint(self) -> str:
        """Changes when any file that loading has read does."""
        files = [*self.checkpoint.used.values()]
        files += self.bundle.folder.glob("*.*") if self.bundle else ()
        stats = ((file.resolve(), file.stat()) for file in sorted(files))
        return ascii([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats])


def _names_bare_embedder(model: StrPath) -> bool:
    return BARE_EMBEDDER in Path(model).name


def _family(checkpoint: Checkpoint) -> str:
    config = checkpoint.config
    # The MLX layouts of Whisper and Parakeet name no model type.
    if "n_audio_ctx" in config:
        return "whisper"
    if "joint" in config and "preprocessor" in config:
        return "parakeet_tdt"
    kind = str(config.get("model_type", "unnamed"))
    return SPEAKING_DECODER if kind in ROTARY_TYPES and _speaks(checkpoint) else kind


def _speaks(checkpoint: Checkpoint) -> bool:
    if checkpoint.converted:
        return bool(checkpoint.config["mlx_speech"].get("speaks"))
    return bool(checkpoint.find(*SPEAKER_FILES) and checkpoint.find("tokenizer.json"))
