"""What a family loads a model from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.core.files import StrPath
from mlx_speech.layers.decoder import RotaryDecoder


@dataclass(frozen=True)
class Overrides:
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


class AppTables(Protocol):
    """An asset bundle, as its own family has read it."""

    folder: Path


@dataclass(frozen=True)
class Source:
    checkpoint: Checkpoint
    overrides: Overrides = Overrides()
    bundle: AppTables | None = None
    lifted: Lifted | None = None

    @property
    def config(self) -> dict[str, Any]:
        """A Core ML release has none."""
        return {} if self.lifted else self.checkpoint.config

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type", "unnamed"))

    def fingerprint(self) -> str:
        """Changes when any file that loading has read does."""
        files = [*self.checkpoint.used.values()]
        files += self.bundle.folder.glob("*.*") if self.bundle else ()
        stats = ((file.resolve(), file.stat()) for file in sorted(files))
        return ascii([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats])
