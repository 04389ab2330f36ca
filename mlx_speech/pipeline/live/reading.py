"""Reading the latest speech again and again, and committing the words that stop changing."""

import difflib
import itertools
from dataclasses import replace

from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment, Word
from mlx_speech.pipeline import stages
from mlx_speech.pipeline.language import Tally, has_enough_voice
from mlx_speech.pipeline.live.cutting import CONTEXT_SECONDS
from mlx_speech.pipeline.work import Recording, Window
from mlx_speech.text.words import spelling, timed_words

# How long a word waits. What follows a doubtful one, under this probability, often corrects it.
_SURE_WAIT_SECONDS, _DOUBTFUL_WAIT_SECONDS, _SURE_PROBABILITY = 0.8, 3.0, 0.6
_LONGEST_REST_SECONDS = 4.0


class Reader:
    """A chunk of None is audio that is not worth reading."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._tally = recording, Tally()
        self.language = recording.options.language
        self._knows_language = bool(self.language) or not recording.router.detects_language
        """Until then, words are shown but committed only at a pause."""
        self._committed: list[Word] = []
        """The committed words that lie in the open audio."""
        self.guess: list[Word] = []
        self._for_drafts = replace(recording, options=replace(recording.options, grammar=None))
        self.verdicts: list[bool] = []
        """With a grammar: whether each segment that was committed lately is in it."""
        self.rests_until = 0.0
        """After a draft with no words, only a turn is worth another before this time."""

    def steady_words(self, chunk: Chunk | None, now: float) -> list[Word]:
        """Commit the words on which two drafts in a row agree, punctuation included."""
        words = self._new_words(chunk, last=False)
        if chunk and not words:  # Birdsong passes for a voice. The last reading still hears it all.
            self.rests_until = now + min(chunk.seconds, _LONGEST_REST_SECONDS)
        agreed = itertools.takewhile(
            lambda pair: pair[0].word == pair[1].word and _has_settled(pair[0], now),
            zip(words[:-1], self.guess, strict=False),
        )
        # A grammar is of the whole utterance.
        may_commit = self._knows_language and not self._recording.options.grammar
        steady = [word for word, _ in agreed] if may_commit else []
        self._committed += steady
        self.guess = words[len(steady) :]
        return steady

    def last_words(self, chunk: Chunk | None, open_from: float) -> list[Word]:
        """Commit all that is left of the chunk. open_from: where the open audio now starts."""
        words, self.guess = self._new_words(chunk, last=True), []
        if self._committed and chunk and _middle(self._committed[-1]) > chunk.start + chunk.seconds:
            words = []  # A forced cut fell before words that are already committed.
        self._committed = [w for w in self._committed + words if _middle(w) > open_from]
        return words

    def forget_early_words(self) -> float | None:
        """A time between two committed words, before which no audio is needed as context."""
        words = self._committed
        early = sum(word.start <= words[-1].end - CONTEXT_SECONDS for word in words) - 1
        if early <= 0:
            return None
        self._committed = words[early:]
        return (words[early - 1].end + words[early].start) / 2

    def _new_words(self, chunk: Chunk | None, *, last: bool) -> list[Word]:
        if chunk is None:
            return []
        self._knows_language |= has_enough_voice(chunk)
        # In pieces a noise passes for a voice, so on doubt the detector hears it whole.
        heard = chunk if self._committed else replace(chunk, marks=None)
        windows = [Window(self._recording if last else self._for_drafts, heard, self._tally)]
        if last:
            readings = stages.in_full(windows)
            self._tally = self._tally.plus(vote for each in readings for vote in each.votes)
        else:
            readings = stages.as_a_draft(windows, may_change_model=self._knows_language)
        segments = [segment for reading in readings for segment in reading.segments]
        self.language = next((each.language for each in segments), None) or self.language
        self.verdicts += (each.in_grammar for each in segments if each.in_grammar is not None)
        if not last:  # Given many tries, a model will once be sure of words over a noise.
            segments = [each for each in segments if _has_voice(each, chunk)]
        words = [word for each in segments for word in each.words or timed_words([each])]
        return _after(self._committed, words) if self._committed else words


def _after(committed: list[Word], words: list[Word]) -> list[Word]:
    """The words of a new reading that come after those already committed."""
    old, new = ([spelling(word.word) for word in each] for each in (committed, words))
    edge = committed[-1].end
    # Matching by text, among the words near in time, survives the drift of the times.
    near = sum(word.start < edge + 1.0 for word in words)
    matches = difflib.SequenceMatcher(None, old, new[:near], False).get_matching_blocks()[:-1]
    first = matches[-1].b + matches[-1].size if matches else 0
    if not matches or matches[-1].a + matches[-1].size < len(old):
        first += sum(_middle(word) < edge for word in words[first:])
    return [replace(w, start=max(w.start, edge), end=max(w.end, edge)) for w in words[first:]]


def _middle(word: Word) -> float:
    return (word.start + word.end) / 2


def _has_settled(word: Word, now: float) -> bool:
    sure = word.probability >= _SURE_PROBABILITY
    return now - word.end >= (_SURE_WAIT_SECONDS if sure else _DOUBTFUL_WAIT_SECONDS)


def _has_voice(segment: Segment, chunk: Chunk) -> bool:
    frames = chunk.frames(segment.start - chunk.start, segment.end - chunk.start)
    return bool(chunk.voice[frames].any())
