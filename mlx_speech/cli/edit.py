"""`mlx-speech edit`. It loads no model, and no MLX."""

import argparse
import threading
import webbrowser

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.cli.inputs import recording_of
from mlx_speech.core.checks import check_range
from mlx_speech.core.files import expanded


def describe(parser: shared.Parser) -> None:
    add = parser.add_argument
    add("transcript", type=expanded, metavar="TRANSCRIPT", help="a JSON, SRT, VTT or ASS file")
    add("--audio", type=expanded, metavar="FILE", help="default: the transcript's own recording")
    add("--port", type=int, help="default: the file's last, or 8470, or a free one")
    add("--no-open", action="store_true", help="only print the address")


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech.editor.document import Document
    from mlx_speech.editor.server import serve

    check_range("port", arguments.port, 0, 65535)
    document = Document(arguments.transcript, arguments.encoding)
    audio = arguments.audio or recording_of(document.path, document.recording)

    def announce(address: str) -> None:
        if not audio:
            console.say(f"note: No recording was found for {document.path}. Give --audio.")
        console.write(f"{address}\n")
        console.say(f"Changes are saved to {document.path} as you type. Ctrl-C stops.")
        if not arguments.no_open:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    serve(document, audio, arguments.port, announce)
    return 0
