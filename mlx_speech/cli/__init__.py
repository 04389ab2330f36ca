"""Private: the `mlx-speech` command. Only this package prints."""

import functools
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from mlx_speech import __version__
from mlx_speech.cli import config, console
from mlx_speech.cli.arguments import Parser
from mlx_speech.core import files, interrupts
from mlx_speech.core.errors import MlxSpeechError, OptionError

# Each command is a module with `describe(parser)` and `run(arguments) -> exit status`. They import
# MLX only inside `run`, which keeps `--help` instant.
_COMMANDS = {
    "transcribe": "turn recordings into text or subtitles",
    "diarize": "find who speaks when",
    "enroll": "remember the voices of a transcript's named speakers",
    "align": "give each word of a known script its time",
    "edit": "correct a transcript in the browser, beside its recording",
    "learn": "add the names of your corrections and documents to your hotwords",
    "render": "write a saved transcript in another format",
    "evaluate": "score models and transcripts against references",
    "listen": "live text from the microphone or standard input",
    "speak": "read text aloud",
    "serve": "an OpenAI-compatible audio API",
    "convert": "write a self-contained, optionally quantised model folder",
    "export": "write a rotary decoder as a Core ML package",
    "compare": "hold MLX against a Core ML decoder or encoder",
    "doctor": "check the device, libraries and model cache",
}
_READING_TEXT = (
    "transcribe",
    "enroll",
    "align",
    "edit",
    "learn",
    "render",
    "evaluate",
    "listen",
    "speak",
    "serve",
)
_UNCONFIGURED = ("evaluate", "compare")  # A figure must follow from its command line.


def main(argv: Sequence[str] | None = None) -> int:
    console.set_up()
    try:
        with interrupts.unmasked():
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        if argv is None and not status:  # The work is done, and a late signal must not deny it.
            for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(each, signal.SIG_IGN)
        return status
    except MlxSpeechError as error:
        console.report(error)
        return 2 if isinstance(error, OptionError) else 1
    except KeyboardInterrupt:
        console.say("Interrupted.")
        return 130
    except BrokenPipeError:
        # Python flushes standard output once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:  # Such as a name that is too long, or a loop of links.
        name = f" {str(error.filename)[:200]}" if error.filename else " a file"
        console.report(OSError(f"Cannot use{name}: {error.strerror or error}. Check the path."))
        return 1


def _is_for_transcribe(first: str) -> bool:
    """`whisper` has no commands: a file or an option comes first."""
    if first in (*_COMMANDS, "-h", "--help", "--version"):
        return False
    return first.startswith("-") or "." in first or os.sep in first


def _dispatch(argv: list[str]) -> int:
    listing = "\n".join(f"  {name:12}{summary}" for name, summary in _COMMANDS.items())
    parser = Parser(
        "mlx-speech",
        f"Speech recognition and synthesis on MLX.\n\ncommands:\n{listing}",
        usage="mlx-speech COMMAND [options]",
    )
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND", help="one of the above")
    parser.add_argument("--version", action="version", version=f"mlx-speech {__version__}")
    if not argv:
        parser.print_help(sys.stderr)
        return 2
    if _is_for_transcribe(argv[0]):
        argv.insert(0, "transcribe")
    name = parser.parse_args(argv[:1]).command
    parsers = {
        each: functools.cache(functools.partial(_parser, each))
        for each in _COMMANDS
        if each not in (*_UNCONFIGURED, "doctor")
    }
    reads = name in parsers and {"--no-config", "--no_config", "-h", "--help"}.isdisjoint(argv)
    arguments = _parser(name).parse(argv[1:], config.options(name, parsers) if reads else {})
    arguments.parsers = parsers
    encoding = getattr(arguments, "encoding", None)
    before = files.ENCODING.set(encoding and files.checked_encoding(encoding))
    try:
        return int(importlib.import_module(f"{__name__}.{name}").run(arguments))
    except OptionError as error:
        blamed = (n for n in arguments.configured if n in str(error).replace("-", "_"))
        if option := next(blamed, None):
            raise OptionError(f"{error} {config.path()} sets {option}.") from error
        raise
    finally:
        files.ENCODING.reset(before)


def _parser(name: str) -> Parser:
    parser = Parser(f"mlx-speech {name}", _COMMANDS[name][0].upper() + _COMMANDS[name][1:] + ".")
    importlib.import_module(f"{__name__}.{name}").describe(parser)
    if name in _READING_TEXT:
        about = "of text files that are not UTF-8, such as windows-1250"
        parser.add_argument("--encoding", metavar="NAME", help=about)
    if name not in _UNCONFIGURED:
        parser.add_argument("--no-config", action="store_true", help="ignore your config.toml")
    return parser
