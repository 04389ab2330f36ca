"""What packages do to the result: the words that change, and the tables that come with them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.coreml.compare.calling import InMlx
from mlx_speech.coreml.compare.case import as_numpy
from mlx_speech.coreml.compare.encoder import USUAL_SECONDS, EncoderCase
from mlx_speech.coreml.compare.judge import Judgement
from mlx_speech.coreml.compare.matching import relative_error
from mlx_speech.coreml.display import percent
from mlx_speech.models.parts import DecoderTwin, FunctionTwin, Part, Runners, Twin
from mlx_speech.text.words import compared

_TABLE_ROUNDING = 0.01


class Transcription:
    """A clip through the model in MLX, and again with packages in the place of its parts."""

    def __init__(
        self,
        parts: Sequence[Part],
        shipped: Sequence[Part] | None,
        encoder: EncoderCase | None,
        audio: Samples,
    ) -> None:
        self._parts, self._shipped = parts, shipped or parts
        self.calls: dict[str, list[Any]] = defaultdict(list)
        """What MLX's own run gave each later part."""
        self._utterances: list[InMlx] = []
        if encoder:
            self._name, self._output = encoder.twin.name, encoder.expected
            self._seconds = encoder.feed.seconds
        else:
            twin = parts[0]
            assert isinstance(twin, Twin)
            clip = audio[: twin.frames * twin.hop if twin.frames else USUAL_SECONDS * SAMPLE_RATE]
            shortest = twin.frames * twin.hop if twin.frames else SAMPLE_RATE
            features = twin.features(np.pad(clip, (0, max(0, shortest - len(clip)))))
            self._name, self._output = twin.name, as_numpy(twin.run(features[None]))
            self._seconds = (len(clip) if twin.frames else max(len(clip), shortest)) / SAMPLE_RATE
        recorders = {n: self._recorded(n, runner) for n, runner in _in_mlx(parts).items()}
        self._text = self._written(parts, self._name, self._output, self._seconds, recorders)

    @property
    def utterance(self) -> InMlx:
        return self._utterances[0]

    def effect(
        self,
        heard: Sequence[tuple[EncoderCase, Judgement]],
        runners: Runners,
        *,
        tables: bool = False,
    ) -> dict[str, Any]:
        """The fields of an `AudioComparison`. heard: a front end's, an encoder's, or both."""
        parts = self._shipped if tables else self._parts
        name, output, seconds, ours = self._name, self._output, self._seconds, self._text
        if heard:
            front, *_, (case, judgement) = 2 * sorted(
                heard, key=lambda h: not h[0].twin.is_front_end
            )
            name, output, seconds = case.twin.name, judgement.found, case.feed.seconds
            if seconds != self._seconds:
                ours = self._written(self._parts, name, case.expected, seconds, {})
            if front[0].twin.is_front_end and case.takes(features := front[1].found):
                output = case.run(judgement.side, features).values
        if not np.isfinite(output).all():
            return {
                "seconds": seconds,
                "effect": "The output is not finite, so it gives no result.",
            }
        theirs = self._written(parts, name, output, seconds, runners)
        changes = tuple(pair for pair in compared(ours, theirs) if pair[0] != pair[1])
        if changes:
            effect = f"The transcript changes in {len(changes)} place{'s' * (len(changes) > 1)}:"
        else:
            effect = "The transcript is unchanged." if ours else "Neither side writes any words."
        texts = {"mlx_text": ours, "coreml_text": theirs, "changed_words": changes}
        return {"seconds": seconds, "effect": effect} | texts

    def _recorded(self, name: str, runner: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            self.calls[name].append(arguments)
            if isinstance(result := runner(*arguments), InMlx):
                self._utterances.append(result)
            return result

        return run

    @staticmethod
    def _written(
        parts: Sequence[Part], name: str, output: np.ndarray, seconds: float, runners: Runners
    ) -> str:
        twin = next(each for each in parts if each.name == name)
        assert isinstance(twin, Twin) and twin.words
        return twin.words(mx.array(output), seconds, {**_in_mlx(parts), **runners}).strip()


def _in_mlx(parts: Sequence[Part]) -> Runners:
    functions = {each.name: each.run for each in parts if isinstance(each, FunctionTwin)}
    decoders = (each for each in parts if isinstance(each, DecoderTwin))
    return {**functions, **{each.name: functools.partial(InMlx, each) for each in decoders}}


def table_findings(own: Twin, shipped: Twin) -> Iterator[str]:
    """Row by row, since one token's row is a tiny share of an embedding."""
    for name, table in own.tables.items():
        pair = [each.reshape(-1, each.shape[-1]) for each in (table, shipped.tables[name])]
        rows = min(map(len, pair))  # An embedding may have spare rows.
        ours, theirs = (as_numpy(each[:rows]) for each in pair)
        limit = _TABLE_ROUNDING * np.linalg.norm(ours) / rows**0.5
        if len(wrong := np.flatnonzero(np.linalg.norm(theirs - ours, axis=1) > limit)):
            error = percent(float(relative_error(theirs[wrong], ours[wrong])))
            where = f" in {len(wrong)} of {rows} rows, first in row {wrong[0]}" * (rows > 1)
            yield f"The table {name} differs from the model's by {error}{where}."
