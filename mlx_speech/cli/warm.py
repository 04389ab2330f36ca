"""Finding, starting and ending the processes that keep a model warm, and giving them work."""

import contextlib
import fcntl
import hashlib
import importlib.util
import json
import logging
import os
import pickle
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from mlx_speech.core.environment import how_to_install
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import expanded

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_SETTINGS = ("MLX_", "HF_", "HUGGINGFACE_", "XDG_CACHE_HOME", "HOME")
_LONGEST_ROOT = 56  # A socket's whole path may have 103 bytes.
_PATIENCE_SECONDS = 2
_LONGEST_START_SECONDS = 20


class GoneError(Exception):
    """The process died, or ended just as it was called."""


class Process:
    """The one for a model. Its socket's name is a digest of that, and one of its environment."""

    def __init__(self, model: object, names: Iterable[str]) -> None:
        """names: the options' values that may be paths."""
        if not all(map(importlib.util.find_spec, ("starlette", "uvicorn", "websockets"))):
            raise OptionError(f"--keep-warm needs the server. {how_to_install('server')}")
        paths = [expanded(name) for name in names if os.path.exists(expanded(name))]  # noqa: PTH110
        # A relative path then means there what it means here, in messages too.
        self._home = folder() if all(map(Path.is_absolute, paths)) else Path.cwd()
        self._model = _digest(model, paths, self._home)
        self._socket = folder() / f"{self._model}-{_digest(*_environment(paths))}.sock"

    def results(self, seconds: float, load: object, work: object, command: object) -> Generator:
        with _session(self._connected(), "work", _LONGEST_START_SECONDS) as session:
            _send(session, (sys.stderr.isatty(), seconds, load, work))
            while True:
                with _or_gone():
                    message = session.recv()
                match pickle.loads(message):
                    case "item", item:
                        yield item
                        _send(session, None)
                    case "call", (name, arguments):
                        _send(session, getattr(command, name)(*arguments))
                    case "log", (level, text):
                        logger.log(level, "%s", text)
                    case "say", text:
                        with contextlib.suppress(OSError):
                            print(text, end="", file=sys.stderr, flush=True)
                    case "end", None:
                        return
                    case "end", error:
                        raise error

    def _connected(self) -> socket.socket:
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, lock := os.open(self._socket.parent, os.O_RDONLY))
            fcntl.flock(lock, fcntl.LOCK_EX)
            with contextlib.suppress(GoneError):
                return _dial(self._socket)
            for outdated in self._socket.parent.glob(f"{self._model}-*"):
                outdated.unlink(missing_ok=True)
            # Listening before it starts, so that every caller can queue and none has to poll.
            with socket.create_server(str(self._socket), family=socket.AF_UNIX) as listener:
                self._start(listener.fileno())
                return _dial(self._socket)

    def _start(self, listener: int) -> None:
        started = subprocess.Popen(
            [sys.executable, "-P", "-m", "mlx_speech.server.warm", str(listener)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            cwd=self._home,
            pass_fds=[listener],
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        started.returncode = 0  # It is meant to outlive us, of which Python would warn.


def folder() -> Path:
    """Of the sockets. Whoever can enter it can run code as the user."""
    roots = os.environ.get("XDG_RUNTIME_DIR", ""), tempfile.gettempdir()
    fitting = (r for r in roots if len(os.fsencode(r)) <= _LONGEST_ROOT and os.access(r, os.W_OK))
    path = Path(next(fitting, "/tmp"), f"mlx-speech-{os.getuid()}").absolute()
    with contextlib.suppress(FileExistsError):
        path.mkdir(0o700)
    found = path.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        raise OptionError(f"{path} is not yours alone, so no model is kept warm there. Remove it.")
    return path


def end_all() -> None:
    """One that is in use ends when its commands have."""
    with contextlib.ExitStack() as stack:
        lines = []
        for path in folder().glob("*.sock"):
            with contextlib.suppress(GoneError):
                lines.append(stack.enter_context(_dial(path)))
            path.unlink(missing_ok=True)
        for line in lines:
            line.settimeout(_PATIENCE_SECONDS)
            with contextlib.suppress(OSError):
                line.recv(1)  # Returns when the process has gone.


def descriptions() -> Iterator[str]:
    for path in sorted(folder().glob("*.sock")):
        with (
            contextlib.suppress(GoneError),
            _session(_dial(path), "about", _PATIENCE_SECONDS) as session,
            _or_gone(),
        ):
            pid, name, held, left = json.loads(session.recv(_PATIENCE_SECONDS))
            state = "in use" if left is None else f"for {max(0, left) / 60:.1f} more minutes"
            yield f"{name or 'a model that is loading'}, {held / 1e6:.0f} MB, {state} (pid {pid})"


def _environment(paths: list[Path]) -> Iterator[object]:
    """Changes with our source, the installed packages, the settings and the models' files."""
    yield (
        sys.executable,
        sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS)),
    )
    files = [os.path.join(a, n) for a, _, c in os.walk(_PACKAGE) for n in c if n[-4:] != ".pyc"]  # noqa: PTH118
    files += (each for each in sys.path if each.endswith("-packages"))
    files += (str(each) for path in paths for each in (path, *path.glob("*")))
    for file in sorted(files):
        with contextlib.suppress(OSError):
            yield file, os.stat(file).st_mtime_ns  # noqa: PTH116


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:8]


def _dial(path: Path) -> socket.socket:
    line = socket.socket(socket.AF_UNIX)
    if line.connect_ex(str(path)):
        line.close()
        raise GoneError
    return line


@contextlib.contextmanager
def _session(line: socket.socket, route: str, patience: float) -> Iterator[Any]:
    from websockets.sync.client import unix_connect

    how: dict[str, Any] = {"compression": None, "max_size": None, "ping_interval": None}
    how |= {"open_timeout": patience, "close_timeout": 0.1}
    with line, contextlib.ExitStack() as stack:
        with _or_gone():
            session = stack.enter_context(unix_connect(sock=line, uri=f"ws://warm/{route}", **how))
        yield session


def _send(session: Any, content: object) -> None:
    message = pickle.dumps(content)
    with _or_gone():
        session.send(message)


@contextlib.contextmanager
def _or_gone() -> Iterator[None]:
    from websockets.exceptions import WebSocketException

    try:
        yield
    except (OSError, EOFError, WebSocketException) as error:
        raise GoneError from error
