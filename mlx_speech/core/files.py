"""Atomic output, and users' text files."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from mlx_speech.core.errors import OptionError, OutputError

StrPath = str | os.PathLike[str]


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
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise OptionError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return text
