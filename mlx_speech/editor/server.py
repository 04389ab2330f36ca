"""A loopback server that answers only its own page. No request names a file."""

import contextlib
import json
import os
import re
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, cast

from mlx_speech.core.errors import MlxSpeechError, TranscriptError
from mlx_speech.core.files import as_bytes
from mlx_speech.core.formats import TextFormat
from mlx_speech.editor.document import Document
from mlx_speech.editor.recording import PlayableCopy
from mlx_speech.editor.sitting import Sitting, hold
from mlx_speech.formats.page import embedded, levels, write_page
from mlx_speech.formats.reader import read_transcript
from mlx_speech.formats.writers import format_transcript

_FORMATS = ("docx", "srt", "vtt", "ass")
_USUAL_PORT = 8470
_LARGEST_BODY, _BLOCK = 2**28, 2**18
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(
    document: Document, audio: Path | None, port: int | None, announce: Callable[[str], object]
) -> None:
    """announce: is given the address.

    A browser files unsaved work under a port, so the file's earlier ports are answered too: by this
    process where they are free, and otherwise by whichever `edit` holds them.
    """
    sitting = Sitting.begin(document, audio)
    sittings, earlier = {sitting.identity: sitting}, list(sitting.ports)
    wishes = [*earlier[:1], _USUAL_PORT, 0] if port is None else [port]
    if not (server := next(filter(None, (_listener(each, sittings) for each in wishes)), None)):
        raise MlxSpeechError(f"Cannot listen on port {port}. Choose another --port.")
    for each in (each for each in earlier if each != server.port):
        if other := _listener(each, sittings):
            threading.Thread(target=other.serve_forever, daemon=True).start()
    sitting.note_port(server.port)
    with server:
        announce(sitting.address(server.port))
        server.serve_forever()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, port: int, sittings: dict[str, Sitting]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.port, self.sittings = self.server_address[1], sittings
        hold(self.port)


def _listener(port: int, sittings: dict[str, Sitting]) -> _Server | None:
    try:
        return _Server(port, sittings)
    except OSError:
        return None


def _page(sitting: Sitting, detour: str | None) -> str:
    path, (transcript, version) = sitting.document.path, sitting.document.read()
    file = {
        "id": sitting.identity,
        "name": path.name,
        "version": version,
        "formats": _FORMATS,
        "hasRecording": bool(sitting.audio),
        "detour": detour,
    }
    audio = sitting.audio and os.path.relpath(sitting.audio, path.parent)
    return write_page(transcript, path.stem, audio=audio, file=file)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 300

    def do_GET(self) -> None:
        with contextlib.suppress(ConnectionError, TimeoutError):  # A player drops what it has left.
            try:
                self._answer(*self._route())
            except MlxSpeechError as error:
                self._send(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))

    do_PUT = do_POST = do_GET

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _route(self) -> tuple[Sitting | None, str]:
        """None unless it comes from the page. Any site can point a name of its own at this port."""
        hosts = [f"{name}:{self.server.port}" for name in ("127.0.0.1", "localhost")]
        host, origin = self.headers["Host"], self.headers["Origin"]
        secret, slash, route = self.path.removeprefix("/").partition("/")
        own = host in hosts and origin in (None, f"http://{host}")
        # The page itself comes from another port on a detour.
        visits = self.headers["Sec-Fetch-Dest"] == "document" and self.command == "GET"
        own &= self.headers["Sec-Fetch-Site"] in (
            None,
            "none",
            "same-origin",
            *["same-site"] * visits,
        )
        return Sitting.find(secret, self.server.sittings) if own and slash else None, route

    def _answer(self, sitting: Sitting | None, route: str) -> None:
        if not sitting:
            return self._send(
                HTTPStatus.FORBIDDEN, "Open the address that mlx-speech edit printed."
            )
        document, (route, _, query) = sitting.document, route.partition("?")
        match self.command, route:
            case "GET", "":
                page = _page(sitting, sitting.detour(self.server.port, query))
                self._send(HTTPStatus.OK, page, "text/html; charset=utf-8")
            case "GET", "recording" if sitting.recording:
                self._send_recording(sitting.recording)
            case "GET", "levels" if sitting.recording:
                self._send_json(levels(sitting.recording.waveform(), for_cues=document.has_cues))
            case "GET", "version":
                sitting.note_port(self.server.port, first=False)
                self._send_json({"version": document.version()})
            case "PUT", "unused":
                sitting.forget_port(self.server.port)
                self._send_json({})
            case "GET", "transcript":
                transcript, version = document.read()
                self._send(HTTPStatus.OK, embedded({"transcript": transcript, "version": version}))
            case "PUT", "transcript":
                self._save(document, self._body())
            case "POST", _ if (name := route.removeprefix("render/")) in _FORMATS:
                written, kind = read_transcript(self._body()), cast(TextFormat, name)
                title = (sitting.audio or document.path).stem
                content = format_transcript(written, kind, title=title)
                self._send(HTTPStatus.OK, content, "application/octet-stream")
            case _:
                self._send(HTTPStatus.NOT_FOUND, "There is nothing here.")
        return None

    def _save(self, document: Document, body: dict[str, Any]) -> None:
        """The page sends what it changed from only where the file is no longer that."""
        ours, base = body.get("transcript"), body.get("base", body.get("version"))
        if not (isinstance(ours, dict) and isinstance(base, dict | str)):
            raise TranscriptError("Send a transcript, with its base or its version.")
        if (version := document.save(ours, base)) is None:
            return self._send(HTTPStatus.CONFLICT, "Send the base.")
        return self._send_json({"version": version})

    def _body(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            size = int(self.headers.get("Content-Length", ""))
            if (
                0 < size <= _LARGEST_BODY
                and type(data := json.loads(self.rfile.read(size))) is dict
            ):
                return data
        raise TranscriptError(f"Send a JSON transcript of at most {_LARGEST_BODY >> 20} MB.")

    def _send_recording(self, recording: PlayableCopy) -> None:
        size, status, headers = recording.size(), HTTPStatus.OK, {"Accept-Ranges": "bytes"}
        start, stop = 0, size
        if asked := re.fullmatch(
            r"bytes=([0-9]{1,18})-([0-9]{0,18})", self.headers.get("Range", "")
        ):
            start, stop = int(asked[1]), min(int(asked[2] or size) + 1, size)
            if start >= stop:
                return self._send(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, "")
            status = HTTPStatus.PARTIAL_CONTENT
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        self._begin(status, "audio/wav", stop - start, headers)
        for offset in range(start, stop, _BLOCK):
            self.wfile.write(recording.read(offset, min(_BLOCK, stop - offset)))
        return None

    def _send_json(self, data: object) -> None:
        self._send(HTTPStatus.OK, json.dumps(data), "application/json")

    def _send(
        self, status: HTTPStatus, content: str | bytes, kind: str = "text/plain; charset=utf-8"
    ) -> None:
        self._begin(status, kind, len(body := as_bytes(content)), {})
        self.wfile.write(body)

    def _begin(self, status: HTTPStatus, kind: str, size: int, more: dict[str, str]) -> None:
        self.send_response(status)
        own = {"Content-Type": kind, "Content-Length": str(size)}
        for name, value in (_HEADERS | own | more).items():
            self.send_header(name, value)
        self.end_headers()
