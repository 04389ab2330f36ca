"""Results go to standard output; messages and progress go to standard error."""

import contextlib
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from mlx_speech.core.errors import OutputError

ShowProgress = Callable[[str, float, float | None], None]
"""Takes a label, the amount done, and the total if it is known."""


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        say(prefix + self.format(record))


def set_up() -> None:
    # A shell can close any of the three.
    sys.stdin = sys.stdin or Path(os.devnull).open()  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stdout = sys.stdout or io.TextIOWrapper(Path(os.devnull).open("rb"))  # noqa: SIM115
    logger = logging.getLogger("mlx_speech")
    logger.handlers[:] = [_Handler()]
    logger.setLevel(logging.INFO)
    # The hub logs every retry of a failure that we report in one line.
    logging.getLogger("huggingface_hub.utils._http").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")


def quieten() -> None:
    logging.getLogger("mlx_speech").setLevel(logging.WARNING)


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # Nobody is reading, and the work can go on.
        print(message, file=sys.stderr, flush=True)


def report(error: Exception) -> None:
    say("error: " + " ".join(str(error).splitlines()))


def write(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or "standard output is closed"
        raise OutputError(f"Cannot write the result: {cause}. Choose another place.") from error


@contextlib.contextmanager
def progress() -> Iterator[ShowProgress]:
    """A bar on a terminal, and nothing in a pipe or a log."""
    if not sys.stderr.isatty() or logging.getLogger("mlx_speech").level > logging.INFO:
        yield lambda label, done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        *(bars.BarColumn(), bars.TaskProgressColumn(), bars.TextColumn("{task.fields[left]}")),
    )
    console = Console(stderr=True, soft_wrap=True)
    # Results pass through the bar's console only when they share its terminal.
    with bars.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task, clock = bar.add_task("", total=None, left=""), _Clock()

        def show(label: str, done: float, total: float | None) -> None:
            left = clock.left(label, done, total)
            bar.update(task, description=label, completed=done, total=total, left=left)

        yield show


class _Clock:
    """Rich's own estimate needs several steps in half a minute, and a batch can take longer."""

    def __init__(self) -> None:
        self._starts: dict[str, tuple[float, float]] = {}

    def left(self, label: str, done: float, total: float | None) -> str:
        if total is None:
            return ""
        # A resumed job starts with some of its work done.
        now = time.monotonic()
        began, done_before = self._starts.setdefault(label, (now, done))
        if done <= done_before:
            return ""
        seconds = (now - began) * (total - done) / (done - done_before)
        minutes, seconds = divmod(round(seconds), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left"
