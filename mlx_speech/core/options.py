"""Transcription options: what callers may pass, and the checked form that the pipeline uses."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from mlx_speech.core import clock
from mlx_speech.core.checks import check_range, check_sampling, checked_track, given_options
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.core.grammars import Choices, parse_grammar
from mlx_speech.core.hotwords import Boosts, Hotlist, Hotwords, parse_hotwords
from mlx_speech.core.languages import chinese_script, language_code
from mlx_speech.core.replacements import Pairs, Replacements, check_dictation, parse_replacements
from mlx_speech.core.speakers import DiarizeOptions, SpeakerPlan

_DEFAULT_BEAM = 4
_SAMPLING = {"temperature", "top_k", "top_p"}


class TranscribeOptions(DiarizeOptions, total=False):
    """The keyword arguments of `transcribe` and its kin. See docs/python.md."""

    language: str | None
    languages: Sequence[str] | None
    task: Literal["transcribe", "translate"]
    prompt: str | None
    hotwords: Hotwords | None
    grammar: StrPath | None
    choices: Choices | None
    logits_processors: Sequence[Callable[[Any, Any], Any]] | None
    sampler: Callable[[Any], Any] | None
    beam_size: int | None
    patience: float
    length_penalty: float | None
    n_best: int
    lm: StrPath | None
    lm_weight: float
    temperature: float | Sequence[float] | None
    top_k: int
    top_p: float
    seed: int
    max_tokens: int | None
    word_timestamps: bool
    single_pass: bool
    vad: StrPath | bool | None
    batch_size: int | None
    diarize: bool
    start: float | str | None
    end: float | str | None
    clip_timestamps: str | Sequence[float] | None
    remove_fillers: bool
    audio_track: int | str | None
    replace: Replacements | None
    digits: bool
    spoken_punctuation: bool
    max_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checked and hashable: inputs with equal options can share a batch."""

    language: str | None = None
    script: str | None = None
    """Hans or Hant, where the language was given with a script or a region."""
    languages: tuple[str, ...] = ()
    task: str = "transcribe"
    prompt: str | None = None
    hotwords: Hotlist = Hotlist()  # noqa: RUF009
    grammar: str | None = None
    """Its text."""
    logits_processors: tuple[Callable[[Any, Any], Any], ...] = ()
    sampler: Callable[[Any], Any] | None = None
    beam_size: int | None = None
    patience: float = 1.0
    length_penalty: float | None = None
    n_best: int = 1
    lm: str | None = None
    lm_weight: float = 0.1
    temperature: tuple[float, ...] = ()
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0
    max_tokens: int | None = None
    word_timestamps: bool = False
    single_pass: bool = False
    vad: str | None = None
    batch_size: int | None = None
    speaker_plan: SpeakerPlan | None = None
    spans: clock.Spans = ()
    remove_fillers: bool = False
    audio_track: int | str | None = None
    replace: Pairs = ()
    digits: bool = False
    spoken_punctuation: bool = False
    max_seconds: float | None = None
    again: bool = False
    """For the guard's second reading, in which a model may try harder."""

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> "Options":
        given = given_options(arguments, list(TranscribeOptions.__annotations__))
        given["speaker_plan"] = _take_speaker_plan(given)
        given["spans"] = clock.spans(
            *(given.pop(n, None) for n in ("start", "end", "clip_timestamps"))
        )
        if isinstance(given.get("vad"), bool):
            given["vad"] = None if given["vad"] else "off"
        for name in ("lm", "vad"):
            if isinstance(given.get(name), os.PathLike):
                given[name] = os.fspath(given[name])
        for name in ("language", "prompt", "lm", "vad"):
            if not isinstance(given.get(name), str | None):
                raise OptionError(f"{name} must be text, not {given[name]!r}.")
        language = given.pop("language", "auto")
        if language != "auto":
            given |= {"language": language_code(language), "script": chinese_script(language)}
        given |= _languages(given.pop("languages", ()), given.get("language"))
        given["audio_track"] = checked_track(given.get("audio_track"))
        given["prompt"] = given.get("prompt", "").strip() or None
        given["hotwords"] = parse_hotwords(given.get("hotwords", ()))
        given["replace"] = parse_replacements(given.get("replace", {}))
        given["grammar"] = parse_grammar(given.get("grammar"), given.pop("choices", None))
        given |= _functions(given.get("logits_processors", ()), given.get("sampler"))
        ladder = given.get("temperature", ())
        given["temperature"] = tuple(ladder) if isinstance(ladder, Iterable) else (ladder,)
        return cls(**given)

    def __post_init__(self) -> None:
        if self.task not in ("transcribe", "translate"):
            raise OptionError(f"Unknown task {self.task!r}. Choose transcribe or translate.")
        for temperature in self.temperature:
            check_range("temperature", math.nan if temperature is None else temperature, 0, 10)
        check_sampling(self.top_k, self.top_p, self.seed)
        check_range("beam_size", self.beam_size, 1, 64, whole=True)
        check_range("n_best", self.n_best, 1, self.beam_size or 64, whole=True)
        check_range("patience", self.patience, 0.1, 10)
        check_range("length_penalty", self.length_penalty, 0, 2)
        check_range("lm_weight", self.lm_weight, 0, 10)
        check_range("max_tokens", self.max_tokens, 1, 2048, whole=True)
        check_range("batch_size", self.batch_size, 1, 256, whole=True)
        check_range("max_seconds", self.max_seconds, 0, math.inf)
        self._check_combinations()

    def _check_combinations(self) -> None:
        if self.task == "transcribe":
            check_dictation(self.language, self.digits, self.spoken_punctuation)
        if self.beams(for_hotwords=True) == 1:
            self.refuse_search_options()
        if "lm_weight" in self.changed() and not self.lm:
            raise OptionError("lm_weight needs a language model. Give lm as well.")
        if self.single_pass and self.vad not in (None, "off"):
            raise OptionError("single_pass uses no voice detector. Leave out vad.")
        if self.speaker_plan and (clashing := self.changed() & {"single_pass", "n_best"}):
            raise OptionError(
                f"{min(clashing)} keeps a chunk whole, so it cannot name speakers. Leave it out."
            )
        if self.grammar and (clashing := self.changed() & {"single_pass", "n_best"}):
            raise OptionError(f"{min(clashing)} does not go with a grammar. Leave it out.")
        if self.sampler and (self.beams(for_hotwords=True) > 1 or self.changed() & _SAMPLING):
            raise OptionError(
                "A sampler chooses each token alone. Leave out temperature, top_k and top_p, "
                "and what asks for a beam search, such as a hotword's boost."
            )
        if self.samples_first and self.beams(for_hotwords=False) > 1:
            raise OptionError("Beam search does not sample. Leave temperature at 0.")

    def refuse_search_options(self) -> None:
        if idle := self.changed() & {"patience", "length_penalty", "lm"}:
            raise OptionError(f"{min(idle)} needs a beam search. Set beam_size to 2 or more.")

    @property
    def samples_first(self) -> bool:
        """Whether the first attempt at a chunk samples."""
        return bool(self.temperature) and self.temperature[0] > 0

    @property
    def stands_as_searched(self) -> bool:
        """Whether no reading may be changed afterwards. All hotwords are then boosted."""
        return self.single_pass or self.n_best > 1

    @property
    def boosted(self) -> Boosts:
        return self.hotwords.wanted if self.stands_as_searched else self.hotwords.for_a_search

    @property
    def from_files(self) -> dict[str, Any]:
        """The keywords that may have named files, as read. A pipe can be read only once."""
        phrases = {"hotwords": self.hotwords, "replace": dict(self.replace)}
        return phrases | {"grammar": self.grammar, "choices": None}

    @property
    def detects_voice(self) -> bool:
        return not self.single_pass and self.vad != "off"

    @property
    def by_channel(self) -> bool:
        return bool(self.speaker_plan and self.speaker_plan.by_channel)

    def beams(self, *, for_hotwords: bool) -> int:
        """The beam width. `for_hotwords`: whether the model's hotwords need a search."""
        tuned = self.hotwords and (self.patience != 1 or self.length_penalty is not None)
        boosts = self.hotwords.unwanted or (for_hotwords and (self.boosted or tuned))
        wanted = self.lm or self.n_best > 1 or boosts
        return self.beam_size or (max(_DEFAULT_BEAM, self.n_best) if wanted else 1)

    def among_languages(self, heard: Mapping[str, float]) -> Mapping[str, float]:
        """The probabilities of those languages that the caller allows."""
        return {code: p for code, p in heard.items() if code in self.languages} or heard

    def changed(self) -> set[str]:
        """Names of the options that ask for something other than the default."""
        names = {f.name for f in fields(self) if getattr(self, f.name) != f.default}
        return names if any(self.temperature) else names - {"temperature"}


