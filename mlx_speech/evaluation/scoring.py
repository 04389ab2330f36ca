"""From references and what each system wrote, to counts, rates and intervals."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlx_speech.evaluation import edits, intervals
from mlx_speech.evaluation.clips import Clip
from mlx_speech.evaluation.normalizers import is_unspaced, languages_of, normalized, normalizer_for
from mlx_speech.evaluation.scores import Difference, FileScore, Interval, Score, System, percent
from mlx_speech.evaluation.turns import TurnErrors, turn_errors

_MEASURES = ("wer", "cer", "der")


@dataclass(frozen=True)
class Entry:
    """What one system wrote for each reference."""

    name: str
    answers: Mapping[Clip, Clip]
    speed: float | None = None
    peak_megabytes: float | None = None

    @property
    def has_text(self) -> bool:
        return any(answer.text is not None for answer in self.answers.values())

    @property
    def has_turns(self) -> bool:
        return any(answer.turns is not None for answer in self.answers.values())


class Scorer:
    def __init__(
        self,
        clips: Sequence[Clip],
        normalize: str,
        language: str | None,
        hotwords: Sequence[str],
        collar: float,
    ) -> None:
        self._clips, self._language, self._collar = clips, language, collar
        self._languages = languages_of((c for c in clips if c.text is not None), language)
        self.normalizers = {
            c: normalizer_for(normalize, code) for c, code in self._languages.items()
        }
        self._references = {
            clip: self._normalized(clip.text or "", clip) for clip in self._languages
        }
        self._hotwords = functools.cache(
            lambda *how: edits.Phrases(normalized(each, *how) for each in hotwords)
        )

    def _normalized(self, text: str, clip: Clip) -> str:
        return normalized(text, self.normalizers[clip], self._languages[clip])

    def systems(self, entries: Sequence[Entry], by: str | None, *, paired: bool) -> list[System]:
        """`paired`: whether each further system gets its difference from the first."""
        scored = [self._files(entry) for entry in entries]
        members = defaultdict(list)
        for index, clip in enumerate(self._clips if by else ()):
            members[clip.value(by or "")].append(index)
        found = []
        for entry, files in zip(entries, scored, strict=True):
            first = scored[0] if paired and files is not scored[0] else None
            groups = {
                name: _score(name, [files[i] for i in own], first and [first[i] for i in own])
                for name, own in sorted(members.items())
            }
            whole = vars(_score(entry.name, files, first))
            whole = whole | {"speed": entry.speed, "peak_megabytes": entry.peak_megabytes}
            found.append(System(**whole, groups=groups, files=files))
        return found

    def _files(self, entry: Entry) -> list[FileScore]:
        files, has_turns = [], entry.has_turns or not self._references
        for clip in self._clips:
            answer = entry.answers.get(clip) or replace(clip, text=None, turns=None)
            if clip.text is None:
                file, lacking = FileScore(clip), answer.turns is None and answer.text is None
            else:
                file, lacking = self._words(clip, answer.text or ""), answer.text is None
            if clip.turns is not None and has_turns:
                file = replace(
                    file, turns=turn_errors(clip.turns, answer.turns or (), self._collar)
                )
            if lacking:
                file = replace(file, error=answer.error or f"{clip.name} has no transcript.")
            files.append(file)
        return files

    def _words(self, clip: Clip, text: str) -> FileScore:
        reference = self._references[clip]
        hypothesis = reference if text == clip.text else self._normalized(text, clip)
        unspaced = is_unspaced(clip, self._language)
        said, written = (t.replace(" ", "") if unspaced else t for t in (reference, hypothesis))
        hotwords = self._hotwords(self.normalizers[clip], self._languages[clip])
        wanted = hotwords.count(reference)
        return FileScore(
            clip,
            reference,
            hypothesis,
            unspaced,
            len(reference.split()),
            *edits.word_errors(reference, hypothesis),
            characters=len(said),
            character_errors=edits.character_errors(said, written),
            hotwords=wanted.total(),
            hotwords_found=(wanted & hotwords.count(hypothesis)).total() if wanted else 0,
            listed_words=sum(map(hotwords.words.__contains__, reference.split())),
            listed_errors=hotwords.errors(reference, hypothesis),
            wrote=any(map(str.isalnum, text)),
        )


def _score(name: str, files: Sequence[FileScore], first: Sequence[FileScore] | None) -> Score:
    measure, rates = _leading(files), _rates(files)
    over, clusters = _clusters(files, measure)
    turns = TurnErrors(*map(sum, zip(*(file.turns for file in files if file.turns), strict=True)))
    answered = [file for file in files if not file.error]
    interval = _in_per_cent(intervals.of_a_rate(clusters))

    def total(key: str) -> int:
        return sum(getattr(file, key) for file in files)

    errors = sum(file.tally("wer")[0] for file in files)
    return Score(
        name=name,
        measure=measure,
        **rates,
        interval=interval,
        over=f"{len(clusters):,} {over}",
        clips=len(files),
        words=total("words"),
        substitutions=total("substitutions"),
        deletions=total("deletions"),
        insertions=total("insertions"),
        missed=percent(turns.missed, turns.speech),
        false_alarm=percent(turns.false_alarm, turns.speech),
        confusion=percent(turns.confusion, turns.speech),
        empty=sum(bool(file.reference) and not file.wrote for file in answered),
        silences=sum(map(_is_silence, files)),
        invented=sum(_is_silence(file) and file.wrote for file in answered),
        failed=len(files) - len(answered),
        hotword_recall=percent(total("hotwords_found"), total("hotwords")),
        listed_wer=percent(total("listed_errors"), listed := total("listed_words")),
        other_wer=percent(errors - total("listed_errors"), total("words") - listed)
        if listed
        else None,
        difference=_difference(rates, clusters, first, measure) if first else None,
    )


def _is_silence(file: FileScore) -> bool:
    return file.reference == "" and not any(map(str.isalnum, file.clip.text or ""))


def _leading(files: Sequence[FileScore]) -> str:
    if all(file.reference is None for file in files):
        return "der"
    # A character of an unspaced script says about as much as a word.
    unspaced = sum(file.characters for file in files if file.unspaced)
    return "cer" if unspaced > sum(file.words for file in files if not file.unspaced) else "wer"


def _rates(files: Sequence[FileScore]) -> dict[str, float | None]:
    return {key: percent(*_joined(file.tally(key) for file in files)) for key in _MEASURES}


def _joined(tallies: Iterable[tuple[float, float]]) -> tuple[float, float]:
    errors, sizes = zip(*tallies, strict=True)
    return sum(errors), sum(sizes)


def _clusters(files: Sequence[FileScore], measure: str) -> tuple[str, np.ndarray]:
    """What errs together, and the (clusters, 2) errors and sizes. Each system has the same."""
    files = [
        file for file in files if (file.turns if measure == "der" else file.reference) is not None
    ]
    if len(files) == 1 and measure != "der":
        texts = (files[0].reference or "", files[0].hypothesis or "")
        said, written = (edits.units(text, measure == "cer") for text in texts)
        return "passages", np.array(edits.by_passage(said, written), float).reshape(-1, 2)
    tallies = np.array([file.tally(measure) for file in files], float).reshape(-1, 2)
    # Stretches of one recording whose speaker is not known are likely to be one person's.
    for kind, keys in (
        ("speakers", [file.clip.speaker or (file.clip.audio,) for file in files]),
        ("files", [file.name for file in files]),
    ):
        rows = {key: row for row, key in enumerate(dict.fromkeys(keys))}
        if len(rows) > 1:
            clusters = np.zeros((len(rows), 2))
            np.add.at(clusters, [rows[key] for key in keys], tallies)
            return kind if any(file.clip.speaker for file in files) else "files", clusters
    return "files", tallies


def _in_per_cent(interval: Interval | None) -> Interval | None:
    return interval and (100 * interval[0], 100 * interval[1])


def _difference(
    rates: Mapping[str, float | None],
    clusters: np.ndarray,
    first: Sequence[FileScore],
    measure: str,
) -> Difference:
    theirs = _clusters(first, measure)[1]
    paired = len(theirs) == len(clusters)
    interval = (
        _in_per_cent(intervals.of_a_difference(clusters - theirs * (1, 0))) if paired else None
    )
    less = {
        key: None if rate is None or (own := rates[key]) is None else own - rate
        for key, rate in _rates(first).items()
    }
    significant = interval is not None and not interval[0] <= 0 <= interval[1]
    return Difference(**less, interval=interval, significant=significant)
