"""Live transcription: decode the latest speech again and again, and commit what stops changing."""

import difflib
import itertools
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.mixing import Mixer
from mlx_speech.backend import owner
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import OptionError
from mlx_speech.core.results import LiveUpdate, Segment, Turn, TurnEdge, Word
from mlx_speech.pipeline import recent, stages
from mlx_speech.pipeline.language import Tally, has_enough_voice
from mlx_speech.pipeline.speakers.ongoing import LONGEST_WAIT_SECONDS, Ongoing
from mlx_speech.pipeline.turning import LOOK_SECONDS, TurnFinder
from mlx_speech.pipeline.work import Recording, Window
from mlx_speech.text.rewriting import Rewriter
from mlx_speech.text.words import spelling, timed_words

_CLOSING_PAUSE_SECONDS = 0.5  # Longer than a pause inside a phrase.
_LONGEST_STRETCH_SECONDS = 20.0  # Reached only while no word becomes steady.
_CONTEXT_SECONDS = 3.0  # Of committed speech, heard again before the words that are still open.
# How long a word waits. What follows a doubtful one, under this probability, often corrects it.
_SURE_WAIT_SECONDS, _DOUBTFUL_WAIT_SECONDS, _SURE_PROBABILITY = 0.8, 3.0, 0.6