class _ByIdentity:
    """Options are hashed, and a caller's function need not be hashable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arrays: Any) -> Any:
        return self._function(*arrays)


def _functions(processors: Any, sampler: Any) -> dict[str, Any]:
    listed: list[Any] = list(processors) if isinstance(processors, Iterable) else [None]
    if not all(map(callable, listed)):
        raise OptionError("logits_processors must be a list of functions of (tokens, logits).")
    if not (sampler is None or callable(sampler)):
        raise OptionError("sampler must be a function, such as make_sampler gives.")
    own = None if sampler is None else _ByIdentity(sampler)
    return {"logits_processors": tuple(map(_ByIdentity, listed)), "sampler": own}


def _languages(names: str | Sequence[str], language: str | None) -> dict[str, Any]:
    listed = names.split(",") if isinstance(names, str) else names
    if not (isinstance(listed, Iterable) and all(isinstance(name, str) for name in listed)):
        raise OptionError(f"languages must be a list of codes or names, not {names!r}.")
    codes = tuple(dict.fromkeys(map(language_code, listed)))
    if language and codes and language not in codes:
        raise OptionError("language is not one of languages. Give only one of the two options.")
    if language or not codes:
        return {}
    return {"languages": codes} if codes[1:] else {"language": codes[0]}


def _take_speaker_plan(given: dict[str, Any]) -> SpeakerPlan | None:
    """Any option about speakers asks for them."""
    diarize = given.pop("diarize", False) or "known_speakers" in given
    plan = SpeakerPlan.parse(
        {name: given.pop(name, None) for name in DiarizeOptions.__annotations__}
    )
    if diarize and plan.by_channel:
        raise OptionError("diarize tells speakers by voice, split_channels by channel. Choose one.")
    return plan if diarize or plan != SpeakerPlan() else None
