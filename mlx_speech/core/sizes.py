"""Reading sizes from a configuration, so that a damaged one is refused before anything is built.

Call these inside `assets.checkpoint.reading`, which names the file. The limits are far above any
published model.
"""

import math
from collections.abc import Mapping
from typing import Any

LAYERS = 512
HEAD_SIZE = 1024
WINDOW = 2**14
"""Kernels, transforms, bands and positions: sizes that tables are computed from."""
WIDTH = 2**21


def checked(name: str, value: Any, most: int = WIDTH, least: int = 1) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} is {value!r:.40}, not a whole number from {least} to {most}")
    return value


def size(
    config: Mapping[str, Any], name: str, most: int = WIDTH, default: int | None = None
) -> int:
    missing = default is not None and config.get(name) is None
    return checked(name, default if missing else config[name], most)


def heads(config: Mapping[str, Any], name: str, total: int, default: int | None = None) -> int:
    """A number of heads, which share `total` equally."""
    count = size(config, name, default=default)
    if total % count or total // count > HEAD_SIZE:
        raise ValueError(f"{name} is {count}, which does not divide {total} into heads")
    return count


def number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    if type(value) not in (int, float) or not low <= value < high:
        raise ValueError(f"{name} is {value!r:.40}, which is out of range")
    return float(value)
