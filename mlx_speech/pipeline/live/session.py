"""A live session: when to look at the audio, and what to do at each look."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.mixing import Mixer
from mlx_speech.backend import owner
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import OptionError
from mlx_speech.core.results import LiveUpdate, Word
from mlx_speech.pipeline.live.cutting import LONGEST_STRETCH_SECONDS, OpenAudio
from mlx_speech.pipeline.live.reading import Reader
from mlx_speech.pipeline.live.turning import LOOK_SECONDS, TurnFinder
from mlx_speech.pipeline.live.turns import Turns
from mlx_speech.pipeline.work import Recording


class LiveSession:
    """Get one from `Transcriber.listen`. It holds at most 20 s of audio, however long it runs."""

    def __init__(
        self,
        recording: Recording,
        sample_rate: float,
        update_seconds: float,
        keep_up: bool,
        drafts: bool,
        finder: TurnFinder,
        turns: Turns,
        check_cancelled: Callable[[], None],
    ) -> None:
        options = recording.options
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
        self._mixer = Mixer(sample_rate, "The live audio")
        self._audio, self._reader = (
            OpenAudio(recording.detector, finder.silence if options.grammar else 0),
            Reader(recording),
        )
        self._finder, self._turns = finder, turns
        self._update_seconds, self._keep_up, self._drafts = update_seconds, keep_up, drafts
        self._check_cancelled = check_cancelled
        self._next_update, self._next_draft = update_seconds - 1e-6, 0.0
        self._finished = False

    def feed(self, samples: np.ndarray | bytes | memoryview) -> LiveUpdate | None:
        """Add a block of any size: an array, or 16-bit little-endian mono PCM.

        Returns an update whenever the text changed, or a turn started or ended.
        """
        self._add(samples)
        regular = (now := self._audio.seconds) >= self._next_update
        if not (regular or self._turn_needs_a_look()):
            return None
        began, before = time.monotonic(), self._turns.tentative(self._reader.guess)
        # A slow machine skips drafts alone: the end of a phrase may be the last audio to come.
        draft = regular and now >= self._next_draft
        update = self._update(closing=False, draft=draft)
        if regular:
            self._next_update = now + self._update_seconds - 1e-6
        if draft and self._keep_up:
            self._next_draft = now + 1.2 * min(time.monotonic() - began, LONGEST_STRETCH_SECONDS)
        return update if update.events or update.tentative != before else None

    def finish(self, samples: np.ndarray | bytes | memoryview = b"") -> LiveUpdate:
        """End the input, with a last block if one is at hand. Commits all, and ends the turn."""
        if len(samples):
            self._add(samples)
        if not self._finished:
            self._audio.add(self._mixer.flush())
        self._finished = True
        return self._update(closing=True, draft=False)

    def tune(self, *, silence_seconds: float = 0.5, threshold: float = 0.5) -> None:
        """Change how turns are found, as `listen` sets it."""
        self._finder.tune(silence_seconds, threshold)

    def _add(self, samples: np.ndarray | bytes | memoryview) -> None:
        if self._finished:
            raise OptionError("This session is finished. Start another with listen.")
        if isinstance(samples, memoryview) and samples.itemsize == 1:
            samples = samples.tobytes()
        if isinstance(samples, bytes | bytearray):
            if len(samples) % 2:
                raise OptionError("PCM must come in whole 16-bit samples. Keep the odd byte back.")
            samples = np.frombuffer(samples, "<i2")
        self._audio.add(self._mixer.convert(np.asarray(samples)))

    def _turn_needs_a_look(self) -> bool:
        if self._audio.seconds < self._finder.due - 1e-6:
            return False
        self._finder.due = self._audio.seconds + LOOK_SECONDS
        return self._finder.speaking or self._finder.may_start(self._audio.last_moments())

    @owner.owned
    def _update(self, *, closing: bool, draft: bool) -> LiveUpdate:
        self._check_cancelled()
        audio, reader = self._audio, self._reader
        fresh = audio.take_in()
        if self._turns.speakers:
            self._turns.speakers.add(fresh)
        # Phrases are read in the longest stretches that have come, and then shared out among turns.
        heard, words = audio.chunk, []
        while end := audio.end_of_phrases(whole=closing):
            self._check_cancelled()
            words += self._last_words(audio.cut(end))
        self._commit(self._follow_turns(heard, words))
        if not self._finder.speaking and (end := audio.end_of_stale_context()):
            self._commit(self._last_words(audio.cut(end)))
        wanted = self._drafts or self._finder.is_in_doubt(audio.chunk)
        if draft and wanted and (self._finder.speaking or audio.seconds >= reader.rests_until):
            self._commit(reader.steady_words(self._to_read(audio.chunk, last=False), audio.seconds))
        self._follow_turns(audio.chunk, [], closing=closing)
        if closing:
            self._turns.close(reader.language)
        if early := reader.forget_early_words():  # So an update's cost is bounded.
            audio.drop_before(early)
        update = replace(self._turns.update(reader.guess, audio.seconds), language=reader.language)
        if update.committed and reader.verdicts:
            update, reader.verdicts = replace(update, in_grammar=all(reader.verdicts)), []
        return update

    def _follow_turns(
        self, heard: Chunk, words: list[Word], *, closing: bool = False
    ) -> list[Word]:
        """Commit those of the words whose turns end in this audio. Returns the rest."""
        finder = self._finder
        while finder.speaking or self._turns.start(finder.start(heard)):
            if (end := finder.pause(heard, closing=closing)) is None:
                break
            own = sum((word.start + word.end) / 2 < end + finder.silence for word in words)
            self._commit(words[:own])
            words = words[own:]
            # A voice that is too faint to hold the turn may go on, so the cut avoids its words.
            late = (end + share * finder.silence - heard.start for share in (0.5, 1))
            if gap := range(len(heard.speech))[heard.frames(*late)]:
                cut = heard.quietest(slice(gap.start, gap.stop))
                self._commit_up_to(min(heard.offset + cut, heard.stop))
            heard_until = min(end + finder.silence, self._audio.seconds)
            self._turns.end(end, heard_until, self._reader.language)
            finder.end(end)
        return words

    def _commit_up_to(self, sample: int) -> None:
        """The audio stays open, as context: whoever goes on is heard better with it."""
        if (length := sample - self._audio.chunk.offset) > 0:
            self._commit(self._last_words(self._audio.chunk.part(0, length)))
            self._audio.settled = sample

    def _last_words(self, stretch: Chunk) -> list[Word]:
        return self._reader.last_words(self._to_read(stretch, last=True), self._audio.chunk.start)

    def _to_read(self, stretch: Chunk, *, last: bool) -> Chunk | None:
        return self._audio.to_read(stretch, last=last) if self._finder.admits(stretch) else None

    def _commit(self, words: list[Word]) -> None:
        # One tentative word may be a noise's, so it holds a turn but starts none.
        if (heard := words + self._reader.guess) and (words or heard[1:] or self._finder.speaking):
            self._turns.start(self._finder.heard(heard[0].start, heard[-1].end))
        self._turns.add(words, self._reader.language)
