"""uvicorn, made to close idle connections and to stop cleanly."""

import asyncio
import contextlib
import resource
import signal
import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

_GRACE_SECONDS = 4
_OPEN_FILES = 8192


def run(app: ASGIApp, listener: socket.socket, idle_seconds: float) -> None:
    """Returns after SIGTERM, once running requests have had a few seconds to end."""

    class Connection(H11Protocol):
        """uvicorn's own timer misses a client that never finishes its headers."""

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._watch(was=False)

        def _watch(self, was: object) -> None:
            if self.transport.is_closing() or self.transport.get_protocol() is not self:
                return
            idle_since = self.cycle if not self.cycle or self.cycle.response_complete else False
            if idle_since is not False and idle_since is was:
                self.transport.abort()
            else:
                asyncio.get_running_loop().call_later(idle_seconds / 2, self._watch, idle_since)

    # A Mac allows 256 at first, and an upload takes two.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="websockets-sansio",
        ws_max_size=2**25,
        ws_ping_timeout=None,  # A sender that is held back cannot get its answer through.
        lifespan="off",
        log_level="warning",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it is done, which would end the process with 143.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    server.run(sockets=[listener])
