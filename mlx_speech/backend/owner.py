"""One thread owns MLX, whichever threads call a model.

While only the main thread calls, that is the owner, so a plain script hands nothing over. From the
first call of any other thread on, a worker is. Only evaluated arrays may outlive a call, since MLX
cannot finish a graph that another thread began.
"""

import atexit
import contextlib
import contextvars
import functools
import gc
import os
import queue
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sized
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar, cast

import mlx.core as mx

from mlx_speech.core.errors import ModelError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Key = TypeVar("Key", bound=Hashable)
Rows = TypeVar("Rows", bound=Sized)


@dataclass(eq=False)
class _Call:
    function: Callable[..., Any]
    batch: Mapping[Any, Sized] | None = None
    """The function's argument, for a call that can share its run."""
    model: object = None
    room: int = 0
    outcome: Future[Any] = field(default_factory=Future)

    @property
    def rows(self) -> int:
        return sum(map(len, (self.batch or {}).values()))


class _Owner:
    def __init__(self) -> None:
        self._process: int | None = None
        self._running = threading.Lock()
        self._runner: int | None = None
        self._hiring = threading.Lock()
        self._worker: threading.Thread | None = None
        self._inbox: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()

    def result(self, call: _Call) -> Any:
        self._process = self._process or os.getpid()
        if self._process != os.getpid():
            raise ModelError(
                "MLX cannot run in a process that was forked after a model was loaded. "
                "Use multiprocessing's spawn method, or fork first."
            )
        if self._runner == threading.get_ident():
            return _performed([call])
        if not self._worker and threading.current_thread() is threading.main_thread():
            return self._alone([call])
        with self._hiring:
            if not self._worker:
                self._worker = threading.Thread(target=self._work, name="mlx-speech", daemon=True)
                self._worker.start()
            # So that what it logs can be traced to its caller.
            call.function = functools.partial(contextvars.copy_context().run, call.function)
            self._inbox.put(call)
        try:
            return call.outcome.result()
        finally:
            call.outcome.cancel()  # After Ctrl-C, if its turn has not come.

    def stop(self) -> None:
        """Let the worker end what it was given. Streams left to the process's exit abort it."""
        with self._hiring:
            if self._worker and self._process == os.getpid():
                self._inbox.put(None)
                try:
                    self._worker.join()
                except KeyboardInterrupt:  # A batch cannot be broken off.
                    for stream in (sys.stdout, sys.stderr):
                        with contextlib.suppress(OSError, ValueError):
                            stream.flush()
                    os._exit(130)
                self._worker = None

    def _alone(self, calls: list[_Call]) -> Any:
        with self._running:
            try:
                self._runner = threading.get_ident()
                return _performed(calls)
            finally:
                self._runner = None

    def _work(self) -> None:
        waiting: list[_Call | None] = []
        while waiting != [None]:
            while not waiting or not self._inbox.empty():
                waiting.append(self._inbox.get())
            self._round(waiting)
        mx.clear_streams()

    def _round(self, waiting: list[_Call | None]) -> None:
        """Every single call, and then one batch: live text should not queue behind uploads."""
        calls = list(filter(None, waiting))
        batches = [call for call in calls if call.batch is not None]
        for group in [*([call] for call in calls if call.batch is None), _sharing(batches)]:
            waiting[:] = (call for call in waiting if call not in group)
            if not (group := [c for c in group if c.outcome.set_running_or_notify_cancel()]):
                continue
            try:
                found = self._alone(group)
            except BaseException as error:
                for call in group:
                    call.outcome.set_exception(error)
            else:
                for call in group:
                    call.outcome.set_result(found)


def _sharing(calls: list[_Call]) -> list[_Call]:
    """The first, and those after it that fit its batch."""
    group = calls[:1]
    for call in calls[1:]:
        rows, room = zip(*((each.rows, each.room) for each in (*group, call)), strict=True)
        if call.model is group[0].model and sum(rows) <= min(room):
            group.append(call)
    return group


def _performed(calls: list[_Call]) -> Any:
    if calls[0].batch is None:
        return calls[0].function()
    return calls[0].function({k: v for call in calls for k, v in (call.batch or {}).items()})


_owner = _Owner()
stop = atexit.register(_owner.stop)


def run(
    function: Callable[Arguments, Result], /, *arguments: Arguments.args, **named: Arguments.kwargs
) -> Result:
    return cast(Result, _owner.result(_Call(functools.partial(function, *arguments, **named))))


def owned(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Marks a function that uses MLX."""

    @functools.wraps(function)
    def on_the_owner(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        return run(function, *arguments, **named)

    return on_the_owner


def cached(function: Callable[..., Result], size: int) -> Callable[..., Result]:
    """A known result waits for no batch, and callers that miss it together compute it once."""
    return functools.lru_cache(size)(owned(functools.lru_cache(size)(function)))


def each(items: Iterator[Result]) -> Iterator[Result]:
    """The items of a generator that uses MLX. Other calls take their turns in between."""
    return iter(lambda: cast(Result, run(lambda: next(items, None))), None)


def together(
    function: Callable[[dict[Key, Rows]], dict[Key, Result]],
    batch: dict[Key, Rows],
    model: object,
    room: int,
) -> dict[Key, Result]:
    """`function(batch)`, in one run with other waiting batches of this model, up to `room` rows."""
    found = _owner.result(_Call(function, batch, model, room))
    return {key: found[key] for key in batch if key in found}


@owned
def free_memory() -> None:
    """Give the system back the memory of models that nothing refers to, and MLX's spare buffers."""
    gc.collect()
    mx.clear_cache()
