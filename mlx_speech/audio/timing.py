"""Keeping a container's timeline: a gap in its timestamps stays, and their jitter does not."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

_SMALLEST_GAP = 0.015  # Less is rounding. It is filled once it adds up.
_LONGEST_GAP, _LONGEST_STEP_BACK = 3600.0, 1.0  # More is a clock that was reset.
_PATIENCE_SECONDS = 2.0


class Timed(Protocol):
    @property
    def time(self) -> float | None: ...
    @property
    def samples(self) -> int: ...
    @property
    def rate(self) -> int: ...


Frame = TypeVar("Frame", bound=Timed)


def with_gaps(frames: Iterable[Frame], due: float | None) -> Iterator[tuple[float, Frame]]:
    """Each frame, after the seconds of silence that go before it. The first is `due` then.

    A frame that is late waits. If those after it catch up, it was jitter.
    """
    waiting: deque[tuple[float, Frame]] = deque()
    shift = jitter = held = lag = 0.0

    def released(gap: float) -> Iterator[tuple[float, Frame]]:
        """The first frame that waits, and the next ones that are on time after it."""
        nonlocal held
        while True:
            _, frame = waiting.popleft()
            held -= frame.samples / frame.rate
            yield (gap if 0 < gap < _LONGEST_GAP else 0.0), frame
            if not waiting or _side(waiting[0][0] - shift):
                return
            gap = 0.0

    for frame in frames:
        time, seconds = frame.time, frame.samples / frame.rate
        due = time if due is None else due
        if time is not None and due is not None:
            lag = time - due
        due = None if due is None else due + seconds
        side = _side(lag - shift)
        while waiting and side != _side(waiting[0][0] - shift):
            jitter = max(jitter, waiting[0][0] - shift)
            yield from released(0.0)
        if not side:
            yield 0.0, frame
            continue
        waiting.append((lag, frame))
        held += seconds
        while waiting and held >= _PATIENCE_SECONDS:
            gap = min((late - shift for late, _ in waiting), key=abs)
            shift += gap
            yield from released(gap)
    while waiting:
        gap = min(late - shift for late, _ in waiting)
        gap *= gap > jitter + _SMALLEST_GAP
        shift += gap
        yield from released(gap)


def _side(lag: float) -> int:
    return int(lag > _SMALLEST_GAP) - int(lag < -_LONGEST_STEP_BACK)
