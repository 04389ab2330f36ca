"""From transcription options to the search that they ask of an autoregressive recogniser."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import mlx.core as mx

from mlx_speech.core.errors import OptionError
from mlx_speech.core.options import Options
from mlx_speech.decoding import ranking
from mlx_speech.decoding.beam import beam_search
from mlx_speech.decoding.hotwords import HotwordTrie
from mlx_speech.decoding.loop import Stops, generate
from mlx_speech.decoding.processors import Hooks
from mlx_speech.decoding.ranking import Choice, TextScorer
from mlx_speech.decoding.repetition import ends_in_loop
from mlx_speech.decoding.rules import Rules
from mlx_speech.decoding.samplers import Sampling
from mlx_speech.decoding.stepper import DecodeState, Stepper


@dataclass(frozen=True)
class Plan:
    """One attempt: beam search or greedy at a temperature of 0, and sampling above it."""

    options: Options
    temperature: float
    text_of: Callable[[Sequence[int]], str]
    lm: TextScorer | None = None
    hotwords: HotwordTrie | None = None
    memory: mx.array | None = None
    """What the rules start from, if not from nothing."""
    hooks: Hooks | None = None
    last_of_prompts: Sequence[int] = ()


def check_sampling(options: Options, temperatures: Sequence[float]) -> None:
    if options.changed() & {"top_k", "top_p"} and not any(temperatures):
        raise OptionError("top_k and top_p shape sampling. Set a temperature above 0.")


def transcribe(
    stepper: Stepper, state: DecodeState, logits: mx.array, rules: Rules, stops: Stops, plan: Plan
) -> list[Choice]:
    """The best reading of each row, from its (rows, vocab) first logits."""
    options = plan.options
    if not options.single_pass:
        stops = replace(stops, hopeless=ends_in_loop)
    given = (
        plan.memory,
        plan.hooks,
        mx.array(list(plan.last_of_prompts))[:, None] if plan.hooks else None,
    )
    width = options.beams(for_hotwords=plan.hotwords is not None)
    if plan.temperature == 0 and (width > 1 or plan.hotwords):
        searches = beam_search(
            stepper,
            state,
            logits,
            rules,
            stops,
            width,
            options.patience,
            plan.hotwords,
            *given,
        )
        return ranking.choose(searches, plan.text_of, options, plan.lm)
    sampling = Sampling(plan.temperature, options.top_k, options.top_p)
    seeds = [options.seed] * len(logits)
    return list(
        map(Choice, generate(stepper, state, logits, rules, stops, sampling, seeds, *given))
    )
