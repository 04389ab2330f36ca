"""The options about who speaks: what callers may pass, and their checked form."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from mlx_speech.core.checks import check_range, given_options
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.core.people import KnownSpeakers, Reference, checked_name, references

MOST_SPEAKERS = 100


class DiarizeOptions(TypedDict, total=False):
    speakers: int | None
    min_speakers: int | None
    max_speakers: int | None
    speaker_names: str | Sequence[str] | None
    speaker_model: StrPath | None
    split_channels: bool
    known_speakers: KnownSpeakers | None


@dataclass(frozen=True, kw_only=True)
class SpeakerPlan:
    """How to tell a recording's speakers apart, and what to call them."""

    fewest: int = 1
    most: int = MOST_SPEAKERS
    names: tuple[str, ...] = ()
    model: str | None = None
    by_channel: bool = False
    known: tuple[Reference, ...] = ()

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> "SpeakerPlan":
        given = given_options(arguments, list(DiarizeOptions.__annotations__))
        counts = sorted(given.keys() & {"speakers", "min_speakers", "max_speakers"})
        for name in counts:
            check_range(name, given[name], 1, MOST_SPEAKERS, whole=True)
        if "speakers" in counts and counts[1:]:
            raise OptionError(f"speakers is the exact number. Leave out {counts[0]}.")
        if not isinstance(model := given.get("speaker_model"), str | os.PathLike | None):
            raise OptionError(f"speaker_model must be a hub id, folder or file, not {model!r}.")
        if given.get("split_channels") and (counts or model):
            idle = counts[0] if counts else "speaker_model"
            raise OptionError(f"With split_channels each channel is a speaker. Leave out {idle}.")
        if "known_speakers" in given and (given.get("split_channels") or "speaker_names" in given):
            other = "speaker_names" if "speaker_names" in given else "split_channels"
            raise OptionError(f"known_speakers names people by their voices. Leave out {other}.")
        return cls(
            known=references(given.get("known_speakers", {})),
            fewest=int(given.get("speakers", given.get("min_speakers", 1))),
            most=int(given.get("speakers", given.get("max_speakers", MOST_SPEAKERS))),
            names=_parse_names(given["speaker_names"]) if "speaker_names" in given else (),
            model=None if model is None else os.fspath(model),
            by_channel=bool(given.get("split_channels")),
        )

    def __post_init__(self) -> None:
        if self.fewest > self.most:
            raise OptionError(
                f"min_speakers is {self.fewest}, above max_speakers of {self.most}. Swap them."
            )
        if self.names and not self.fewest <= len(self.names) <= self.most:
            few = len(self.names) < self.fewest
            bound = "" if self.fewest == self.most else "at least " if few else "at most "
            raise OptionError(
                f"speaker_names has {len(self.names)}, but the number of speakers is "
                f"{bound}{self.fewest if few else self.most}. Give one name for each."
            )


def _parse_names(given: Any) -> tuple[str, ...]:
    entries = re.split("[,，、]", given) if isinstance(given, str) else given
    entries = list(entries) if isinstance(entries, Iterable) else [entries]
    if not all(isinstance(entry, str) for entry in entries):
        raise OptionError(f"speaker_names must be a list of names, not {given!r:.60}.")
    names = tuple(map(checked_name, entries))
    if "" in names:
        raise OptionError('speaker_names has an empty name. Write them as in "Ada,Ben".')
    if len({name.replace(" ", "_") for name in names}) < len(names):  # As RTTM writes them.
        raise OptionError("speaker_names has a name twice. Give each speaker their own.")
    return names
