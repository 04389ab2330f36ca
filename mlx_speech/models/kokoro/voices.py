"""Kokoro's voices: a style for each length of input, by name or from a file."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.assets.checkpoint import Checkpoint, read_tensors, reading
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.files import expanded
from mlx_speech.core.speaking import Voice
from mlx_speech.models.kokoro.network import MOST_PHONEMES

# A name's first letter is its accent or language, and its second the sex.
PUBLISHED = tuple(
    f"{prefix}_{name}"
    for prefix, names in {
        "af": "heart alloy aoede bella jessica kore nicole nova river sarah sky",
        "am": "adam echo eric fenrir liam michael onyx puck santa",
        "bf": "alice emma isabella lily",
        "bm": "daniel fable george lewis",
    }.items()
    for name in names.split()
)
_OTHER_LANGUAGES = {
    "e": "Spanish", "f": "French", "h": "Hindi", "i": "Italian", "j": "Japanese",
    "p": "Portuguese", "z": "Mandarin",
}  # fmt: skip
_SHAPE = (MOST_PHONEMES, 256)
_LARGEST_FILE = 2**21


class Styles(NamedTuple):
    table: np.ndarray
    """(510, 256)."""
    british: bool


def names(files: Checkpoint) -> tuple[str, ...]:
    if not files.folder:
        return PUBLISHED
    own = {path.stem for path in files.folder.glob("voices/*.bin") if not _language(path.stem)}
    return (*(name for name in PUBLISHED if name in own), *sorted(own - set(PUBLISHED)))


def find(files: Checkpoint, voice: Voice | None) -> Styles:
    known = names(files)
    if voice is None and not known:
        raise ModelError(f"{files.name} has no voices/NAME.bin. Add one, or give a voice's file.")
    voice = known[0] if voice is None else voice
    if not isinstance(voice, str | os.PathLike):
        raise OptionError("A Kokoro voice is a name or a file. Give one of those.")
    path = expanded(voice)
    if language := _language(path.stem):
        raise OptionError(
            f"{path.stem} is a {language} voice, and only English is read. "
            "Choose one that begins with a or b."
        )
    if voice in known:
        path = files.require(f"voices/{voice}.bin")
    elif not os.path.isfile(path):  # noqa: PTH113, since `Path.is_file` raises on a long name.
        choices = f"Choose from {', '.join(known)}, or give" if known else "Give"
        raise OptionError(f"There is no voice {str(voice)[:80]!r}. {choices} a voice's file.")
    return Styles(_read(path), british=bool(re.match("b[fm]_", path.name)))


def _language(name: str) -> str | None:
    return _OTHER_LANGUAGES.get(name[0]) if re.match("[a-z][fm]_", name) else None


def _read(path: Path) -> np.ndarray:
    with reading(path):
        if path.stat().st_size > _LARGEST_FILE:
            table = np.zeros(0)
        elif path.suffix == ".npy":
            table = np.load(path)
        elif path.suffix in (".pt", ".safetensors"):
            (tensor,) = read_tensors(path).values()
            table = np.array(tensor.astype(mx.float32))
        else:
            table = np.fromfile(path, "<f4")
        if table.size != np.prod(_SHAPE) or not (np.abs(table) < 100).all():
            raise OptionError(
                f"{path} is no Kokoro voice. Give a file of 510 x 256 float32 values."
            )
        return table.astype(np.float32).reshape(_SHAPE)
