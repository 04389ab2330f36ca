"""`mlx-speech serve`."""

import argparse
import functools
import ipaddress
import os
import re
import signal
import socket
import sys

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.core.checks import check_range
from mlx_speech.core.environment import how_to_install
from mlx_speech.core.errors import MlxSpeechError, OptionError
from mlx_speech.core.hotwords import parse_hotwords
from mlx_speech.core.replacements import parse_replacements

_KEY_VARIABLE = "MLX_SPEECH_API_KEY"
_LAST_WAIT_SECONDS = 1


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add(
        "-m", "--model", action="append", help="a recogniser (default: auto); repeat to add a voice"
    )
    shared.add_precision(parser)
    shared.add_checkpoint(parser)
    shared.add_adapter(parser)
    shared.add_voice_parts(parser)
    shared.add_detector(parser)
    add("--speaker-model", metavar="MODEL", help="CAM++ for diarized_json: hub id, folder or file")
    shared.add_known_speakers(add)
    shared.add_hotwords(add)
    shared.add_rewriting(parser)
    add("--unload-after", type=float, metavar="MINUTES", help="free the models' memory when idle")
    add("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine only")
    add("--port", type=int, default=8000, help="default: 8000; 0 picks a free one")
    add("--api-key", default=os.environ.get(_KEY_VARIABLE), help=f"default: ${_KEY_VARIABLE}")
    add("--max-upload-mb", type=float, default=1024, metavar="MB", help="default: 1024")
    add("--max-duration", type=float, default=8 * 3600, metavar="SECONDS", help="default: 8 hours")
    add("--max-queue", type=int, default=64, metavar="N", help="requests at once (default: 64)")
    add("--max-idle", type=float, default=30, metavar="SECONDS", help="of a socket (default: 30)")
    add("--allow-origin", action="append", metavar="URL", help="a web page that may call, or *")


def run(arguments: argparse.Namespace) -> int:
    check_range("port", arguments.port, 0, 65535)
    for name in ("max_upload_mb", "max_duration", "max_queue", "max_idle", "unload_after"):
        check_range(name, getattr(arguments, name), 0.001, 1e9)
    decoding = shared.given(arguments, "vad", "digits", "spoken_punctuation")
    decoding["replace"] = dict(parse_replacements(arguments.replace or {}))
    decoding["hotwords"] = parse_hotwords(arguments.hotwords or ())
    speakers = shared.given(arguments, "speaker_model", "known_speakers")
    origins = _origins(arguments.allow_origin or [])
    try:
        import websockets  # noqa: F401, since uvicorn would miss it only later.

        from mlx_speech.server import running
        from mlx_speech.server.app import create_app
    except ImportError as error:
        raise MlxSpeechError(
            f"The server needs FastAPI, uvicorn and websockets. {how_to_install('server')}"
        ) from error
    from mlx_speech.server.guard import Limits
    from mlx_speech.server.models import Models
    from mlx_speech.server.service import Service

    with _listener(arguments.host, arguments.port) as listener:
        address, port = listener.getsockname()[:2]
        if not arguments.api_key and not ipaddress.ip_address(address).is_loopback:
            console.say("warning: Anyone on the network can use this server. Set --api-key.")
        names, options = arguments.model or ["auto"], shared.load_options(arguments)
        limits = Limits(
            int(arguments.max_upload_mb * 2**20),
            arguments.max_duration,
            arguments.max_queue,
            arguments.max_idle,
        )
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        load = functools.partial(Models, names, options, decoding, speakers)
        status, service = 0, None
        try:
            idle_seconds = arguments.unload_after and 60 * arguments.unload_after
            service = Service(load, idle_seconds, arguments.max_queue)
            app = create_app(service, limits, arguments.api_key, origins)
            listener.listen(1024)
            host = f"[{address}]" if ":" in address else address
            console.say(f"Serving {', '.join(names)} at http://{host}:{port}/v1")
            if reason := service.why_no_speakers:
                console.say(f"diarized_json is off. {reason}")
            running.run(app, listener, limits.idle_seconds)
        except KeyboardInterrupt:
            status = 130
        if not (service and service.rests(_LAST_WAIT_SECONDS)):
            # A load or a batch cannot be broken off, and nobody is left to want its result.
            sys.stderr.flush()
            os._exit(status)
    return status


def _origins(given: list[str]) -> list[str]:
    origins = [origin.lower().rstrip("/") for each in given for origin in each.split(",")]
    if odd := [each for each in origins if not re.fullmatch(r"\*|null|[\w+.-]+://[^/\s*]+", each)]:
        raise OptionError(f"{odd[0]!r} is no origin. Give one such as http://localhost:3000.")
    return origins


def _listener(host: str, port: int) -> socket.socket:
    """Bound before the models load, so that a busy port is reported at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, TypeError, UnicodeError) as error:
        listener.close()
        cause = getattr(error, "strerror", error)
        raise MlxSpeechError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port."
        ) from error
    return listener
