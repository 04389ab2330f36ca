"""The two kinds of `Scorer`."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mlx.core as mx

from mlx_speech.backend.ops import compiled
from mlx_speech.core.errors import OptionError
from mlx_speech.core.results import Segment
from mlx_speech.decoding import guided, scoring
from mlx_speech.decoding.guided import Path
from mlx_speech.decoding.scoring import Edit, Tokens
from mlx_speech.decoding.stepper import DecodeState, Stepper
from mlx_speech.decoding.tokenizer import Tokenizer
from mlx_speech.decoding.transducer import Transducer
from mlx_speech.models.protocols import Heard
from mlx_speech.text.matching import Guide
from mlx_speech.text.scripts import starts_unspaced

# By so many nats a grammar's text may be less likely than the free reading. The margin grows with
# the letters, since a model gives one word for another cheaply when that is all it hears.
_LEAST_MARGIN = 3.0
_FOLLOWING, _PRECEDING = 3, 5  # Tokens around an edit. A transducer remembers few.
_LONGEST_GAP = 8  # Frames of a pause beside an edit that are heard.


@dataclass(frozen=True)
class Autoregressive:
    tokenizer: Tokenizer
    stepper: Stepper
    features: Callable[[Heard], mx.array]
    prefill: Callable[[Heard, list[int]], tuple[mx.array, DecodeState]]
    """The (1, tokens, width) hidden states of these tokens, and the state after them."""
    start: Callable[[Heard], list[int]]
    """The tokens before a text that has no timestamps."""
    longest: int
    opens_with_space: bool
    timestamps: float = math.inf
    """The first id of one."""
    kind: str = "decoder"

    def spell(self, text: str) -> list[int]:
        space = " " * (self.opens_with_space and bool(text) and not starts_unspaced(text))
        return [*self.tokenizer.encode(space + text), self.tokenizer.stops[0]]

    def logits(self, heard: Heard, tokens: list[int]) -> mx.array:
        self._check(len(tokens))
        return self.stepper.logits(self.prefill(heard, tokens)[0][0])

    def score(self, heard: Heard, texts: Sequence[Tokens]) -> list[list[float]]:
        self._check(len(self.start(heard)) + max(map(len, texts)) - 1)
        return scoring.continued(self.stepper, *self._opening(heard), texts)

    def edited(
        self, heard: Heard, segments: Sequence[Segment], edits: Sequence[Edit]
    ) -> list[float]:
        written = [token for each in segments for token in each.tokens]
        is_text = [token < self.timestamps for token in written]
        start, ranks = self.start(heard), [0, *itertools.accumulate(is_text)]
        tokens = [*start, *itertools.compress(written, is_text), self.tokenizer.stops[0]]
        branches = []
        for edit in edits:
            first, stop = len(start) + ranks[edit.first], len(start) + ranks[edit.stop]
            text = [tokens[first - 1], *edit.tokens, *tokens[stop:][:_FOLLOWING]]
            branches.append((first - 1, text))
        read = max(1, *(first for first, _ in branches))
        _, state = self.prefill(heard, tokens[:read])
        branches = [(read - first, text) for first, text in branches]
        return list(map(sum, scoring.branched(self.stepper, state, branches)))

    def within(self, heard: Heard, guide: Guide) -> Path | None:
        (logits, state), room = self._opening(heard), self.longest - len(self.start(heard))
        (own,) = scoring.continued(self.stepper, logits, state, [self.spell(guide.rival)[:room]])
        floor = sum(own) - min(_LEAST_MARGIN + 0.12 * guide.letters, 12.0)
        return guided.autoregressive(
            self.stepper, logits, state, guide, self.tokenizer, floor, room
        )

    def _opening(self, heard: Heard) -> tuple[mx.array, DecodeState]:
        hidden, state = self.prefill(heard, self.start(heard))
        return self.stepper.logits(hidden[:, -1]), state

    def _check(self, count: int) -> None:
        if not 0 < count <= self.longest:
            raise OptionError(f"Got {count} tokens, with the start. Give from 1 to {self.longest}.")


class Transducing:
    """Its `Encoded` has `frames` and `lengths`."""

    longest, kind = 2048, "transducer"

    def __init__(self, tokenizer: Tokenizer, model: Transducer, frame_seconds: float) -> None:
        self._frame_seconds, self._predict = frame_seconds, compiled(model.predict)
        self.tokenizer, self._model, self._search = tokenizer, model, guided.FrameByFrame(model)

    def features(self, heard: Heard) -> mx.array:
        encoded: Any = heard.encoded
        return encoded.frames[heard.row, : max(1, encoded.lengths[heard.row])]

    def spell(self, text: str) -> list[int]:
        return [*self.tokenizer.encode(text), self._model.blank]

    def logits(self, heard: Heard, tokens: list[int]) -> mx.array:
        raise OptionError(
            "A transducer has logits for each pair of a frame and a token, not for a token. "
            "Use score, or logits_processors."
        )

    def score(self, heard: Heard, texts: Sequence[Tokens]) -> list[list[float]]:
        if max(map(len, texts)) > self.longest:
            raise OptionError(f"A text has over {self.longest} tokens. Shorten it.")
        found = scoring.over_alignments(self._model, self.features(heard), [t[:-1] for t in texts])
        return [each.logprobs for each in found]

    def edited(
        self, heard: Heard, segments: Sequence[Segment], edits: Sequence[Edit]
    ) -> list[float]:
        """Only the frames around an edit are heard."""
        timed, frames = [t for each in segments for t in each.timed_tokens], self.features(heard)
        starts, ends = (
            [round(getattr(t, edge) / self._frame_seconds) for t in timed]
            for edge in ("start", "end")
        )
        stretches = []
        for first, stop, tokens in edits:
            begin = max(ends[first - 1] if first else 0, starts[first] - _LONGEST_GAP)
            near = (
                n for n in range(stop, len(timed)) if starts[n] <= ends[stop - 1] + _LONGEST_GAP
            )
            following = list(itertools.islice(near, _FOLLOWING))
            # Without a later word to reach, the text has to last to the end of the frames.
            reaches = any(timed[n].text[-1:].isalnum() for n in following)
            end = starts[following[-1]] + 3 if reaches else ends[stop - 1] + _LONGEST_GAP
            stretches.append(
                scoring.Stretch(
                    frames[min(begin, starts[first]) : end],
                    [each.id for each in timed[max(0, first - _PRECEDING) : first]],
                    [*tokens, *(timed[n].id for n in following)],
                    not reaches,
                )
            )
        return scoring.in_stretches(self._model, self._predict, stretches)

    def within(self, heard: Heard, guide: Guide) -> Path | None:
        # Within a sentence it is surer of its own spelling than a decoder is.
        margin = min(max(_LEAST_MARGIN, 0.6 * guide.letters), 16.0)
        floor, encoded = sum(*self.score(heard, [self.spell(guide.rival)])) - margin, heard.encoded
        frames, length = encoded.frames[heard.row], encoded.lengths[heard.row]
        return self._search(frames, length, guide, self.tokenizer, floor)
