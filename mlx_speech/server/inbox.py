"""Live sessions' messages that wait their turn, under one cap for all sessions."""

import asyncio
from collections import deque

LARGEST_BACKLOG = 2**28  # Over an hour of audio.
_OVERHEAD = 64


class Backlog:
    def __init__(self) -> None:
        self.bytes = 0
        self.waiting: set[asyncio.Event] = set()

    def release(self, size: int) -> None:
        self.bytes -= size
        for event in self.waiting:
            event.set()


class Inbox:
    def __init__(self, backlog: Backlog) -> None:
        self._backlog, self._messages = backlog, deque[str | bytes]()
        self._arrived, self._room = asyncio.Event(), asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._messages)

    async def put(self, message: str | bytes) -> None:
        """Returns once there is room for more. A session that has nothing waiting always has."""
        self._messages.append(message)
        self._backlog.bytes += len(message) + _OVERHEAD
        self._arrived.set()
        while self._messages and self._backlog.bytes > LARGEST_BACKLOG:
            self._backlog.waiting.add(self._room)
            self._room.clear()
            await self._room.wait()
        self._backlog.waiting.discard(self._room)

    async def get(self, seconds: float) -> str | bytes | None:
        """None if no message comes within this time."""
        if not self._messages:
            self._arrived.clear()
            try:
                await asyncio.wait_for(self._arrived.wait(), seconds)
            except TimeoutError:
                return None
        self._backlog.release(len(message := self._messages.popleft()) + _OVERHEAD)
        return message

    def close(self) -> None:
        self._backlog.waiting.discard(self._room)
        self._backlog.release(sum(len(each) + _OVERHEAD for each in self._messages))
        self._messages.clear()
