"""Kokoro's voices: a style for each length of input, by name, from a file, or mixed."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.assets.checkpoint import read_tensors, reading
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import expanded
from mlx_speech.core.languages import NAMES, language_code
from mlx_speech.core.speaking import Delivery, mixed_voices
from mlx_speech.models.kokoro.languages import CODES
from mlx_speech.models.kokoro.network import MOST_PHONEMES

# A name's first letter is its accent or language, and its second the sex. The first of each
# language is its default.
PUBLISHED = tuple(
    f"{prefix}_{name}"
    for prefix, names in {
        "af": "heart alloy aoede bella jessica kore nicole nova river sarah sky",
        "am": "adam echo eric fenrir liam michael onyx puck santa",
        "bf": "emma alice isabella lily",
        "bm": "daniel fable george lewis",
        "ef": "dora", "em": "alex santa", "ff": "siwis", "hf": "alpha beta", "hm": "omega psi",
        "if": "sara", "im": "nicola", "jf": "alpha gongitsune nezumi tebukuro", "jm": "kumo",
        "pf": "dora", "pm": "alex santa",
        "zf": "xiaoxiao xiaobei xiaoni xiaoyi", "zm": "yunjian yunxi yunxia yunyang",
    }.items()
    for name in names.split()
)  # fmt: skip
_SHAPE = (MOST_PHONEMES, 256)
_LARGEST_FILE = 2**21
_BRITISH = re.compile(r"(?i)en[-_](gb|uk)")


class Styles(NamedTuple):
    table: np.ndarray
    """(510, 256)."""
    prefix: str
    """Of its language, as `CODES` has it."""


def names_in(folder: Path) -> tuple[str, ...]:
    own = {path.stem for path in folder.glob("voices/*.bin")}
    return (*(name for name in PUBLISHED if name in own), *sorted(own - set(PUBLISHED)))


def find(
    delivery: Delivery, guess: Callable[[], str], known: Sequence[str], fetch: Callable[[str], Path]
) -> Styles:
    """guess: gives the text's language. fetch: gives the file of one of the known names."""
    voice, asked = delivery.voice, delivery.language and language_code(delivery.language)
    if not isinstance(voice, str | os.PathLike | None):
        raise OptionError("A Kokoro voice is a name or a file. Give one of those.")
    # `Path.is_file` raises on a long name.
    is_file = voice is not None and voice not in known and os.path.isfile(expanded(voice))  # noqa: PTH113
    shares = {} if voice is None else {str(voice): 1.0} if is_file else mixed_voices(str(voice))
    if unknown := [name for name in shares if name not in known and not is_file]:
        choices = f"Choose from {', '.join(known)}, or give" if known else "Give"
        raise OptionError(f"There is no voice {unknown[0][:80]!r}. {choices} a voice's file.")
    named = [prefix for name in shares if (prefix := prefix_of(name))]
    fitting = [prefix for prefix in named if asked in (None, CODES[prefix])]
    if named and not fitting:
        raise OptionError(
            f"{voice} speaks {NAMES[CODES[named[0]]].title()}, not {NAMES[str(asked)].title()}. "
            "Leave out the voice or the language."
        )
    prefix = fitting[0] if fitting else prefix_for(asked or guess(), delivery.language)
    shares = shares or {_default(prefix, known): 1.0}
    paths = (expanded(name) if is_file else fetch(name) for name in shares)
    tables = np.stack([_read(path) for path in paths])
    return Styles(np.average(tables, 0, list(shares.values())).astype(np.float32), prefix)


def prefix_of(name: str) -> str | None:
    found = re.match("([a-z])[fm]_", Path(name).name)
    return found[1] if found and found[1] in CODES else None


def prefix_for(code: str, as_given: str | None = None) -> str:
    if code not in CODES.values():
        remedy = "Use --model plapre" if code == "da" else "If it is in another, give --language"
        raise OptionError(
            f"There is no voice for {NAMES[code].title()} text: Kokoro has only "
            f"{', '.join(dict.fromkeys(CODES.values()))}. {remedy}."
        )
    return "b" if _BRITISH.fullmatch(as_given or "") else next(p for p in CODES if CODES[p] == code)


def _default(prefix: str, known: Sequence[str]) -> str:
    ranked = sorted(known, key=lambda name: prefix_of(name) != prefix)
    for name in ranked:
        if CODES.get(prefix_of(name) or prefix) == CODES[prefix]:
            return name
    raise OptionError(
        f"This copy of Kokoro has no {NAMES[CODES[prefix]].title()} voice. "
        "Add one as voices/NAME.bin, or give a voice's file."
    )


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
