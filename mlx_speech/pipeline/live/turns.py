"""What a live session tells: committed words, rewritten and labelled, between its turns' edges."""

from collections.abc import Sequence

from mlx_speech.core.options import Options
from mlx_speech.core.results import LiveUpdate, Turn, TurnEdge, Word
from mlx_speech.pipeline.live.cutting import LEAD_SECONDS
from mlx_speech.pipeline.speakers.ongoing import LONGEST_WAIT_SECONDS, Ongoing
from mlx_speech.text.dictation.rewriter import Rewriter


class Turns:
    def __init__(self, options: Options, speakers: Ongoing | None, one_text: bool) -> None:
        self._rewriter = Rewriter(options.replace, options.digits, options.spoken_punctuation)
        self.speakers, self._resumes = speakers, one_text and options.spoken_punctuation
        self._events: list[Word | TurnEdge] = []
        self._unlabelled, self._labelled = list[Word](), list[Turn]()

    def start(self, seconds: float | None) -> bool:
        """None is no start."""
        if seconds is not None:
            self._events.append(TurnEdge("start", round(seconds, 3)))
            if self.speakers:
                self.speakers.labelled = max(self.speakers.labelled, seconds - LEAD_SECONDS)
        return seconds is not None

    def add(self, words: Sequence[Word], language: str | None, *, last: bool = False) -> None:
        """With speakers, words wait for their label."""
        waiting = self._unlabelled if self.speakers else self._events
        waiting.extend(self._rewriter.words(words, language, last=last, resumes=self._resumes))

    def close(self, language: str | None) -> None:
        """The session is over, so no dictated mark can follow."""
        self._events += self._rewriter.words((), language, last=True)

    def end(self, seconds: float, heard_until: float, language: str | None) -> None:
        self.add((), language, last=True)
        self._label(heard_until)
        self._events.append(TurnEdge("end", round(seconds, 3)))

    def tentative(self, guess: Sequence[Word]) -> str:
        return "".join(word.word for word in (*self._unlabelled, *self._rewriter.held, *guess))

    def update(self, guess: Sequence[Word], now: float) -> LiveUpdate:
        """All that is new since the last one."""
        if self.speakers and self._unlabelled:
            reached = self._unlabelled[-1].end
            if reached - self.speakers.labelled > LONGEST_WAIT_SECONDS:
                self._label(reached)
        events, self._events = tuple(self._events), []
        turns, self._labelled = tuple(self._labelled), []
        committed = tuple(each for each in events if isinstance(each, Word))
        return LiveUpdate(committed, self.tentative(guess), now, events, turns)

    def _label(self, end: float) -> None:
        if self.speakers:
            words, turns = self.speakers.label(self._unlabelled, end)
            self._events += words
            self._labelled += turns
            self._unlabelled = []
