"""A file under `edit`, as it is remembered from one run to the next."""

import contextlib
import fcntl
import functools
import hashlib
import hmac
import json
import os
import re
import secrets
from pathlib import Path
from typing import Any

from mlx_speech.core.errors import OutputError
from mlx_speech.core.files import write_file
from mlx_speech.core.state import state_folder
from mlx_speech.editor.document import Document
from mlx_speech.editor.recording import PlayableCopy

_FORMAT, _MOST_PORTS = 1, 8


class Sitting:
    def __init__(self, document: Document, audio: Path | None) -> None:
        self.document, self.audio = document, audio
        self.identity = hashlib.sha256(bytes(document.path.resolve())).hexdigest()
        # Other users of this machine can reach the port, and do not know this.
        self._key: str = _stored(self.identity).get("key") or secrets.token_hex(16)

    @classmethod
    def begin(cls, document: Document, audio: Path | None) -> "Sitting":
        sitting = cls(document, audio)
        _ = sitting.recording  # What is no recording is refused now.
        return sitting

    @classmethod
    def find(cls, secret: str, known: dict[str, "Sitting"]) -> "Sitting | None":
        """Among those of this process, or else of any of the user's."""
        if not (found := re.fullmatch("([0-9a-f]{16})([0-9a-f]{32})", secret)):
            return None
        name, key = found.groups()
        if own := next((each for each in list(known.values()) if each.identity[:16] == name), None):
            return own if hmac.compare_digest(key, own._key) else None
        if not hmac.compare_digest(key, (stored := _stored(name)).get("key", "")):
            return None
        document = Document(Path(stored["path"]), stored["encoding"])
        sitting = cls(document, stored["audio"] and Path(stored["audio"]))
        return known.setdefault(sitting.identity, sitting)

    @functools.cached_property
    def recording(self) -> PlayableCopy | None:
        return PlayableCopy(self.audio) if self.audio else None

    @property
    def ports(self) -> list[int]:
        """The last run's first."""
        return _stored(self.identity).get("ports", [])

    def address(self, port: int) -> str:
        return f"http://127.0.0.1:{port}/{self.identity[:16]}{self._key}/"

    def note_port(self, port: int, *, first: bool = True) -> None:
        ports = self.ports
        if first or port not in ports:
            ports = [port, *ports] if first else [*ports[:1], port, *ports[1:]]
            self._store(list(dict.fromkeys(ports))[:_MOST_PORTS])

    def forget_port(self, port: int) -> None:
        last, *earlier = self.ports or [port]
        self._store([last, *(each for each in earlier if each != port)])

    def detour(self, port: int, query: str) -> str | None:
        """Where a page goes next, to save what the browser has kept under the file's other ports.

        query: the port on which it began, if it is on its way.
        """
        home = int(query) if re.fullmatch("[0-9]{1,5}", query) else port
        if query and home == port:
            return None
        passed = port if query else 0
        others = (each for each in sorted(self.ports) if passed < each != home and _is_held(each))
        following = next(others, home if query else None)
        return f"{self.address(following)}?{home}" if following else None

    def _store(self, ports: list[int]) -> None:
        record = {
            "format": _FORMAT,
            "key": self._key,
            "path": str(self.document.path.resolve()),
            "encoding": self.document.encoding,
            "audio": self.audio and str(self.audio.resolve()),
            "ports": ports,
        }
        with contextlib.suppress(OutputError):
            write_file(_record_path(self.identity), json.dumps(record))


def hold(port: int) -> None:
    """Tell other runs, until this one ends, that the port may be trusted with a secret."""
    with contextlib.suppress(OSError):
        lock = os.open(state_folder("edits") / f"port-{port}", os.O_CREAT | os.O_RDONLY, 0o600)
        fcntl.flock(lock, fcntl.LOCK_SH)


def _is_held(port: int) -> bool:
    try:
        with (state_folder("edits") / f"port-{port}").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _record_path(identity: str) -> Path:
    return state_folder("edits") / f"{identity[:16]}.json"


def _stored(identity: str) -> dict[str, Any]:
    try:
        record = json.loads(_record_path(identity).read_bytes())
    except (OSError, ValueError):
        return {}
    return record if record.get("format") == _FORMAT else {}
