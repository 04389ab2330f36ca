"""Making the next batch on another thread, while the model works on this one."""

import contextvars
import threading
from collections.abc import Generator
from typing import Generic, TypeVar

Item = TypeVar("Item")
READER = "mlx-speech reader"


class Ahead(Generic[Item]):
    """A generator's items, at most one batch early. It must not use MLX.

    Each batch has a thread of its own, so an abandoned job leaves nothing waiting.
    """

    def __init__(self, items: Generator[Item]) -> None:
        self._items = items
        self._ready: list[Item] = []
        self._error: BaseException | None = None
        self._ended = False
        self._idle = threading.Event()
        self._idle.set()

    def take(self, count: int, then: int | None = None) -> list[Item]:
        """Fewer only at the end. The generator's error is raised when its turn comes.

        then: how many to make meanwhile, if not as many again.
        """
        self._wait()
        self._start(count)
        self._wait()
        if self._error and len(self._ready) < count:
            raise self._error
        taken, self._ready = self._ready[:count], self._ready[count:]
        self._start(then or count)
        return taken

    def close(self) -> None:
        self._ended = True
        self._wait()
        self._ready = []
        self._items.close()

    def _wait(self) -> None:
        self._idle.wait()

    def _start(self, count: int) -> None:
        if not self._ended and len(self._ready) < count:
            self._idle.clear()
            try:
                run = contextvars.copy_context().run  # What it logs is its caller's.
                threading.Thread(target=run, args=[self._fill, count], name=READER).start()
            except RuntimeError:  # Python 3.12 starts none once the main thread has ended.
                self._fill(count)

    def _fill(self, count: int) -> None:
        try:
            while not self._ended and len(self._ready) < count:
                self._ready.append(next(self._items))
        except StopIteration:
            self._ended = True
        except BaseException as error:
            self._ended, self._error = True, error
        finally:
            self._idle.set()
