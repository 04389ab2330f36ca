"""Checks that every set of options shares."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from mlx_speech.core.errors import OptionError


def given_options(arguments: Mapping[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """The arguments that are not None. An unknown name is refused."""
    if unknown := sorted(set(arguments) - set(known)):
        raise OptionError(f"Unknown option {unknown[0]!r}. Choose from {', '.join(known)}.")
    return {name: value for name, value in arguments.items() if value is not None}


def check_range(name: str, value: Any, low: float, high: float, *, whole: bool = False) -> None:
    """Refuse anything but None or a number from `low` to `high`."""
    kind: Any = numbers.Integral if whole else numbers.Real
    if value is not None and not (isinstance(value, kind) and low <= value <= high):
        limits = f"from {low} to {high}" if math.isfinite(high) else f"of at least {low}"
        noun = "whole number" if whole else "number"
        raise OptionError(f"{name} must be a {noun} {limits}, not {value!r}.")


def check_sampling(top_k: int | None, top_p: float | None, seed: int | None) -> None:
    check_range("top_k", top_k, 0, math.inf, whole=True)
    check_range("top_p", top_p, 0.001, 1)
    check_range("seed", seed, 0, 2**63, whole=True)


def checked_track(track: int | str | None) -> int | str | None:
    """A number from 1, or a language."""
    if isinstance(track, str) and track[:1].isalpha():
        return track
    number = int(track) if isinstance(track, str) and track.isdecimal() and not track[9:] else track
    check_range("audio_track", number, 1, math.inf, whole=True)
    return number
