"""Speakers of live audio: each stretch is labelled once, by all that has been heard so far."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Turn, Word
from mlx_speech.core.speakers import SpeakerPlan
from mlx_speech.pipeline.speakers import attribution
from mlx_speech.pipeline.speakers.turns import Diarizer, Span, joined

LONGEST_WAIT_SECONDS = 15  # For a turn that goes on and on.
_KEPT_SAMPLES = 120 * SAMPLE_RATE
_CONTEXT_SAMPLES = 5 * SAMPLE_RATE
_RECENT_PIECES, _PIECES_A_SPEAKER = 100, 20  # So that the cost does not grow with the session.


class Ongoing:
    def __init__(self, diarizer: Diarizer, plan: SpeakerPlan) -> None:
        self._diarizer, self._plan = diarizer, plan
        self._audio = Chunk(0, np.zeros(0, np.float32))
        self._given: dict[Span, str] = {}
        self._numbers = 0
        self.labelled = 0.0
        """The time up to which all has its label, or has no speech."""

    def add(self, samples: Samples) -> None:
        kept = self._audio.part(max(0, len(self._audio.samples) - _KEPT_SAMPLES) // FRAME * FRAME)
        self._audio = Chunk(kept.offset, np.concatenate([kept.samples, samples]))

    def label(self, words: list[Word], end: float) -> tuple[list[Word], list[Turn]]:
        """These words with their speakers, and the turns from the last call up to `end`."""
        audio, diarizer = self._audio, self._diarizer
        first, stop = (
            max(0, round(time * FRAMES_PER_SECOND) * FRAME - audio.offset)
            for time in (self.labelled, end)
        )
        opening, turns = max(0, first - _CONTEXT_SAMPLES), []
        if first < min(stop, len(audio.samples)):
            diarizer.hear(audio.part(opening, stop), skipped=(first - opening) // FRAME)
            turns = joined(self._new_spans((audio.offset + first) // FRAME), end)
        self.labelled, self._audio = max(self.labelled, end), audio.part(opening)
        if words and not turns:  # Too faint for the segmenter. It gets no one's name.
            turns = [Turn(words[0].start, words[-1].end, self._stranger())]
        speakers = attribution.likeliest_speakers(words, [words], turns)
        return [replace(w, speaker=s) for w, s in zip(words, speakers, strict=True)], turns

    def _new_spans(self, since: int) -> list[tuple[int, int, str]]:
        spoken, known = self._diarizer.grouped(1, self._plan.most)
        called = {label: name for label, (name, _) in known.items()}
        shared = Counter[tuple[int, str]]()
        for span, label in spoken:
            if (before := self._given.get(span, "")).startswith("SPEAKER_"):
                shared[label, before] += span.stop - span.first
        for (label, before), _ in shared.most_common():
            if label not in called and before not in called.values():
                called[label] = before
        new = [(span, label) for span, label in sorted(spoken) if span.first >= since]
        for span, label in new:
            called[label] = called.get(label) or self._new_number()
            self._given[span] = called[label]
        self._forget()
        return [(span.first, span.stop, called[label]) for span, label in new]

    def _new_number(self) -> str:
        self._numbers = min(self._numbers + 1, self._plan.most)
        return f"SPEAKER_{self._numbers - 1:02}"

    def _stranger(self) -> str:
        numbered = (each for each in reversed(self._given.values()) if each.startswith("SPEAKER_"))
        return next(numbered, "SPEAKER_00")

    def _forget(self) -> None:
        seen, kept = Counter[str](), set(list(self._given)[-_RECENT_PIECES:])
        for span in sorted(self._given, key=lambda each: each.first - each.stop):
            seen[self._given[span]] += 1
            if seen[self._given[span]] <= _PIECES_A_SPEAKER:
                kept.add(span)
        self._given = {span: name for span, name in self._given.items() if span in kept}
        self._diarizer.keep_only(kept)
