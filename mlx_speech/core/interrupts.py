"""Keeping Ctrl-C from being lost inside other libraries.

PyAV and soundfile run Python from C, for file access and tracebacks, and discard a
`KeyboardInterrupt` raised there. The job would run on, perhaps with its audio cut short.
Importing coremltools discards it too, and importing NumPy turns it into an `ImportError`.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Generator, Iterator
from types import FrameType
from typing import TypeVar

Block = TypeVar("Block")


@contextlib.contextmanager
def intercepted(instead: Callable[[FrameType | None], object]) -> Iterator[None]:
    """Call `instead` on the block's first Ctrl-C. A second acts as usual, in case it hangs."""

    def intercept(_: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, previous)
        instead(frame)

    previous = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, intercept)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


@contextlib.contextmanager
def ending(end: Callable[[], object]) -> Iterator[None]:
    """Call `end` on Ctrl-C, SIGTERM or SIGHUP. What `nohup` has ignored stays ignored."""
    before = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP)}
    for each in before:
        if before[each] != signal.SIG_IGN:
            signal.signal(each, lambda *_: end())
    try:
        with intercepted(lambda _: end()):
            yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Handle Ctrl-C when the block ends."""
    if not (handler := _handler()):
        yield
        return
    pending: list[FrameType | None] = []
    try:
        with intercepted(pending.append):
            yield
    finally:
        for frame in pending:
            handler(signal.SIGINT, frame)


@contextlib.contextmanager
def unmasked() -> Iterator[None]:
    """Raise Ctrl-C as itself, whatever error a library turns it into."""
    if not (handler := _handler()):
        yield
        return
    pressed = False

    def interrupt(frame: FrameType | None) -> None:
        nonlocal pressed
        pressed = True
        handler(signal.SIGINT, frame)

    try:
        with intercepted(interrupt):
            yield
    except Exception as error:
        if pressed:
            raise KeyboardInterrupt from error
        raise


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


def _handler() -> Callable[[int, FrameType | None], object] | None:
    """What Ctrl-C would call on this thread, if anything."""
    handler = signal.getsignal(signal.SIGINT)
    on_main = threading.current_thread() is threading.main_thread()
    return handler if on_main and callable(handler) else None
