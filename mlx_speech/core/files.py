"""Atomic output, and users' text files."""

import contextlib
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from mlx_speech.core.errors import OptionError, OutputError

logger = logging.getLogger(__name__)

StrPath = str | os.PathLike[str]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LARGEST_TEXT = 2**28


def expanded(path: StrPath) -> Path:
    """With `~` as the home folder. `Path.expanduser` would raise on a file named `~draft.wav`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure of the file system as an `OutputError` about `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Free space or choose another place."
        ) from error


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or folder, that becomes `path` if the block succeeds."""
    path = path.resolve()
    scratch = path.parent / f".partial-{secrets.token_hex(4)}{path.suffix}"
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            scratch.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with contextlib.suppress(OSError):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def read_text(path: StrPath) -> str:
    """With every line ending in `\\n`."""
    from charset_normalizer import from_bytes

    try:
        with Path(path).open("rb") as file:
            data = file.read(_LARGEST_TEXT + 1)
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > _LARGEST_TEXT:
        raise OptionError(f"{path} is over {_LARGEST_TEXT >> 20} MB. Check that it is text.")
    text = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if text is None or "\0" in str(text):
        raise OptionError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    if text.encoding == "cp1252" and not data.isascii():
        logger.warning(
            "Reading %s as Windows-1252. If its accents are wrong, save it as UTF-8.", path
        )
    return re.sub("\r\n?", "\n", str(text))
