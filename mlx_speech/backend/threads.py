"""What MLX needs of the threads and processes that use it."""

import os
import threading

import mlx.core as mx

from mlx_speech.core.errors import ModelError

_local = threading.local()
_owner: list[int] = []
"""The process that first ran a model."""


class _Streams:
    """Dies with its thread, on that thread. Streams left to the process's exit abort it."""

    def __init__(self) -> None:
        self._thread, self._process = threading.get_ident(), os.getpid()

    def __del__(self) -> None:
        # A fork or the interpreter's end drops it from elsewhere.
        if (threading.get_ident(), os.getpid()) == (self._thread, self._process):
            mx.clear_streams()


def enter() -> None:
    """Call before a thread loads or runs a model."""
    _owner[:] = _owner or [os.getpid()]
    if _owner != [os.getpid()]:
        raise ModelError(
            "MLX cannot run in a process that was forked after a model was loaded. "
            "Use multiprocessing's spawn method, or fork first."
        )
    if threading.current_thread() is not threading.main_thread() and not vars(_local):
        _local.streams = _Streams()
