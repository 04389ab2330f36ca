"""A recording, or a stretch of one, with what someone wrote down for it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import expanded
from mlx_speech.core.results import Turn

Where = Mapping[str, str | Sequence[str]] | Sequence[str] | str

_SPEAKER_COLUMNS = ("speaker", "speaker_id", "client_id")
_LANGUAGE_COLUMNS = ("language", "locale", "lang")


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    name: str
    """Its own within a set of clips."""
    audio: str
    """As its source spells the path."""
    folder: Path
    """Where its source lies."""
    text: str | None = None
    """Empty where nothing is said, and None where nothing is known."""
    turns: Sequence[Turn] | None = None
    start: float = 0.0
    end: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    error: str | None = None
    """Why what was written for it cannot be had."""

    @property
    def path(self) -> Path:
        """Common Voice leaves `clips/` out of its paths, and Kaldi's count from the recipe."""
        given = expanded(self.audio.replace("\\", "/"))
        above = self.folder.absolute().parents[:2]
        places = [self.folder, self.folder / "clips", Path(), *above]
        return next((p / given for p in places if os.path.exists(p / given)), self.folder / given)  # noqa: PTH110

    @property
    def speaker(self) -> str | None:
        return next(filter(None, map(self.columns.get, _SPEAKER_COLUMNS)), None)

    @property
    def language(self) -> str | None:
        return next(filter(None, map(self.columns.get, _LANGUAGE_COLUMNS)), None)

    def value(self, column: str) -> str:
        """`folder`, `speaker` and `language` need no column of that very name."""
        if column in self.columns:
            return self.columns[column]
        if column == "folder":
            return self.audio.replace("\\", "/").rpartition("/")[0]
        return {"speaker": self.speaker, "language": self.language}.get(column) or ""


def column_name(heading: str) -> str:
    return "_".join(heading.casefold().replace("-", " ").split())


def checked_column(heading: str, clips: Sequence[Clip]) -> str:
    column = column_name(heading)
    if column != "folder" and not any(column in c.columns or c.value(column) for c in clips):
        known = ", ".join(dict.fromkeys([*clips[0].columns, "folder"]))
        raise OptionError(f"The references have no column {heading!r}. Choose from {known:.200}.")
    return column


def picked(clips: Sequence[Clip], where: Where) -> Sequence[Clip]:
    """The clips that have, in each column named, one of the values named for it."""
    wanted: dict[str, set[str]] = {}
    for heading, value in _conditions(where):
        wanted.setdefault(checked_column(heading, clips), set()).add(value.strip().casefold())
    for column, values in wanted.items():
        known = dict.fromkeys(clip.value(column) for clip in clips)
        if not (clips := [clip for clip in clips if clip.value(column).casefold() in values]):
            raise OptionError(
                f"No row is left whose {column} is {min(values)!r}. "
                f"Choose from {', '.join(known):.200}."
            )
    return clips


def _conditions(where: Where) -> Iterable[tuple[str, str]]:
    if isinstance(where, Mapping):
        for column, values in where.items():
            several = isinstance(values, list | tuple | set)
            yield from ((column, str(value)) for value in (values if several else [values]))
        return
    for condition in [where] if isinstance(where, str) else where:
        column, equals, value = str(condition).partition("=")
        if not equals:
            raise OptionError(f"Write where as COLUMN=VALUE, not {condition!r}.")
        yield column, value
