"""What `evaluate` finds. Rates are in per cent, and None where there is nothing to divide by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlx_speech.core.results import rounded
from mlx_speech.evaluation.clips import Clip
from mlx_speech.evaluation.turns import TurnErrors

Interval = tuple[float, float]


def percent(part: float, whole: float) -> float | None:
    return 100 * part / whole if whole else None


@dataclass(frozen=True, slots=True)
class FileScore:
    """One system on one clip. Both texts are normalised."""

    clip: Clip = field(repr=False)
    reference: str | None = None
    hypothesis: str | None = None
    unspaced: bool = False
    words: int = 0
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    characters: int = 0
    character_errors: int = 0
    hotwords: int = 0
    hotwords_found: int = 0
    listed_words: int = 0
    listed_errors: int = 0
    """Hotwords' words that were missed, or were written where nothing was said."""
    wrote: bool = False
    """Whether there was any word before normalising, which drops such words as "Mm-hmm"."""
    turns: TurnErrors | None = None
    error: str | None = None
    """Why the system has nothing for it."""

    @property
    def name(self) -> str:
        return self.clip.name

    def tally(self, measure: str) -> tuple[float, float]:
        """Its errors, and what they are counted against."""
        if measure == "der":
            return (sum(self.turns[1:]), self.turns.speech) if self.turns else (0, 0)
        if measure == "cer":
            return self.character_errors, self.characters
        return self.substitutions + self.deletions + self.insertions, self.words

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {"name": self.name, "error": self.error}
        if self.reference is not None:
            record |= {key: _short(percent(*self.tally(key))) for key in ("wer", "cer")}
            record |= {key: getattr(self, key) for key in _OF_A_FILE}
        return record | ({"der": _short(percent(*self.tally("der")))} if self.turns else {})


_OF_A_FILE = ("words", "substitutions", "deletions", "insertions", "reference", "hypothesis")


def _short(rate: float | None) -> float | None:
    return rate and round(rate, 3)


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A system's rates less the first system's, on the same clips."""

    wer: float | None
    cer: float | None
    der: float | None
    interval: Interval | None
    significant: bool


@dataclass(frozen=True, kw_only=True)
class Score:
    """One system on a set of clips, from their joined counts."""

    name: str
    measure: str
    """The rate that leads, and that `interval` is of: wer, cer or der."""
    wer: float | None
    cer: float | None
    der: float | None
    interval: Interval | None
    over: str
    """What the interval is over, as "12 speakers"."""
    clips: int
    words: int
    substitutions: int
    deletions: int
    insertions: int
    missed: float | None
    false_alarm: float | None
    confusion: float | None
    empty: int
    """Clips with speech for which nothing was written."""
    silences: int
    invented: int
    """Those of the `silences` for which words were written."""
    failed: int
    hotword_recall: float | None
    listed_wer: float | None
    """On the words of hotwords. `other_wer` is on the rest."""
    other_wer: float | None
    difference: Difference | None

    @property
    def rate(self) -> float | None:
        return getattr(self, self.measure)

    def to_dict(self) -> dict[str, Any]:
        record = {key: getattr(self, key) for key in Score.__annotations__ if key != "difference"}
        return rounded(record | ({"difference": vars(self.difference)} if self.difference else {}))


@dataclass(frozen=True, kw_only=True)
class System(Score):
    groups: Mapping[str, Score] = field(repr=False)
    files: Sequence[FileScore] = field(repr=False)
    speed: float | None = None
    """Seconds of audio for each second of a model's work."""
    peak_megabytes: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            **rounded({"speed": self.speed, "peak_megabytes": self.peak_megabytes}),
            "groups": {name: group.to_dict() for name, group in self.groups.items()},
            "files": [file.to_dict() for file in self.files],
        }


@dataclass(frozen=True, kw_only=True)
class Findings:
    systems: Sequence[System]
    by: str | None
    normalizers: tuple[str, ...]
    collar: float
    against: str | None
    """Without references, the first system, which the others are held against."""
