"""What the commands remember between runs, outside the user's own folders."""

import contextlib
import hashlib
import itertools
import os
from pathlib import Path

from mlx_speech.core.files import as_bytes, write_file


def state_folder(name: str) -> Path:
    """It may not exist, where it cannot be made."""
    home = os.environ.get("XDG_STATE_HOME", "")
    folder = Path(home if home[:1] == "/" else Path.home() / ".local/state", "mlx-speech", name)
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


def is_as_written(content: bytes) -> bool:
    """Whether a command wrote just this, wherever the file has gone since."""
    return os.path.exists(_receipt(content))  # noqa: PTH110


def write_output(path: Path, content: str | bytes, *, overwrite: bool) -> Path:
    """Returns where it went: beside `path`, if a person's work is there."""
    content = as_bytes(content)
    numbers = itertools.chain([""], map("-{}".format, itertools.count(2)))
    others = (path.with_stem(f"{path.stem}.new{number}") for number in numbers)
    free = (each for each in itertools.chain([path], others) if _is_free(each, content))
    path = path if overwrite else next(free)
    with contextlib.suppress(OSError):
        _receipt(content).touch()
    write_file(path, content)
    return path


def _is_free(path: Path, content: bytes) -> bool:
    try:
        old = path.read_bytes()
    except OSError:
        return not os.path.exists(path)  # noqa: PTH110
    return old in (b"", content) or is_as_written(old)


def _receipt(content: bytes) -> Path:
    return state_folder("written") / hashlib.sha256(content).hexdigest()
