"""Results. All are frozen, and all times are seconds from the start of the input."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from mlx_speech.core.styles import CueStyle, FileStyle

_MOST_LANGUAGES = 5
_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Word:
    """`word` keeps its leading space, so that a segment's words join to its text."""

    word: str
    start: float
    end: float
    probability: float
    speaker: str | None = None
    heard: bool = True
    """False for a word of an aligned script that is not in the recording."""


@dataclass(frozen=True)
class Turn:
    """A stretch of one person's speech."""

    start: float
    end: float
    speaker: str
    score: float | None = None
    """For a known speaker: how like theirs this voice is, up to 1."""


@dataclass(frozen=True)
class Token:
    """One token of a transducer's output, with its own time."""

    id: int
    text: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True)
class Alternative:
    """One of the n best readings of a segment. A higher `score` ranks first."""

    text: str
    tokens: tuple[int, ...]
    score: float
    logprob: float
    lm_logprob: float | None = None


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A phrase or sentence. `text` keeps its leading space, so that segments join to a text."""

    id: int = 0
    start: float
    end: float
    text: str
    tokens: tuple[int, ...] = ()
    token_logprobs: tuple[float, ...] = ()
    """One for each of `tokens`."""
    words: tuple[Word, ...] = ()
    timed_tokens: tuple[Token, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    language: str | None = None
    temperature: float = 0.0
    avg_logprob: float = 0.0
    no_speech_prob: float = 0.0
    speaker: str | None = None
    cue: bool = False
    """Whether it is a subtitle already, whose times and line breaks are to be kept."""
    style: CueStyle | None = field(default=None, compare=False)
    paragraph: bool | None = None
    """Whether it opens a paragraph, where someone has decided that."""
    in_grammar: bool | None = None
    """None without a grammar."""
    corrections: tuple[tuple[str, str], ...] = ()
    """What was heard, and what a person wrote for it. The first is empty if they are unlike."""

    def __repr__(self) -> str:
        return f"<Segment {self.start:.2f}-{self.end:.2f} s: {_shortened(self.text)!r}>"


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """`language` is None where it was neither given nor detected."""

    text: str = field(default="", init=False, compare=False)
    """A field, so that whatever takes dataclasses finds it."""
    segments: tuple[Segment, ...]
    duration: float
    language: str | None = None
    language_probabilities: Mapping[str, float] = field(default_factory=dict, hash=False)
    model: str = ""
    speaker_scores: Mapping[str, float] = field(default_factory=dict, hash=False)
    """For each known speaker who was named."""
    style: FileStyle | None = field(default=None, compare=False)
    in_grammar: bool | None = None
    """Whether there is text, and all of it is in the grammar. None without one."""
    recording: str | None = field(default=None, compare=False)
    """Its path from the folder of the file that this was read from."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", "".join(each.text for each in self.segments).strip())

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, as in a JSON file: a superset of OpenAI's verbose JSON."""
        likeliest = list(self.language_probabilities.items())[:_MOST_LANGUAGES]
        return {
            "text": self.text,
            "language": self.language,
            "duration": round(self.duration, 3),
            "model": self.model,
            "language_probabilities": rounded(dict(likeliest)),
            "segments": [_segment_as_json(segment) for segment in self.segments],
            **({"speaker_scores": dict(self.speaker_scores)} if self.speaker_scores else {}),
            **({} if self.in_grammar is None else {"in_grammar": self.in_grammar}),
            **({"recording": self.recording} if self.recording else {}),
            **({"style": rounded(asdict(self.style))} if self.style else {}),
        }

    def __repr__(self) -> str:
        count = f"{len(self.segments)} segment{'s' * (len(self.segments) != 1)}"
        facts = filter(None, (f"{self.duration:.1f} s", self.language, count))
        return f"<Transcript {', '.join(facts)}: {_shortened(self.text)!r}>"


@dataclass(frozen=True)
class TurnEdge:
    """The moment at which a live speaker's voice started or stopped."""

    kind: Literal["start", "end"]
    seconds: float


@dataclass(frozen=True)
class LiveUpdate:
    """`committed` words are new and final; `tentative` text replaces the last update's."""

    committed: tuple[Word, ...]
    tentative: str
    audio_seconds: float
    events: tuple[Word | TurnEdge, ...] = ()
    """The committed words again, with the starts and ends of turns in their places."""
    turns: tuple[Turn, ...] = ()
    """With speakers: who spoke when, in the stretch that was just labelled."""
    in_grammar: bool | None = None
    """With a grammar, and committed words: whether all of those are in it."""
    language: str | None = None
    """That which was given or last detected."""

    @property
    def text(self) -> str:
        """The newly committed text."""
        return "".join(word.word for word in self.committed)


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"


def compression_ratio(text: str) -> float:
    data = text.encode()
    return len(data) / len(zlib.compress(data))


def word_as_json(word: Word) -> dict[str, Any]:
    record = dict(vars(word))
    if word.speaker is None:
        del record["speaker"]
    if word.heard:
        del record["heard"]
    return record


def _segment_as_json(segment: Segment) -> dict[str, Any]:
    record: dict[str, Any] = asdict(replace(segment, words=()))
    record |= {"words": list(map(word_as_json, segment.words))}
    for optional in (
        "token_logprobs",
        "words",
        "timed_tokens",
        "alternatives",
        "speaker",
        "cue",
        "style",
        "corrections",
    ):
        if not record[optional]:
            del record[optional]
    if segment.style:
        record["style"] = {key: value for key, value in vars(segment.style).items() if value}
    for undecided in (name for name in ("paragraph", "in_grammar") if record[name] is None):
        del record[undecided]
    seek, ratio = round(segment.start * 100), compression_ratio(segment.text)
    return rounded(record | {"seek": seek, "compression_ratio": ratio})


def rounded(value: Any) -> Any:
    """With three decimals throughout: further digits vary with the batch and mean nothing."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value
