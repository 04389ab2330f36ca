"""Where a command's work on a model runs: in its own process, or in a warm one."""

import argparse
import contextlib
import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

import mlx_speech
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import warm
from mlx_speech.core.checks import check_range

Item = TypeVar("Item")
Work = Callable[[Any, Any], Iterator[Item]]
"""Takes the model, and an object whose methods run in the command. It can be pickled."""

_WARM_ATTEMPTS = 3  # A dying process can still take one call before its socket closes.
_LONGEST_MINUTES = 365 * 24 * 60


def describe(parser: shared.Parser) -> None:
    about = "leave the model loaded for later commands, until so long idle; 0 ends that"
    parser.add_argument("--keep-warm", type=float, metavar="MINUTES", help=about)


class Host:
    def __init__(self, arguments: argparse.Namespace, loader: str) -> None:
        """loader: the name of the public function that loads the model."""
        check_range("keep_warm", minutes := arguments.keep_warm, 0, _LONGEST_MINUTES)
        options = {"model": arguments.model, **shared.load_options(arguments)}
        self._load, self._seconds = functools.partial(_load, loader, options), 60 * (minutes or 0)
        paths = shared.given(arguments, *shared.MODEL_FILES)
        self._process = warm.Process((loader, options), paths.values()) if minutes else None
        self.is_warm = bool(minutes)
        if minutes == 0:
            warm.end_all()

    def results(self, left: Callable[[int], Work[Item]], command: object) -> Generator[Item]:
        """left: the work that remains once so many items have come, should a process die."""
        count = 0
        for process in [self._process] * _WARM_ATTEMPTS if self._process else ():
            items = process.results(self._seconds, self._load, left(count), command)
            with contextlib.suppress(warm.GoneError), contextlib.closing(items):
                for item in items:
                    count += 1
                    yield item
                return
        yield from left(count)(self._load(), command)


def _load(loader: str, options: dict[str, Any]) -> object:
    return getattr(mlx_speech, loader)(**options)
