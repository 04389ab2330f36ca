"""A user's usual options, from `config.toml`."""

import os
import typing
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mlx_speech.cli.arguments import MODEL_FILES, Parser
from mlx_speech.core.aliases import RecognizerAlias, VoiceAlias
from mlx_speech.core.errors import OptionError

Parsers = Mapping[str, Callable[[], Parser]]
"""Of the commands that read the file."""

_FILES = {*MODEL_FILES, "hotwords", "grammar", "choices", "replace", "pronounce"}
_HEARING, _SPEAKING = {*typing.get_args(RecognizerAlias)} - {"auto"}, typing.get_args(VoiceAlias)


def path() -> Path:
    """The first that exists by XDG's rules, or else the user's own place."""
    home, others = (os.environ.get(f"XDG_CONFIG_{name}", "") for name in ("HOME", "DIRS"))
    folders = [home if home[:1] == "/" else Path.home() / ".config"]
    folders += (each for each in (others or "/etc/xdg").split(":") if each[:1] == "/")
    files = [Path(folder, "mlx-speech", "config.toml") for folder in folders]
    return next(filter(os.path.exists, files), files[0])


def options(command: str, parsers: Parsers) -> dict[str, Any]:
    """By their names in the parsed arguments. All of the file is checked."""
    if not os.path.exists(file := path()):  # noqa: PTH110
        return {}
    import tomllib

    try:
        entries = tomllib.loads(file.read_text("utf-8-sig"))
        found = dict(_at_the_top(entries, command, parsers, file.parent))
        for name, table in entries.items():
            if not isinstance(table, dict):
                continue
            if name not in parsers:
                raise ValueError(f"[{name}] is no command that reads it")
            own = dict(
                _taken(key, value, name, parsers, file.parent) for key, value in table.items()
            )
            found |= own if name == command else {}
    except (OSError, ValueError, RecursionError) as error:
        quotes = isinstance(error, tomllib.TOMLDecodeError) * ' Text goes in straight "quotes".'
        cause = getattr(error, "strerror", error)
        raise OptionError(f"{file}: {cause}.{quotes} Mend it, or give --no-config.") from error
    return found


def _at_the_top(
    entries: dict[str, Any], command: str, parsers: Parsers, folder: Path
) -> Iterator[tuple[str, Any]]:
    """An entry is for each command that can take it, and there must be one."""
    for key, value in entries.items():
        if isinstance(value, dict):
            continue
        refusal = ValueError(f"no command has an option {key!r}")
        for name in dict.fromkeys([command, *parsers]):
            if parsers[name]().option(key):
                try:
                    taken = _taken(key, value, name, parsers, folder)
                except ValueError as error:
                    refusal = error
                    continue
                yield from [taken] * (name == command)
                break
        else:
            raise refusal


def _taken(key: str, value: Any, command: str, parsers: Parsers, folder: Path) -> tuple[str, Any]:
    parser = parsers[command]()
    if not (option := parser.option(key)):
        raise ValueError(f"{command} has no option {key!r}")
    if option.dest in _FILES:
        value = _beside(value, folder)
    misfits = _HEARING if command == "speak" else () if command == "serve" else _SPEAKING
    if option.dest == "model" and isinstance(value, str) and value in misfits:
        raise ValueError(f"{value} is no model for {command}")
    try:
        return option.dest, parser.value_of(option, value)
    except ValueError as error:
        raise ValueError(f"{key} {error}") from error


def _beside(value: Any, folder: Path) -> Any:
    """A file's name is relative to the configuration."""
    if isinstance(value, list):
        return [_beside(each, folder) for each in value]
    is_there = isinstance(value, str) and os.path.exists(folder / value)  # noqa: PTH110
    return str(folder / value) if is_there else value
