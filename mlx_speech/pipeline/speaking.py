"""Text to audio through any `Synthesizer`: seeds, batches, pauses, and a voice-over's times."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlx_speech.audio.speech import Speech
from mlx_speech.audio.trimming import trimmed
from mlx_speech.backend import owner
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.results import Segment, Transcript
from mlx_speech.core.speaking import FASTEST, Delivery, check_text
from mlx_speech.models.protocols import Synthesizer
from mlx_speech.pipeline.work import Progress
from mlx_speech.text.passages import passages
from mlx_speech.text.timeline import in_order_of_speech, words_from

logger = logging.getLogger(__name__)

BATCH = 16
_AFTER_A_SENTENCE, _AFTER_A_PARAGRAPH = 0.1, 0.7  # Seconds, beside the model's own.
_CUE_MARGIN, _NOTICEABLY_LATE = 0.02, 0.1  # Seconds.
_MOST_HURRY = 1.5
_LONGEST_SILENT_PIECE = 10  # Seconds. A stream holds one piece at a time.
_LATEST_CUE_HOURS = 24


class _Line(NamedTuple):
    pause: float
    """The seconds before it."""
    sentence: Any
    seed: int = 0


class Script:
    """A text that is ready to be said. Whatever is wrong with it is refused here, at once."""

    @owner.owned
    def __init__(
        self, model: Synthesizer[Any, Any], text: str | Transcript, delivery: Delivery
    ) -> None:
        traits = model.traits
        if refused := sorted(delivery.changed() - traits.options):
            raise OptionError(f"{traits.name} does not offer {refused[0]}. Leave it out.")
        self._model, self._delivery = model, delivery
        self._voice = model.voice(delivery, whole := text_to_speak(text))
        self._cues = _cues(text) if delivery.keep_times else []
        self._groups, self._last_pause = [], 0.0
        for part in [" ".join(cue.text.split()) for cue in self._cues] or [whole]:
            self._groups.append(self._lines(part))
        # Each sentence has a seed of its own, so that batching changes no sample.
        self._total = sum(map(len, self._groups))
        seeds = iter(np.random.SeedSequence(delivery.seed).generate_state(self._total).tolist())
        self._groups = [[each._replace(seed=next(seeds)) for each in own] for own in self._groups]
        if not (self._total or self._last_pause):
            raise OptionError(
                "The text has nothing that the voice can read. Give text in its language."
            )

    def _lines(self, text: str) -> list[_Line]:
        lines: list[_Line] = []
        asked: float | None = None
        for part in passages(text):
            if isinstance(part, float):
                asked = (asked or 0) + part
                continue
            usual = _AFTER_A_PARAGRAPH * bool(lines)
            opening = not (lines or self._cues)
            for sentence in self._model.sentences(part, self._voice, opening=opening):
                lines.append(_Line(usual if asked is None else asked, sentence))
                usual, asked = _AFTER_A_SENTENCE, None
        self._last_pause = asked or 0
        return lines

    def pieces(self, first_batch: int, progress: Progress | None = None) -> Iterator[Speech]:
        """A sentence's first piece opens with the pause before it. `progress` counts sentences."""
        counter, report = itertools.count(1), progress or (lambda done, total: None)
        report(0, self._total)

        def count() -> None:
            report(next(counter), self._total)

        if self._cues:
            pieces = self._timed(count)
        else:
            pieces = self._said(self._groups[0], self._delivery, first_batch, count)
        sounded = False
        for piece in pieces:
            sounded = True
            yield piece
        if self._total and not sounded:
            raise ModelError("The model made no audio for this text. Try another seed or voice.")
        yield from self._silence(self._last_pause)

    def _said(
        self, lines: Sequence[_Line], delivery: Delivery, size: int, count: Callable[[], object]
    ) -> Iterator[Speech]:
        done = 0
        while batch := lines[done : done + size]:
            work = [(line.sentence, line.seed) for line in batch]
            said = owner.each(iter(self._model.synthesize(work, self._voice, delivery)))
            for line, pieces in zip(batch, said, strict=True):
                pause = line.pause
                for piece in owner.each(iter(pieces)):
                    if len(piece.samples):
                        yield from self._after(pause, piece)
                        pause = 0
                    else:
                        logger.warning(
                            "The model made no audio for %r. Try another seed.", piece.text
                        )
                count()
            done, size = done + len(batch), BATCH

    def _timed(self, count: Callable[[], object]) -> Iterator[Speech]:
        """A cue that would run into the next is said faster. Failing that, the next waits."""
        spoken = [pair for pair in zip(self._cues, self._groups, strict=True) if pair[1]]
        limits = [*(cue.start for cue, _ in spoken[1:]), math.inf]
        reached, delays = 0.0, {}
        for (cue, lines), limit in zip(spoken, limits, strict=False):
            start, speed = max(cue.start, reached), self._delivery.speed or 1
            if start - cue.start > _NOTICEABLY_LATE:
                delays[cue.start] = start - cue.start
            speech = self._cue(lines, self._delivery, count)
            if speech.duration > limit - start and "speed" in self._model.traits.options:
                # Durations are whole frames, so speech shrinks by less than its speed.
                hurry = min(1.1 * speech.duration / max(limit - start, 0.01), _MOST_HURRY)
                faster = replace(self._delivery, speed=min(speed * hurry, FASTEST))
                speech = self._cue(lines, faster, lambda: None)
            for piece in self._after(start - reached, speech):
                reached += piece.duration
                yield piece
        if delays:
            logger.warning(
                "%d cues start late, by up to %.1f s, the first at %.0f s. Shorten the text.",
                *(len(delays), max(delays.values()), min(delays)),
            )
        yield from self._silence(max(cue.end for cue in self._cues) - reached)

    def _cue(self, lines: list[_Line], delivery: Delivery, count: Callable[[], object]) -> Speech:
        nothing = Speech(np.zeros(0, np.float32), self._model.traits.sample_rate)
        speech = Speech.join([nothing, *self._said(lines, delivery, BATCH, count)])
        return trimmed(speech, None if lines[0].pause else _CUE_MARGIN, _CUE_MARGIN)

    def _after(self, seconds: float, piece: Speech) -> Iterator[Speech]:
        rest = seconds % _LONGEST_SILENT_PIECE
        yield from self._silence(seconds - rest)
        pause = round(rest * piece.sample_rate)
        words = words_from(pause / piece.sample_rate, piece.words)
        yield replace(piece, samples=np.pad(piece.samples, (pause, 0)), words=words)

    def _silence(self, seconds: float) -> Iterator[Speech]:
        rate = self._model.traits.sample_rate
        total, step = round(seconds * rate), _LONGEST_SILENT_PIECE * rate
        for first in range(0, total, step):
            yield Speech(np.zeros(min(step, total - first), np.float32), rate)


def text_to_speak(text: str | Transcript) -> str:
    """A transcript's line breaks are for the screen."""
    if isinstance(text, Transcript):
        segments = [text.segments[index] for index in in_order_of_speech(text.segments)]
        text = "".join(s.text.replace("\n", " ") if s.cue else s.text for s in segments)
    check_text(text)
    return text


def _cues(text: str | Transcript) -> list[Segment]:
    if not isinstance(text, Transcript):
        raise OptionError("keep_times needs subtitles. Give an SRT, VTT, ASS or JSON file.")
    if max(each.end for each in text.segments) > 3600 * _LATEST_CUE_HOURS:
        raise OptionError(f"The subtitles run past {_LATEST_CUE_HOURS} hours. Check their times.")
    cues = (text.segments[index] for index in in_order_of_speech(text.segments))
    return sorted(cues, key=lambda cue: cue.start)
