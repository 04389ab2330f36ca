"""Keeping Ctrl-C from being lost inside other libraries.

PyAV and soundfile run Python from C, for file access and tracebacks, and discard a
`KeyboardInterrupt` raised there. The job would run on, perhaps with its audio cut short.
Importing coremltools discards it too, and importing NumPy turns it into an `ImportError`.
"""

import contextlib
import signal
import threading
from collections.abc import Generator, Iterator
from types import FrameType
from typing import TypeVar

Block = TypeVar("Block")


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Handle Ctrl-C when the block ends. A second one acts at once, in case the block hangs."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pending: list[FrameType | None] = []

    def defer(_: int, frame: FrameType | None) -> None:
        pending.append(frame)
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for frame in pending:
            handler(signal.SIGINT, frame)


def between(blocks: Generator[Block]) -> Iterator[Block]:
    """The same blocks, with Ctrl-C handled only between them."""
    try:
        while True:
            with deferred():
                block = next(blocks, None)
            if block is None:
                return
            yield block
    finally:
        with deferred():
            blocks.close()
