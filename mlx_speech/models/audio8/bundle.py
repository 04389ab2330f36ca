"""The tables of an Audio8 asset bundle, as its iOS app ships them. See docs/bundle.md."""

import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from mlx_speech.assets.checkpoint import read_json, reading
from mlx_speech.core.errors import ModelError

MANIFEST = "asr_manifest.json"
_FILES = {
    "hann_window": ("hann_window.bin", "<f4"),
    "mel_filters": ("mel_filters.bin", "<f4"),
    "projector_norm_w": ("projector_norm_w.bin", "<f4"),
    "projector_norm_b": ("projector_norm_b.bin", "<f4"),
    "projector_lin_w": ("projector_lin_w.bin", "<f4"),
    "projector_lin_b": ("projector_lin_b.bin", "<f4"),
    "token_embedding": ("token_embedding_fp16.bin", "<f2"),
    "vocab_bytes": ("vocab_bytes.bin", "u1"),
    "vocab_offsets": ("vocab_offsets.bin", "<u4"),
}


@dataclass(frozen=True, kw_only=True)
class TokenIds:
    """The contents of `asr_manifest.json`. The first six fields are its `prompt_ids`."""

    user: int
    bos_audio: int
    audio: int
    eos_audio: int
    text: tuple[int, ...]
    assistant: int
    audio_token_id: int
    pad_token_id: int
    eos_token_ids: tuple[int, ...]
    extra_block_token_ids: tuple[int, ...]

    @classmethod
    def read(cls, path: Path) -> "TokenIds":
        manifest = read_json(path)
        with reading(path):
            values: dict[str, Any] = {}
            for index, field in enumerate(fields(cls)):
                value = manifest["prompt_ids" if index < 6 else "tokens"][field.name]
                listed = field.type is not int
                if any(type(token) is not int for token in (value if listed else [value])):
                    raise ValueError(f"{field.name} is not made of token ids")
                values[field.name] = tuple(value) if listed else value
            return cls(**values)

    def write(self, path: Path) -> None:
        items = list(vars(self).items())
        manifest = {"prompt_ids": dict(items[:6]), "tokens": dict(items[6:])}
        path.write_text(json.dumps(manifest, indent=2) + "\n")

    @property
    def stops(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys((*self.eos_token_ids, self.pad_token_id)))

    def all(self) -> list[int]:
        values = vars(self).values()
        return [token for v in values for token in (v if isinstance(v, tuple) else (v,))]


def find_bundle(folder: Path) -> Path | None:
    """The folder itself, or the bundle inside a copy of the iOS release."""
    names = [MANIFEST, *(name for name, _ in _FILES.values())]
    for place in (folder, folder / "dist" / "ASRModels.bundle"):
        if any((place / name).exists() for name in names):
            return place
    return None


class Bundle:
    """Memory-mapped tables whose sizes agree with each other."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ids = TokenIds.read(self._existing(MANIFEST))
        self.tables = {name: self._map(name) for name in _FILES}
        self._check_vocabulary()

    def shaped(self, name: str, *shape: int) -> np.ndarray:
        """A table in the shape that the model needs. One size may be -1."""
        try:
            return self.tables[name].reshape(shape)
        except ValueError:
            wanted = " x ".join("rows" if size < 0 else str(size) for size in shape)
            count = self.tables[name].size
            raise self.fault(name, f"has {count} values where the model needs {wanted}") from None

    def embedding(self, width: int) -> np.ndarray:
        """(rows, width) float16, with a row for every token that has text or a role."""
        table = self.shaped("token_embedding", -1, width)
        spelled = np.flatnonzero(np.diff(self.tables["vocab_offsets"]))
        if len(table) <= spelled[-1]:
            raise self.fault(
                "token_embedding", f"has {len(table)} rows, too few for the vocabulary"
            )
        if not all(0 <= token < len(table) for token in self.ids.all()):
            problem = f"has {len(table)} rows, and {MANIFEST} names an id outside them"
            raise self.fault("token_embedding", problem)
        return table

    def decode(self, tokens: Iterable[int]) -> str:
        """Bytes are joined first, since a character can span tokens. Unknown ids have no text."""
        data, offsets = self.tables["vocab_bytes"], self.tables["vocab_offsets"]
        known = (token for token in tokens if 0 <= token < len(offsets) - 1)
        joined = b"".join(data[offsets[token] : offsets[token + 1]].tobytes() for token in known)
        return joined.decode(errors="replace")

    def fault(self, name: str, problem: str) -> ModelError:
        return ModelError(
            f"{self.folder / _FILES[name][0]} {problem}. Copy the bundle again, and check that it "
            "belongs to this checkpoint."
        )

    def _existing(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise ModelError(f"The bundle {self.folder} has no {name}. Copy the bundle again.")
        return self.folder / name

    def _map(self, name: str) -> np.ndarray:
        file, dtype = _FILES[name]
        size = self._existing(file).stat().st_size
        if not size or size % np.dtype(dtype).itemsize:
            raise self.fault(name, f"is truncated at {size} bytes")
        with reading(self.folder / file):
            table: np.ndarray = np.memmap(self.folder / file, dtype, "r")
        if dtype == "<f2":
            # Comparing bit patterns spares a widened copy of the largest table.
            finite = table.view("<i2").max() < 0x7C00 and table.view("<u2").max() < 0xFC00
        else:
            finite = np.isfinite(table).all()
        if not finite:
            raise self.fault(name, "holds NaN or infinite values")
        return table

    def _check_vocabulary(self) -> None:
        offsets, size = self.tables["vocab_offsets"], len(self.tables["vocab_bytes"])
        if offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
            raise self.fault("vocab_offsets", "does not rise from 0")
        if offsets[-1] != size:
            problem = f"ends at byte {offsets[-1]}, but vocab_bytes.bin has {size}"
            raise self.fault("vocab_offsets", problem)


def write_bundle(
    folder: Path, ids: TokenIds, tables: dict[str, np.ndarray], vocabulary: Sequence[bytes]
) -> None:
    ids.write(folder / MANIFEST)
    tables = tables | {
        "vocab_bytes": np.frombuffer(b"".join(vocabulary), np.uint8),
        "vocab_offsets": np.array([0, *itertools.accumulate(map(len, vocabulary))]),
    }
    for name, (file, dtype) in _FILES.items():
        tables[name].astype(dtype, copy=False).tofile(folder / file)
