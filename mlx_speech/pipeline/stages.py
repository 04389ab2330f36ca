"""A transcription from top to bottom. No stage calls a later one."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.options import Options
from mlx_speech.pipeline import read
from mlx_speech.pipeline.annotate import fit_to_speech, place, respell, time_words
from mlx_speech.pipeline.choose import choose, cut_to_fit, reconsider, refuse_unfit
from mlx_speech.pipeline.decode import as_given, decode, exactly_where_unsure
from mlx_speech.pipeline.detect import skip_the_voiceless
from mlx_speech.pipeline.fitting import cut_into_utterances, hold_to_grammar
from mlx_speech.pipeline.guard import guard, without_the_unsaid
from mlx_speech.pipeline.work import Reading, Recording, Window


def in_full(windows: Sequence[Window]) -> list[Reading]:
    voiced = skip_the_voiceless(windows)
    tasks = cut_into_utterances(cut_to_fit(choose(voiced)))
    readings = exactly_where_unsure(reconsider(decode(tasks), decode))
    return place(respell(fit_to_speech(time_words(hold_to_grammar(guard(readings))))))


def in_a_single_pass(windows: Sequence[Window]) -> list[Reading]:
    hear = functools.partial(decode, frame=as_given)
    tasks = refuse_unfit(choose(windows))
    return place(time_words(reconsider(hear(tasks), hear)))


def as_a_draft(windows: Sequence[Window], *, may_change_model: bool) -> list[Reading]:
    """For live text that will be heard again."""
    readings = decode(cut_to_fit(choose(windows)))
    readings = reconsider(readings, decode) if may_change_model else readings
    return place(respell(fit_to_speech(time_words(without_the_unsaid(readings)))))


class Stages(NamedTuple):
    read: Callable[[Iterable[np.ndarray], Recording], Iterator[Chunk]]
    transcribe: Callable[[Sequence[Window]], list[Reading]]


def stages_for(options: Options) -> Stages:
    if options.single_pass:
        return Stages(read.whole, in_a_single_pass)
    return Stages(read.at_pauses, in_full)
