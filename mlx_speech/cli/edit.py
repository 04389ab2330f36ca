"""`mlx-speech edit`. It loads no model, and no MLX."""

import argparse
import contextlib
import threading
import webbrowser

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.cli.inputs import recording_beside
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import MlxSpeechError
from mlx_speech.core.files import expanded

# A browser files a page's unsaved work under its port, so the next run should have the same.
_USUAL_PORT = 8470


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("transcript", type=expanded, metavar="TRANSCRIPT", help="a JSON, SRT, VTT or ASS file")
    add("--audio", type=expanded, metavar="FILE", help="default: the recording of the same name")
    add("--port", type=int, help=f"default: {_USUAL_PORT}, or a free one if that is busy")
    add("--no-open", action="store_true", help="only print the address")


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech.editor.document import Document
    from mlx_speech.editor.server import EditServer

    check_range("port", arguments.port, 0, 65535)
    document = Document(arguments.transcript, arguments.encoding)
    audio = arguments.audio or recording_beside(document.path)
    server = None
    if arguments.port is None:
        with contextlib.suppress(OSError):
            server = EditServer(document, audio, _USUAL_PORT)
    try:
        server = server or EditServer(document, audio, arguments.port or 0)
    except OSError as error:
        raise MlxSpeechError(
            f"Cannot listen on port {arguments.port}: {error.strerror}. Choose another --port."
        ) from error
    with server:
        if not audio:
            console.say(f"note: No recording has the name of {document.path}. Give --audio.")
        console.write(f"{server.address}\n")
        console.say(f"Changes are saved to {document.path} as you type. Ctrl-C stops.")
        if not arguments.no_open:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(server.address,), daemon=True).start()
        server.serve_forever()
    return 0
