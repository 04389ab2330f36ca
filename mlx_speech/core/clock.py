"""Times as people type them, and the stretches of a recording that they name."""

import math
import re
from collections.abc import Iterable
from typing import Any

from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import OptionError

Spans = tuple[tuple[float, float], ...]
"""Starts and ends in seconds, in order. The last end may be infinite."""

_CLOCK = re.compile(r"(?:(?:(\d{1,6}):)?(\d{1,6}):(?=[0-5]?\d(?!\d)))?(\d{1,9}(?:[.,]\d*)?|\.\d+)")
_LATEST_SECONDS = 10**9


def seconds(name: str, value: Any) -> float:
    """From a number, or text such as `90`, `1:30` or `00:01:30,500`."""
    if isinstance(value, str):
        if not (match := _CLOCK.fullmatch(value.strip())):
            raise OptionError(f"{name} must be seconds or a time such as 1:30, not {value!r}.")
        hours, minutes, rest = (float((part or "0").replace(",", ".")) for part in match.groups())
        return 3600 * hours + 60 * minutes + rest
    check_range(name, math.nan if value is None else value, 0, _LATEST_SECONDS)
    return float(value)


def spans(start: Any, end: Any, clips: Any) -> Spans:
    """Empty for the whole recording."""
    if clips is None:
        edges = [seconds("start", start or 0), *([] if end is None else [seconds("end", end)])]
    elif start is not None or end is not None:
        raise OptionError("clip_timestamps has its own starts and ends. Leave out start and end.")
    else:
        listed = filter(str.strip, clips.split(",")) if isinstance(clips, str) else clips
        listed = listed if isinstance(listed, Iterable) else [listed]
        edges = [seconds("clip_timestamps", each) for each in listed]
    edges += [math.inf] * (len(edges) % 2)
    found = tuple(zip(edges[::2], edges[1::2], strict=True))
    if edges != sorted(edges) or any(first == last for first, last in found):
        raise OptionError("Each end must come after its start, and each start after the last end.")
    return () if found == ((0, math.inf),) else found
