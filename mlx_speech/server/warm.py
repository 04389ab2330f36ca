"""The server as a warm process: it holds one model, and does its user's commands' work on it.

It is reached only through a Unix socket in a private folder, so both ends may trust a pickle. It
ends when it has been idle for long enough, or when the socket is removed.
"""

import asyncio
import contextlib
import io
import logging
import os
import pickle
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from mlx_speech import CancelledError, MlxSpeechError
from mlx_speech.backend.diagnosis import held_bytes
from mlx_speech.server import running
from mlx_speech.server.models import Models
from mlx_speech.server.service import Service

_FIRST_WAIT_SECONDS = 30  # For the command that started it.
_LOOK_SECONDS = 0.1


class _Command:
    """A connected command, for the thread that does its work. Its methods run in the command."""

    def __init__(self, connection: WebSocket, terminal: bool) -> None:
        self._connection, self._loop = connection, asyncio.get_running_loop()
        self.terminal = terminal

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments: self.ask("call", (name, arguments))

    def ask(self, kind: str, content: object) -> Any:
        self._wait(self._connection.send_bytes(pickle.dumps((kind, content))))
        return pickle.loads(self._wait(self._connection.receive_bytes()))

    def tell(self, kind: str, content: object) -> None:
        with contextlib.suppress(CancelledError):
            self._wait(self._connection.send_bytes(pickle.dumps((kind, content))))

    def _wait(self, transfer: Any) -> Any:
        try:
            return asyncio.run_coroutine_threadsafe(transfer, self._loop).result()
        except Exception as error:
            raise CancelledError("The command has ended.") from error


_command: ContextVar[_Command | None] = ContextVar("command", default=None)


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if command := _command.get():
            command.tell("log", (record.levelno, self.format(record)))


class _StandardError(io.TextIOBase):
    """A download draws its bar here, from threads of its own."""

    latest: _Command | None = None
    encoding = "utf-8"

    def isatty(self) -> bool:
        return bool(self.latest and self.latest.terminal)

    def write(self, text: str) -> int:
        if self.latest and threading.current_thread() is not threading.main_thread():
            self.latest.tell("say", text)
        return len(text)


class _Warm:
    def __init__(self, path: Path) -> None:
        self._path, self._identity = path, path.stat().st_ino
        self._service, self._stderr = Service(Models), _StandardError()
        self._loading = threading.Lock()
        self._model: Any = None
        self._idle_at = time.monotonic() + _FIRST_WAIT_SECONDS
        sys.stderr = self._stderr

    async def work(self, connection: WebSocket) -> None:
        await connection.accept()
        terminal, *order = pickle.loads(await connection.receive_bytes())
        _command.set(command := _Command(connection, terminal))
        context = copy_context()
        await self._service.call(lambda _: context.run(self._work, command, *order))

    async def about(self, connection: WebSocket) -> None:
        await connection.accept()
        left = None if self._service.active else self._idle_at - time.monotonic()
        name = self._model.name if self._model else None
        await connection.send_json([os.getpid(), name, held_bytes(), left])
        await connection.close()

    def end_when_idle(self) -> None:
        while self._service.active or (self._is_reachable() and time.monotonic() < self._idle_at):
            time.sleep(_LOOK_SECONDS)
        if self._is_reachable():
            self._path.unlink(missing_ok=True)
        os._exit(0)  # A command that has only just connected starts another.

    def _work(self, command: _Command, seconds: float, load: Callable, work: Callable) -> None:
        self._stderr.latest = command
        failure: Exception | None = None
        try:
            with self._loading:
                self._model = self._model or load()
            for item in work(self._model, command):
                command.ask("item", item)
        except (MlxSpeechError, OSError) as error:
            failure = error
        except Exception:  # It may not survive a pickle.
            failure = RuntimeError(traceback.format_exc())
        self._idle_at = time.monotonic() + (seconds if self._model else 0)
        command.tell("end", failure)

    def _is_reachable(self) -> bool:
        with contextlib.suppress(OSError):
            return self._path.stat().st_ino == self._identity
        return False


def serve(listener: socket.socket) -> None:
    warm = _Warm(Path(listener.getsockname()))
    logger = logging.getLogger("mlx_speech")
    logger.addHandler(_Log())
    logger.setLevel(logging.INFO)
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)
    threading.Thread(target=warm.end_when_idle, daemon=True).start()
    routes = [WebSocketRoute("/work", warm.work), WebSocketRoute("/about", warm.about)]
    running.run(Starlette(routes=routes), listener, _FIRST_WAIT_SECONDS)
    os._exit(0)  # A batch cannot be broken off.


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
