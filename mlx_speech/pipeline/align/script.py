"""A script's words with the times of those that were heard."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Indel, Levenshtein

from mlx_speech.core.errors import TranscriptError
from mlx_speech.core.results import Segment, Transcript, Word
from mlx_speech.pipeline.align import lines, retiming
from mlx_speech.pipeline.align.checking import Checker
from mlx_speech.pipeline.align.matching import Side, Step, steps
from mlx_speech.text.breaks import split_words
from mlx_speech.text.sentences import ends_clause, ends_sentence
from mlx_speech.text.timeline import in_order_of_speech, sentences_of
from mlx_speech.text.words import spelling, spread, timed_words

logger = logging.getLogger(__name__)

MOST_WORDS = 1_000_000
_LEAST_AGREEMENT = 0.25  # Under this share of equal words, the script is of another recording.
_PAUSE_SECONDS = 0.3  # Longer than the gap between two words of a phrase.
_SECONDS_A_LETTER = 0.05  # Brisk speech, for words that were not heard.


def check_script(script: str | Transcript) -> None:
    text = script if isinstance(script, str) else script.text
    if not any(map(str.isalnum, text)):
        raise TranscriptError("The script has no words. Give the text that is spoken.")
    if len(text.split()) > MOST_WORDS:
        raise TranscriptError(
            f"The script has over {MOST_WORDS} words. Split it and its recording."
        )


def aligned(
    script: str | Transcript, heard: Transcript, recording: str, check: Checker | None = None
) -> Transcript:
    """Plain text becomes sentences or cues. A transcript keeps its segments, cues and speakers."""
    if isinstance(script, str):
        parts = re.split(r"\n\s*\n", script)
    else:
        parts = [script.segments[index].text for index in in_order_of_speech(script.segments)]
    texts = [split_words("\n" + part.lstrip()) for part in parts]
    words = _timed(list(itertools.chain(*texts)), timed_words(heard.segments), recording, check)
    if unheard := [word for word in words if not word.heard]:
        logger.warning(
            "%d of the script's %d words were not heard in %s, the first at %.0f s.",
            *(len(unheard), len(words), recording, unheard[0].start),
        )
    remaining = iter(words)
    groups = [list(itertools.islice(remaining, len(each))) for each in texts]
    if not isinstance(script, str):
        segments = retiming.retimed(script.segments, groups, heard.duration)
        heard = replace(heard, style=script.style)
    elif cues := lines.as_cues(groups):
        shown = [Segment(start=0, end=0, text="", cue=True)] * len(cues)
        segments = list(retiming.as_heard(shown, cues, heard.duration))
    else:
        segments = [each for group in groups for each in sentences_of(_on_one_line(group))]
    numbered = (replace(s, id=i, language=heard.language) for i, s in enumerate(segments))
    return replace(heard, segments=tuple(numbered))


def _on_one_line(words: Iterable[Word]) -> list[Word]:
    return [replace(word, word=re.sub(r"[^\S\u00a0\u202f]+", " ", word.word)) for word in words]


def _timed(
    texts: list[str], heard: list[Word], recording: str, check: Checker | None
) -> list[Word]:
    spoken = [index for index, text in enumerate(texts) if spelling(text)]
    heard = [word for word in heard if spelling(word.word)]
    script_stops = (_stops("".join(texts[a:b]), texts[b]) for a, b in itertools.pairwise(spoken))
    pauses = (b.start - a.end >= _PAUSE_SECONDS for a, b in itertools.pairwise(heard))
    written = Side([spelling(texts[i]) for i in spoken], np.array([True, *script_stops, True]))
    said = Side([spelling(word.word) for word in heard], np.array([True, *pauses, True]))

    found: dict[int, Word] = {}
    agreed: set[int] = set()
    for rows, columns in _passages(steps(written, said), written, said):
        ours, theirs = (
            side.spellings[r.start : r.stop] for side, r in ((written, rows), (said, columns))
        )
        agreed.update(spoken[row] for row in rows if "".join(ours) == "".join(theirs))
        for row, word in zip(rows, _shared(ours, heard[columns.start : columns.stop]), strict=True):
            if word:
                found[spoken[row]] = replace(word, word=texts[spoken[row]], speaker=None)
    if not found or len(agreed) < _LEAST_AGREEMENT * min(len(spoken), len(heard)):
        raise TranscriptError(
            f"The script does not match {recording}: {len(agreed)} of its {len(spoken)} words were "
            "heard. Check that they belong together, and give the language if it was misheard."
        )
    found = check(texts, found, agreed & found.keys(), heard) if check else found
    return _with_the_unheard(texts, found)


def _stops(before: str, after: str) -> bool:
    return ends_sentence(before) or ends_clause(before) or "\n" in after


def _passages(path: list[Step], written: Side, said: Side) -> Iterator[tuple[range, range]]:
    """Each pair of equal words, and each run of others that stand for one another."""
    run = None
    for index, step in enumerate(path):
        ours, theirs = (
            side.spellings[r.start : r.stop]
            for side, r in ((written, step.written), (said, step.heard))
        )
        skips = step.skips and not _spells_a_number(path, index, written, said)
        if run and (skips or ours == theirs):
            yield run
            run = None
        if ours == theirs and not skips:
            yield step.written, step.heard
        elif not skips:
            rows, columns = run or (step.written, step.heard)
            run = range(rows.start, step.written.stop), range(columns.start, step.heard.stop)
    if run:
        yield run


def _spells_a_number(path: list[Step], index: int, written: Side, said: Side) -> bool:
    """Whether skipped words lie beside a figure that the other side has in their place."""
    step = path[index]
    for each in path[max(0, index - 1) : index + 2]:
        if not each.skips and each.written and each.heard:
            ours, theirs = written.spellings[each.written[0]], said.spellings[each.heard[0]]
            figure = theirs if step.written else ours
            fits = len(step.written) + len(step.heard) <= 2 * len(figure)
            if fits and ours != theirs and any(map(str.isdigit, figure)):
                return True
    return False


def _shared(spellings: Sequence[str], heard: Sequence[Word]) -> list[Word | None]:
    """The time of the heard words, shared out letter by letter among those written for them."""
    if len(spellings) == len(heard) == 1 or not (spellings and heard):
        return [*heard[: len(spellings)], *[None] * (len(spellings) - len(heard))]
    ours, theirs = "".join(spellings), "".join(spelling(word.word) for word in heard)
    letters = [
        replace(word, start=start, end=end)
        for word in heard
        for start, end in spread(spelling(word.word), word.start, word.end)
    ]
    if Indel.normalized_similarity(ours, theirs) >= 0.5:
        partners: list[range] = [range(0)] * len(ours)
        for code in Levenshtein.opcodes(ours, theirs):
            if code.tag in ("equal", "replace"):
                partners[code.src_start : code.src_end] = (
                    range(n, n + 1) for n in range(code.dest_start, code.dest_end)
                )
    else:
        edges = [n * len(theirs) // len(ours) for n in range(len(ours) + 1)]
        partners = [range(a, max(b, a + 1)) for a, b in itertools.pairwise(edges)]
    ends = itertools.pairwise([0, *itertools.accumulate(map(len, spellings))])
    return [_spanning([letters[n] for own in partners[a:b] for n in own]) for a, b in ends]


def _spanning(letters: list[Word]) -> Word | None:
    """A word does not reach across a pause: it keeps the side with most of its letters."""
    sides: list[list[Word]] = []
    for letter in letters:
        if not sides or letter.start - sides[-1][-1].end >= _PAUSE_SECONDS:
            sides.append([])
        sides[-1].append(letter)
    own = max(sides, key=len, default=None)
    return replace(own[0], end=own[-1].end) if own else None


def _with_the_unheard(texts: list[str], found: dict[int, Word]) -> list[Word]:
    """The rest go between their neighbours, beside the one whose sentence they share."""
    words: list[Word] = []
    for index in [*sorted(found), len(texts)]:
        free = words[-1].end if words else 0.0
        word = found.get(index)
        if word and word.start < free:
            word = replace(word, start=free, end=max(free, word.end))
        if missing := texts[len(words) : index]:
            needed = _SECONDS_A_LETTER * sum(len(spelling(text)) for text in missing)
            start, end = free, min(free + needed, word.start if word else free)
            if word and (not words or _stops(words[-1].word, missing[0])):
                start, end = max(free, word.start - needed), word.start
            for text, span in zip(missing, spread(missing, start, end), strict=True):
                silent = not spelling(text)  # A dash is not said, so it is not missing either.
                words.append(Word(text, *span, float(silent), heard=silent))
        words += [word] if word else []
    return words