class LiveSession:
    """Get one from `Transcriber.listen`. It holds at most 20 s of audio, however long it runs."""

    def __init__(
        self,
        recording: Recording,
        sample_rate: float,
        update_seconds: float,
        keep_up: bool,
        turns: TurnFinder,
        speakers: Ongoing | None,
        check_cancelled: Callable[[], None],
    ) -> None:
        router, options = recording.router, recording.options
        if refused := options.changed() & {
            "single_pass",
            "n_best",
            "remove_fillers",
            "audio_track",
            "max_seconds",
        }:
            raise OptionError(f"Live transcription does not offer {min(refused)}. Leave it out.")
        if options.spans:
            raise OptionError("Live transcription has no start or end. Leave them out.")
        check_range("update_seconds", update_seconds, 0.05, 10)
        self._recording, self._tally = recording, Tally()
        self._knows_language = bool(options.language) or not router.detects_language
        """Until then, words are shown but committed only at a pause."""
        self._mixer = Mixer(sample_rate, "The live audio")
        self._update_seconds, self._keep_up = update_seconds, keep_up
        self._open = Chunk(0, np.zeros(0, np.float32))
        self._latest = [self._open.samples]
        """The audio that has come since the last update, after some of that before."""
        self._received = 0
        self._turns, self._check_cancelled = turns, check_cancelled
        self._rewriter, self._language = Rewriter(options.replace, options.digits), options.language
        self._events: list[Word | TurnEdge] = []
        self._speakers, self._unlabelled, self._labelled = speakers, list[Word](), list[Turn]()
        self._next_update, self._next_draft = update_seconds - 1e-6, 0.0
        self._committed: list[Word] = []
        """The committed words that lie in the open stretch."""
        self._guess: list[Word] = []
        self._settled = 0
        """The sample up to which the open audio is only context."""
        self._finished = False

    def feed(self, samples: np.ndarray | bytes | memoryview) -> LiveUpdate | None:
        """Add a block of any size: an array, or 16-bit little-endian mono PCM.

        Returns an update whenever the text changed, or a turn started or ended.
        """
        if self._finished:
            raise OptionError("This session is finished. Start another with listen.")
        if isinstance(samples, memoryview) and samples.itemsize == 1:
            samples = samples.tobytes()
        if isinstance(samples, bytes | bytearray):
            if len(samples) % 2:
                raise OptionError("PCM must come in whole 16-bit samples. Keep the odd byte back.")
            samples = np.frombuffer(samples, "<i2")
        self._add(self._mixer.convert(np.asarray(samples)))
        regular = self._seconds >= self._next_update
        if not (regular or self._turn_needs_a_look()):
            return None
        began, before = time.monotonic(), self._tentative
        # A slow machine skips drafts alone: the end of a phrase may be the last audio to come.
        draft = regular and self._seconds >= self._next_draft
        update = self._update(closing=False, draft=draft)
        if regular:
            self._next_update = self._seconds + self._update_seconds - 1e-6
        if draft and self._keep_up:
            spent = min(time.monotonic() - began, _LONGEST_STRETCH_SECONDS)
            self._next_draft = self._seconds + 1.2 * spent
        return update if update.events or update.tentative != before else None

    def finish(self) -> LiveUpdate:
        """End the input, commit all that is left, and end the turn."""
        if not self._finished:
            self._add(self._mixer.flush())
        self._finished = True
        return self._update(closing=True, draft=False)

    def tune(self, *, silence_seconds: float = 0.5, threshold: float = 0.5) -> None:
        """Change how turns are found, as `listen` sets it."""
        self._turns.tune(silence_seconds, threshold)

    @property
    def _seconds(self) -> float:
        return self._received / SAMPLE_RATE

    @property
    def _tentative(self) -> str:
        return "".join(
            word.word for word in (*self._unlabelled, *self._rewriter.held, *self._guess)
        )

    def _add(self, samples: np.ndarray) -> None:
        self._latest.append(samples)
        self._received += len(samples)

    def _turn_needs_a_look(self) -> bool:
        if self._seconds < self._turns.due - 1e-6:
            return False
        self._turns.due = self._seconds + LOOK_SECONDS
        if self._turns.speaking:
            return True
        self._latest = [latest := np.concatenate(self._latest)]
        return self._turns.may_start(Chunk(0, latest[-2 * recent.LEAD_SECONDS * SAMPLE_RATE :]))

    @owner.owned
    def _update(self, *, closing: bool, draft: bool) -> LiveUpdate:
        self._check_cancelled()
        latest, fresh = np.concatenate(self._latest), self._received - self._open.stop
        self._open = recent.extended(self._open, latest, fresh, self._recording.detector)
        self._latest = [latest[-recent.HISTORY :]]
        if self._speakers:
            self._speakers.add(latest[len(latest) - fresh :])
        # Phrases are read in the longest stretches that have come, and then shared out among turns.
        heard = self._open
        words = self._close_phrases(whole=closing)
        self._commit(self._follow_turns(heard, words))
        stale = self._open.stop - self._settled > _CONTEXT_SECONDS * SAMPLE_RATE
        if stale and self._settled > self._open.offset and not self._turns.speaking:
            self._commit(self._close(self._settled - self._open.offset))
        if draft:
            self._commit(self._commit_steady_words())
        self._follow_turns(self._open, [], closing=closing)
        self._forget_early_words()
        if self._speakers and self._unlabelled:
            reached = self._unlabelled[-1].end
            if reached - self._speakers.labelled > LONGEST_WAIT_SECONDS:
                self._label(reached)
        events, self._events = tuple(self._events), []
        turns, self._labelled = tuple(self._labelled), []
        committed = tuple(each for each in events if isinstance(each, Word))
        return LiveUpdate(committed, self._tentative, self._seconds, events, turns)

    def _follow_turns(
        self, heard: Chunk, words: list[Word], *, closing: bool = False
    ) -> list[Word]:
        """Commit those of the words whose turns end in this audio. Returns the rest."""
        turns = self._turns
        while turns.speaking or self._started(turns.start(heard)):
            if (end := turns.pause(heard, closing=closing)) is None:
                break
            # A voice that is too faint to hold the turn may go on, so the cut avoids its words.
            late = (end + share * turns.silence - heard.start for share in (0.5, 1))
            gap = range(len(heard.speech))[heard.frames(*late)]
            own = sum((word.start + word.end) / 2 < end + turns.silence for word in words)
            self._commit(words[:own])
            words = words[own:]
            if gap:
                cut = heard.quietest(slice(gap.start, gap.stop))
                self._commit_up_to(min(heard.offset + cut, heard.stop))
            self._announce(self._rewriter.words((), self._language, last=True))
            self._label(min(end + turns.silence, self._seconds))
            self._events.append(TurnEdge("end", round(end, 3)))
            turns.end(end)
        return words

    def _commit_up_to(self, limit: int) -> None:
        """The audio stays open, as context: whoever goes on is heard better with it."""
        if limit > self._open.offset:
            stretch = self._open.part(0, limit - self._open.offset)
            words = self._after_committed(self._decode(stretch, last=True))
            self._committed, self._guess, self._settled = self._committed + words, [], limit
            self._commit(words)

    def _started(self, seconds: float | None) -> bool:
        if seconds is not None:
            self._events.append(TurnEdge("start", round(seconds, 3)))
            if self._speakers:
                self._speakers.labelled = max(
                    self._speakers.labelled, seconds - recent.LEAD_SECONDS
                )
        return seconds is not None

    def _commit(self, words: list[Word]) -> None:
        # One tentative word may be a noise's, so it holds a turn but starts none.
        if (heard := words + self._guess) and (words or heard[1:] or self._turns.speaking):
            self._started(self._turns.heard(heard[0].start, heard[-1].end))
        self._announce(self._rewriter.words(words, self._language, last=False))

    def _announce(self, words: list[Word]) -> None:
        """With speakers, words wait for their label."""
        if self._speakers:
            self._unlabelled += words
        else:
            self._events += words

    def _label(self, end: float) -> None:
        if self._speakers:
            words, turns = self._speakers.label(self._unlabelled, end)
            self._events += words
            self._labelled += turns
            self._unlabelled = []

    def _close_phrases(self, *, whole: bool) -> list[Word]:
        """The last words of all the open audio, or of what has a pause after it."""
        words: list[Word] = []
        while end := self._end_of_stretch(whole):
            self._check_cancelled()
            words += self._close(end)
        return words

    def _end_of_stretch(self, whole: bool) -> int:
        """The sample up to which the open audio is ready for its last decoding; 0 if none is."""
        longest = int(_LONGEST_STRETCH_SECONDS * SAMPLE_RATE)
        length = len(self._open.samples)
        if whole and length <= longest:
            return length
        head = self._open.part(0, longest) if length > longest else self._open
        sound = recent.voiced(head)
        if not sound.any():
            return max(0, len(head.samples) - recent.LEAD_SECONDS * SAMPLE_RATE)
        shortest = _CLOSING_PAUSE_SECONDS * FRAMES_PER_SECOND
        if pauses := [(a, b) for a, b in runs(~sound) if a > 0 and b - a >= shortest]:
            first, stop = pauses[-1]
            # The next word may be starting, too faintly to be heard yet.
            return max(first + int(shortest) // 2, stop - int(shortest)) * FRAME
        if length > longest:
            return head.quietest(slice(len(sound) // 3, len(sound) - 2 * FRAMES_PER_SECOND))
        return 0

    def _close(self, end: int) -> list[Word]:
        stretch, self._open = self._open.part(0, end), self._open.part(end)
        # A forced cut can fall before words that are already committed.
        later = [w for w in self._committed if (w.start + w.end) / 2 > self._open.start]
        self._committed = self._committed[: len(self._committed) - len(later)]
        words = self._after_committed(self._decode(stretch, last=True))
        self._committed, self._guess = later, []
        return [] if later else words

    def _commit_steady_words(self) -> list[Word]:
        """Commit the words on which two guesses in a row agree, punctuation included."""
        words = self._after_committed(self._decode(self._open, last=False))
        agreed = itertools.takewhile(
            lambda pair: pair[0].word == pair[1].word and self._has_settled(pair[0]),
            zip(words[:-1], self._guess, strict=False),
        )
        steady = [word for word, _ in agreed] if self._knows_language else []
        self._committed += steady
        self._guess = words[len(steady) :]
        return steady

    def _has_settled(self, word: Word) -> bool:
        sure = word.probability >= _SURE_PROBABILITY
        return self._seconds - word.end >= (_SURE_WAIT_SECONDS if sure else _DOUBTFUL_WAIT_SECONDS)

    def _forget_early_words(self) -> None:
        """Cut the open audio between two committed words, so that an update's cost is bounded."""
        words = self._committed
        early = sum(word.start <= words[-1].end - _CONTEXT_SECONDS for word in words) - 1
        if early > 0:
            between = words[early - 1].end, words[early].start
            self._open = recent.from_time(self._open, sum(between) / 2)
            self._committed = words[early:]

    def _decode(self, stretch: Chunk, *, last: bool) -> list[Word]:
        # A faint voice is heard when its stretch ends. A draft for each birdcall would be waste.
        voice = recent.voiced(stretch) if last else stretch.clear_voice
        voice = voice[max(0, -((stretch.offset - self._settled) // FRAME)) :]
        chunk = stretch.trimmed() if voice.any() and self._turns.admits(stretch) else None
        if chunk is None or (not last and chunk.seconds < recent.LEAD_SECONDS):
            return []
        self._knows_language |= has_enough_voice(chunk)
        if not self._committed:  # In pieces a noise passes for a voice, so on doubt hear it whole.
            chunk = replace(chunk, marks=None)
        windows = [Window(self._recording, chunk, self._tally)]
        if last:
            readings = stages.in_full(windows)
            self._tally = self._tally.plus(vote for each in readings for vote in each.votes)
        else:
            readings = stages.as_a_draft(windows, may_change_model=self._knows_language)
        segments = [segment for reading in readings for segment in reading.segments]
        self._language = next((each.language for each in segments), None) or self._language
        if not last:  # Given many tries, a model will once be sure of words over a noise.
            segments = [each for each in segments if _has_voice(each, stretch)]
        return [word for segment in segments for word in segment.words or timed_words([segment])]

    def _after_committed(self, words: list[Word]) -> list[Word]:
        """The words of a new reading that come after those already committed."""
        if not self._committed:
            return words
        old, new = ([spelling(word.word) for word in each] for each in (self._committed, words))
        edge = self._committed[-1].end
        # Matching by text, among the words near in time, survives the drift of the times.
        near = sum(word.start < edge + 1.0 for word in words)
        matches = difflib.SequenceMatcher(None, old, new[:near], False).get_matching_blocks()[:-1]
        first = matches[-1].b + matches[-1].size if matches else 0
        if not matches or matches[-1].a + matches[-1].size < len(old):
            first += sum((word.start + word.end) / 2 < edge for word in words[first:])
        return [replace(w, start=max(w.start, edge), end=max(w.end, edge)) for w in words[first:]]


def _has_voice(segment: Segment, stretch: Chunk) -> bool:
    frames = stretch.frames(segment.start - stretch.start, segment.end - stretch.start)
    return bool(stretch.voice[frames].any())
