"""Which family a model's files belong to, and the class that runs it."""

import importlib
from typing import Any

from mlx_speech._files import StrPath
from mlx_speech.assets.bundle import Bundle, find_bundle
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.errors import ModelError, OptionError
from mlx_speech.models.rotary import SPEAKER_FILES
from mlx_speech.runtime.device import Precision

# By `model_type`. A family's module is imported only when one of its models loads.
_RECOGNIZERS = {
    "whisper": "whisper.recognizer.WhisperRecognizer",
    "parakeet_tdt": "parakeet.recognizer.ParakeetRecognizer",
    "arkasr": "audio8.recognizer.Audio8Recognizer",
}
ROTARY = ("llama", "qwen2")


class Source:
    """A model's files: a checkpoint and, for Audio8, perhaps an asset bundle."""

    def __init__(self, model: StrPath, checkpoint: StrPath | None = None) -> None:
        self.checkpoint = Checkpoint(model)
        folder = find_bundle(self.checkpoint.folder)
        self.bundle = Bundle(folder) if folder else None
        if checkpoint is not None and not folder:
            raise OptionError(f"checkpoint goes with an asset bundle, and {model} is not one.")
        if folder:
            has_networks = (folder / "model.safetensors").exists()
            self.checkpoint = Checkpoint(checkpoint or (folder if has_networks else "audio8"))
        self.family = _family(self.checkpoint)
        if folder and self.family != "arkasr":
            raise ModelError(f"{self.checkpoint.name} does not go with a bundle. Use Audio8's.")

    @property
    def speaks(self) -> bool:
        if self.family not in ROTARY:
            return False
        if self.checkpoint.converted:
            return bool(self.checkpoint.config["mlx_speech"].get("speaks"))
        if self.checkpoint.find(*SPEAKER_FILES):
            return True
        raise ModelError(
            f"{self.checkpoint.name} has no speaker_proj.pt, so it is a text model. Use it as lm "
            "or with load_decoder; if it is Plapre, finish its download."
        )

    def recognizer(self, precision: Precision, *, as_stored: bool = False) -> Any:
        """`as_stored` keeps the files' dtype unless `precision` names one."""
        if self.family not in _RECOGNIZERS:
            raise ModelError(
                f"{self.checkpoint.name} is no recogniser. Use Whisper, Parakeet or Audio8."
            )
        module, name = f"mlx_speech.models.{_RECOGNIZERS[self.family]}".rsplit(".", 1)
        build = getattr(importlib.import_module(module), name)
        precision = precision if as_stored else precision.or_default(build.GPU_DTYPE)
        return build(self.checkpoint, precision, *filter(None, [self.bundle]))

    def fingerprint(self) -> str:
        """Changes when any file that loading has read does."""
        files = [*self.checkpoint.used.values()]
        files += self.bundle.folder.glob("*.*") if self.bundle else ()
        stats = ((file.resolve(), file.stat()) for file in sorted(files))
        return ascii([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats])


def _family(checkpoint: Checkpoint) -> str:
    config = checkpoint.config
    # The MLX layouts of Whisper and Parakeet name no model type.
    if "n_audio_ctx" in config:
        return "whisper"
    if "joint" in config and "preprocessor" in config:
        return "parakeet_tdt"
    kind = str(config.get("model_type", "unnamed"))
    if kind not in (*_RECOGNIZERS, *ROTARY):
        raise ModelError(
            f"{checkpoint.name} is a model of type {kind!r}, which is not supported. "
            "Use a Whisper, Parakeet TDT, Audio8 or Plapre model."
        )
    return kind
