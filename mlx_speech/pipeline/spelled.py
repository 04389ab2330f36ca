"""A segment's characters beside its tokens, so that a word can be changed in both."""

import bisect
import itertools
import math
from dataclasses import replace

from mlx_speech.core.errors import OptionError
from mlx_speech.core.results import Segment, Token, Word
from mlx_speech.models.protocols import Edit, Scorer
from mlx_speech.text.breaks import split_words
from mlx_speech.text.words import spread


class Spelled:
    def __init__(self, segment: Segment, scorer: Scorer) -> None:
        self.segment, self._tokenizer = segment, scorer.tokenizer
        self._pieces = list(map(scorer.tokenizer._piece, segment.tokens))
        self._edges = [0, *itertools.accumulate(map(len, self._pieces))]
        self._data, text = b"".join(self._pieces), segment.text.lstrip()
        found = self._data.find(text.encode())
        self._shift = found - (len(segment.text) - len(text))
        self.text = segment.text if found >= 0 else ""
        """Empty where a model's text is not that of its tokens."""

    def _byte(self, character: int) -> int:
        return self._shift + len(self.text[:character].encode())

    def tokens_under(self, start: int, stop: int) -> slice:
        """From the start of the word, since a tokenizer cuts whole words."""
        first = bisect.bisect_right(self._edges, self._byte(start)) - 1
        while first and self._pieces[first - 1] and not self._pieces[first].startswith(b" "):
            first -= 1
        return slice(first, bisect.bisect_left(self._edges, self._byte(stop)))

    def logprob(self, start: int, stop: int) -> float:
        return sum(self.segment.token_logprobs[self.tokens_under(start, stop)])

    def edit(self, start: int, stop: int, text: str) -> Edit | None:
        """None if the model cannot write it."""
        own = self.tokens_under(start, stop)
        before = self._data[self._edges[own.start] : self._byte(start)]
        after = self._data[self._byte(stop) : self._edges[own.stop]]
        try:
            tokens = self._tokenizer.encode(before.decode() + text + after.decode())
        except (OptionError, UnicodeDecodeError):
            return None
        return Edit(own.start, own.stop, tuple(tokens))

    def with_text(self, start: int, stop: int, text: str, probability: float) -> Segment:
        """`avg_logprob` stays the model's own, since it tells the guard whether anyone spoke."""
        segment, words = self.segment, self._words(start, stop, text, probability)
        if self.text[start:stop] == text or not (edit := self.edit(start, stop, text)):
            return replace(segment, words=words)
        share, timed = probability ** (1 / len(edit.tokens)), []
        if old := segment.timed_tokens[edit.first : edit.stop]:
            texts = [self._tokenizer.decode([token]) for token in edit.tokens]
            spans = spread(texts, old[0].start, old[-1].end)
            timed = [
                Token(n, t, *at, share) for n, t, at in zip(edit.tokens, texts, spans, strict=True)
            ]

        def spliced(whole: tuple, new: list | tuple) -> tuple:
            return (*whole[: edit.first], *new, *whole[edit.stop :])

        return replace(
            segment,
            text=self.text[:start] + text + self.text[stop:],
            words=words,
            tokens=spliced(segment.tokens, edit.tokens),
            token_logprobs=spliced(segment.token_logprobs, [math.log(share)] * len(edit.tokens)),
            timed_tokens=spliced(segment.timed_tokens, timed),
        )

    def _words(self, start: int, stop: int, text: str, probability: float) -> tuple[Word, ...]:
        if not (words := self.segment.words):
            return ()
        edges = [0, *itertools.accumulate(len(each.word) for each in words)]
        first, last = bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop)
        if self.text[start:stop] == text:
            new = [
                replace(w, probability=max(w.probability, probability)) for w in words[first:last]
            ]
        else:
            texts = split_words(
                self.text[edges[first] : start] + text + self.text[stop : edges[last]]
            )
            spans = spread(texts, words[first].start, words[last - 1].end)
            new = [Word(each, *at, probability) for each, at in zip(texts, spans, strict=True)]
        return (*words[:first], *new, *words[last:])
