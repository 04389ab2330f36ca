"""A loopback server that answers only its own page. No request names a file."""

import contextlib
import hmac
import json
import os
import re
import secrets
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, cast

from mlx_speech.core.errors import MlxSpeechError, TranscriptError
from mlx_speech.core.files import as_bytes
from mlx_speech.core.formats import TextFormat
from mlx_speech.editor.document import Document
from mlx_speech.editor.recording import PlayableCopy
from mlx_speech.formats.page import levels, write_page
from mlx_speech.formats.reader import read_transcript
from mlx_speech.formats.writers import format_transcript

_FORMATS = ("docx", "srt", "vtt", "ass")
_LARGEST_BODY, _BLOCK = 2**28, 2**18
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class EditServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, document: Document, audio: Path | None, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.document, self.audio = document, audio
        self.recording = PlayableCopy(audio) if audio else None
        # Other users of this machine can reach the port, and do not know this.
        self.secret = secrets.token_urlsafe(16)
        self.port = self.server_address[1]

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self.secret}/"

    def page(self) -> str:
        path, (transcript, version) = self.document.path, self.document.read()
        file = {
            "id": self.document.identity,
            "name": path.name,
            "version": version,
            "formats": _FORMATS,
            "hasRecording": bool(self.audio),
        }
        audio = self.audio and os.path.relpath(self.audio, path.parent)
        return write_page(transcript, path.stem, audio=audio, file=file)


class _Handler(BaseHTTPRequestHandler):
    server: EditServer
    timeout = 300

    def do_GET(self) -> None:
        with contextlib.suppress(ConnectionError, TimeoutError):  # A player drops what it has left.
            try:
                self._answer(self._route())
            except MlxSpeechError as error:
                self._send(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))

    do_PUT = do_POST = do_GET

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _route(self) -> str | None:
        """None unless it comes from the page. Any site can point a name of its own at this port."""
        hosts = [f"{name}:{self.server.port}" for name in ("127.0.0.1", "localhost")]
        host, origin = self.headers["Host"], self.headers["Origin"]
        secret, slash, route = self.path.removeprefix("/").partition("/")
        own = host in hosts and origin in (None, f"http://{host}")
        own &= self.headers["Sec-Fetch-Site"] in (None, "none", "same-origin")
        known = hmac.compare_digest(secret.encode(), self.server.secret.encode())
        return route if own and known and slash else None

    def _answer(self, route: str | None) -> None:
        server, recording = self.server, self.server.recording
        match self.command, route:
            case _, None:
                self._send(HTTPStatus.FORBIDDEN, "Open the address that mlx-speech edit printed.")
            case "GET", "":
                self._send(HTTPStatus.OK, server.page(), "text/html; charset=utf-8")
            case "GET", "recording" if recording:
                self._send_recording(recording)
            case "GET", "levels" if recording:
                self._send_json(levels(recording.waveform()))
            case "PUT", "transcript":
                writer, version = self.headers.get("Writer", ""), self.headers.get("Version", "")
                place = server.document.save(self._body(), writer, version)
                self._send_json({"name": place.path.name, "version": place.version})
            case "POST", str() if (name := route.removeprefix("render/")) in _FORMATS:
                transcript, kind = read_transcript(self._body()), cast(TextFormat, name)
                content = format_transcript(transcript, kind, audio=server.audio)
                self._send(HTTPStatus.OK, content, "application/octet-stream")
            case _:
                self._send(HTTPStatus.NOT_FOUND, "There is nothing here.")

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
