"""`evaluate`: models and other programs' transcripts against references."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from mlx_speech.core.aliases import Dtype
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import OptionError, TranscriptError
from mlx_speech.core.files import StrPath
from mlx_speech.core.options import Options, TranscribeOptions
from mlx_speech.evaluation import normalizers
from mlx_speech.evaluation.clips import Clip, Where, checked_column, picked
from mlx_speech.evaluation.layouts import read_hypotheses, read_references
from mlx_speech.evaluation.matching import matched
from mlx_speech.evaluation.report import Evaluation
from mlx_speech.evaluation.scoring import Entry, Scorer

if TYPE_CHECKING:
    from mlx_speech.api.transcriber import Transcriber


def evaluate(
    references: StrPath | None = None,
    *,
    models: Iterable[StrPath | Transcriber] | StrPath = (),
    hypotheses: Iterable[StrPath] | StrPath = (),
    without: Iterable[str] | str = (),
    by: str | None = None,
    where: Where = (),
    normalize: str = "whisper",
    collar: float | None = None,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    adapter_path: StrPath | None = None,
    progress: Callable[[float, float | None], object] | None = None,
    resume: StrPath | None = None,
    **options: Unpack[TranscribeOptions],
) -> Evaluation:
    """Score each model, and each set of transcripts that another program wrote.

    references: a table, a corpus's folder, or a folder of recordings with their texts beside them.
    without: names of options. Each model runs first without them, and then with.
    by: a column, whose values each get a row. where: the values of columns that pick the rows.
    normalize: whisper, english, basic or none. collar: seconds not scored around a turn's edge.
    progress: called with the clips done and their total.
    resume: a folder that keeps the models' transcripts, so that none is made twice.
    language: as for `transcribe`, or "column" for each row's own.
    """
    if normalize not in normalizers.CHOICES:
        choices = ", ".join(normalizers.CHOICES)
        raise OptionError(f"Unknown normalize {normalize!r}. Choose from {choices}.")
    check_range("collar", collar, 0, 60)
    from_column = options.get("language") == "column"
    given: dict[str, Any] = {**options, "language": None} if from_column else {**options}
    checked = Options.parse(given)
    if checked.spans:
        raise OptionError("A reference is of a whole clip. Give stretches as offset and duration.")
    # Their files are read only once.
    given |= checked.from_files
    loading = {
        "dtype": dtype,
        "quantize": quantize,
        "checkpoint": checkpoint,
        "adapter_path": adapter_path,
    }
    sources = _listed(hypotheses)
    models = _listed(models) or ([] if sources else ["auto"])
    idle = checked.changed() - {"language", "hotwords"} | {k for k, v in loading.items() if v}
    if idle and not models:
        what = "An option about speakers" if "speaker_plan" in idle else min(idle)
        raise OptionError(f"{what} is for a model, and none is given. Leave it out.")
    names = (name for each in _listed(without) for name in str(each).split(","))
    left_out = [name.strip().lstrip("-").replace("-", "_") for name in names]
    for name in (name for name in left_out if not (models and {**options, **loading}.get(name))):
        raise OptionError(f"without names {name!r}, which no model is given. Give that option too.")

    written = list(map(read_hypotheses, sources))
    everything = _clips(references, written, models)
    clips = picked(everything, where)
    column = None if by is None else checked_column(by, clips)
    if from_column:
        checked_column("language", clips)
    has_turns = any(clip.turns is not None for clip in clips)
    has_text = any(clip.text is not None for clip in clips)
    if collar is not None and not has_turns:
        raise OptionError("collar is for references in RTTM, and there are none. Leave it out.")
    if not (has_text or has_turns) and len(models) + len(sources) < 2:
        raise TranscriptError(
            f"{references or sources[0]} has no references. Put a text beside each recording, "
            "empty for silence, or give two systems to see where they differ."
        )
    entries = [
        _entry(str(source), everything, each, clips)
        for source, each in zip(sources, written, strict=True)
    ]
    if has_turns and not (has_text and all(entry.has_text for entry in entries)):
        clips, has_text = [clip for clip in clips if clip.turns is not None], False
    for entry in entries:
        if not (entry.has_text if has_text or not has_turns else entry.has_turns):
            cause = next(filter(None, (each.error for each in entry.answers.values())), None)
            wanted = "texts" if has_text or not has_turns else "RTTM, or transcripts with speakers"
            raise TranscriptError(cause or f"{entry.name} has nothing to score. Give {wanted}.")
    if models:
        from mlx_speech.api.contest import Contest  # It loads MLX.

        contest = Contest(clips, given | {"language": options.get("language")}, progress, resume)
        wants_turns = has_turns and bool(checked.speaker_plan or not has_text)
        entries[:0] = contest.run(
            models, loading, left_out, text=has_text or not has_turns, turns=wants_turns
        )
    entries = _named_apart(entries)
    against = None if has_text or has_turns else entries[0].name
    if against or not has_text:
        clips, entries = _restated(clips, entries, as_first=bool(against))
    language = "en" if checked.task == "translate" else checked.language
    scorer = Scorer(
        clips,
        "english" if (normalize, checked.task) == ("whisper", "translate") else normalize,
        language,
        [phrase for phrase, _ in checked.hotwords.wanted],
        collar or 0.0,
    )
    return Evaluation(
        systems=scorer.systems(entries, column, paired=not against),
        by=column,
        normalizers=tuple(sorted(set(scorer.normalizers.values()), reverse=True)),
        collar=collar or 0.0,
        against=against,
    )


def _listed(given: Any) -> list[Any]:
    several = isinstance(given, Iterable) and not isinstance(given, str | os.PathLike)
    return list(given) if several else [] if given is None else [given]


def _clips(references: StrPath | None, written: list[list[Clip]], models: list[Any]) -> list[Clip]:
    if references is not None:
        return read_references(references)
    if models:
        raise OptionError("A model needs recordings. Give their table or their folder.")
    return [replace(clip, text=None, turns=None, error=None) for clip in written[0]]


def _entry(name: str, every: list[Clip], written: list[Clip], wanted: Sequence[Clip]) -> Entry:
    """All rows take part in the matching, so that none gets the transcript of one left out."""
    if len(every) == len(written) == 1 and os.path.isfile(name):  # noqa: PTH113
        return Entry(name, {every[0]: written[0]})
    answers = matched(every, written)
    if answers.keys().isdisjoint(wanted):
        raise TranscriptError(
            f"Nothing in {name} is named after a recording: it has {written[0].name:.200}, and "
            f"the references have {wanted[0].name:.200}. Give each transcript its recording's name."
        )
    return Entry(name, answers)


def _restated(
    clips: Sequence[Clip], entries: list[Entry], *, as_first: bool
) -> tuple[list[Clip], list[Entry]]:
    """The clips with the first system's texts for their references, or else with no texts."""

    def text(clip: Clip) -> str | None:
        answer = entries[0].answers.get(clip)
        return ((answer and answer.text) or "") if as_first else None

    new = {clip: replace(clip, text=text(clip)) for clip in clips}
    return list(new.values()), [
        replace(entry, answers={new[c]: answer for c, answer in entry.answers.items() if c in new})
        for entry in entries
    ]


def _named_apart(entries: list[Entry]) -> list[Entry]:
    seen: Counter[str] = Counter()
    named = []
    for entry in entries:
        seen[entry.name] += 1
        count = seen[entry.name]
        named.append(replace(entry, name=f"{entry.name} ({count})") if count > 1 else entry)
    return named
