"""An evaluation in sentences and tables, for the text and the page alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mlx_speech.evaluation import edits
from mlx_speech.evaluation.scores import FileScore, Findings, Interval, Score, System
from mlx_speech.text.tables import Rows, columns

_NORMALIZERS = {
    "english": "Whisper's English normaliser",
    "basic": "Whisper's basic normaliser",
    "none": "no normaliser",
}
_MOST_NAMED = 10
_CONTEXT = 6  # Words or characters kept on either side of a difference.
_MOST_STRETCHES, _LONGEST_STRETCH = 200, 300


def as_text(findings: Findings) -> str:
    parts = [method(findings), columns(of_systems(findings), left=(0,))]
    parts.append("\n".join(verdicts(findings)))
    if findings.by:
        parts.append(columns(of_groups(findings), left=(0, 1)))
    for system in findings.systems:
        if findings.against and (differing := worst(system, _MOST_NAMED)):
            heading = f"Where [-{findings.against}-] and {{+{system.name}+}} differ most:"
            parts.append("\n".join([heading, *(f"- {f.name}: {_marked(f)}" for f in differing)]))
        parts.append("\n- ".join(failures(system)))
    text = "\n\n".join(filter(None, parts)) + "\n"
    return "".join(c if c >= " " or c == "\n" else " " for c in text)  # A terminal obeys those.


def method(findings: Findings) -> str:
    first = findings.systems[0]
    sentence = f"{first.clips:,} clip{'s' * (first.clips != 1)}"
    if findings.normalizers:
        sentence += f" and {first.words:,} word{'s' * (first.words != 1)}, after "
        sentence += " or ".join(map(_NORMALIZERS.__getitem__, findings.normalizers))
    if any(system.der is not None for system in findings.systems):
        sentence += f", with a collar of {findings.collar:g} s"
    if findings.against:
        sentence += f". There are no references, so the rates are distances from {findings.against}"
    if any(system.interval for system in findings.systems):
        sentence += f". Intervals are 95 %, over {first.over}"
    scores = (score for system in findings.systems for score in (system, *system.groups.values()))
    if any(score.rate is not None and not score.interval for score in scores):
        sentence += ". A rate has no interval where one or two speakers, files or passages"
        sentence += " have most of its words"
    return sentence + "."


def verdicts(findings: Findings) -> Iterator[str]:
    first, *others = findings.systems
    for system in others:
        change, measure = _change(system), system.measure.upper()
        if change is None or not system.difference:
            continue
        amount = f"{abs(change):.1f} points {'higher' if change > 0 else 'lower'} than"
        opening = f"The {measure} of {system.name} is {amount if change else 'the same as'} "
        opening += f"that of {first.name}"
        if not (interval := system.difference.interval):
            yield f"{opening}. That is too little speech to tell whether a difference is real."
        elif system.difference.significant:
            yield f"{opening} ({span(interval, '+')}). The difference is real."
        else:
            yield f"{opening} ({span(interval, '+')}). Any difference could be chance."


def failures(system: System) -> list[str]:
    """A heading and then the causes, or nothing."""
    causes = [file.error for file in system.files if file.error]
    more = [f"{len(causes) - _MOST_NAMED:,} more, which the JSON names."] * (
        len(causes) > _MOST_NAMED
    )
    heading = f"{system.name} has nothing for {len(causes):,}, counted as all deletions:"
    return [heading, *causes[:_MOST_NAMED], *more] if causes else []


def span(interval: Interval | None, sign: str = "") -> str:
    return f"{interval[0]:{sign}.1f} to {interval[1]:{sign}.1f}" if interval else ""


def _change(score: Score) -> float | None:
    return getattr(score.difference, score.measure, None)


def _figure(value: float | None, form: str = ".1f") -> str:
    return "" if value is None else format(value, form)


def _count(key: str) -> Callable[[Score], str]:
    return lambda score: "" if score.measure == "der" else f"{getattr(score, key):,}"


def _rate(key: str) -> Callable[[Score], str]:
    return lambda score: _figure(getattr(score, key))


_CELLS: dict[str, Callable[[Any], str]] = {
    "WER %": _rate("wer"),
    "CER %": _rate("cer"),
    "DER %": _rate("der"),
    "Subst.": _count("substitutions"),
    "Del.": _count("deletions"),
    "Ins.": _count("insertions"),
    "Missed %": _rate("missed"),
    "False alarm %": _rate("false_alarm"),
    "Confusion %": _rate("confusion"),
    "Empty": _count("empty"),
    "Silences with words": lambda s: f"{s.invented} of {s.silences}" if s.silences else "",
    "Failed": lambda score: str(score.failed or ""),
    "Hotwords %": _rate("hotword_recall"),
    "Listed WER %": _rate("listed_wer"),
    "Other WER %": _rate("other_wer"),
}


def _rows(cells: dict[str, Callable[[Any], str]], scores: Sequence[Score]) -> list[list[str]]:
    """Without the columns that would be blank."""
    filled = ([heading, *map(cell, scores)] for heading, cell in cells.items())
    return [list(row) for row in zip(*(each for each in filled if any(each[1:])), strict=True)]


def of_systems(findings: Findings) -> Rows:
    leading = f"{findings.systems[0].measure.upper()} %"
    cells = {"System": lambda s: s.name, leading: _CELLS[leading]}
    cells |= {"Interval": lambda s: span(s.interval), **_CELLS}
    cells["× real time"] = lambda system: _figure(system.speed)
    cells["Peak MB"] = lambda system: _figure(system.peak_megabytes, ".0f")
    return _rows(cells, findings.systems[bool(findings.against) :])


def of_groups(findings: Findings) -> Rows:
    systems = findings.systems[bool(findings.against) :]
    pairs = [(system, system.groups[name]) for name in systems[0].groups for system in systems]
    cells: dict[str, Callable[[Any], str]] = {
        "Clips": lambda score: f"{score.clips:,}",
        "Measure": lambda score: score.measure.upper(),
        "%": lambda score: _figure(score.rate),
        "Interval": lambda score: span(score.interval),
        "Difference": lambda score: _figure(_change(score), "+.1f"),
        "Its interval": lambda s: span(s.difference.interval, "+") if s.difference else "",
        "Real": lambda s: ("no", "yes")[s.difference.significant] if s.difference else "",
        **{key: _CELLS[key] for key in ("Empty", "Silences with words", "Failed")},
    }
    header, *rows = _rows(cells, [group for _, group in pairs])
    names = [[(g.name or "(none)") * (s is systems[0]), s.name] for s, g in pairs]
    return [[findings.by or "", "System", *header], *map(list.__add__, names, rows)]


def worst(system: System, count: int) -> list[FileScore]:
    def errors(file: FileScore) -> float:
        return file.tally(measure_of(file))[0]

    return sorted(filter(errors, system.files), key=errors, reverse=True)[:count]


def measure_of(file: FileScore) -> str:
    return "der" if file.reference is None else "cer" if file.unspaced else "wer"


def differences(file: FileScore) -> Iterator[tuple[str, str, str]]:
    """In order: text that both have, or else what only the reference and the system have."""
    joiner = "" if file.unspaced else " "
    texts = (edits.units(text or "", file.unspaced) for text in (file.reference, file.hypothesis))

    def shown(units: Sequence[str], kept: int) -> str:
        short = len(units) <= 2 * kept + 1
        return joiner.join(units if short else [*units[:kept], "…", *units[-kept:]])

    for index, (agree, said, written) in enumerate(edits.stretches(*texts)):
        if index == _MOST_STRETCHES:
            yield "…", "", ""
            return
        if agree:
            yield shown(said, _CONTEXT), "", ""
        else:
            yield "", shown(said, _LONGEST_STRETCH // 2), shown(written, _LONGEST_STRETCH // 2)


def _marked(file: FileScore) -> str:
    return " ".join(
        same + (said and f"[-{said}-]") + (written and f"{{+{written}+}}")
        for same, said, written in differences(file)
    )
