import functools
import itertools

import mlx.core as mx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech.decoding import loop
from mlx_speech.decoding.beam import beam_search
from mlx_speech.decoding.hotwords import HotwordTrie
from mlx_speech.decoding.lm import LanguageModel
from mlx_speech.decoding.loop import Stops
from mlx_speech.decoding.rules import Rules, ban
from mlx_speech.decoding.samplers import Sampling
from mlx_speech.decoding.stepper import Stepper, rows_to_keep
from tests.support import COREML, count_calls

PROMPTS = [[5, 9, 200], [7], [1, 2, 3, 4, 5, 6, 7], [99, 98], [3, 3, 3]]


class Only(Rules):
    def __init__(self, *allowed):
        self.penalty = ban(set(range(256)) - set(allowed), 256)

    def apply(self, logits, memory):
        return logits + self.penalty


@pytest.fixture
def stepper():
    return Stepper(mlx_speech.load_decoder(COREML / "llama", dtype="float32")._decoder)


def started(stepper, prompts):
    hidden, state = stepper.prefill([stepper.decoder.embed(mx.array(each)) for each in prompts])
    return stepper, state, stepper.logits(hidden[:, -1])


def uncached_logprob(stepper, prompt, tokens, rules):
    total = 0.0
    for index, token in enumerate(tokens):
        logits = rules.apply(started(stepper, [[*prompt, *tokens[:index]]])[2], None)[0]
        total += (logits[token] - mx.logsumexp(logits)).item()
    return total


@pytest.mark.parametrize("sampling", [Sampling(), Sampling(0.9, 20, 0.9)])
def test_a_ragged_batch_equals_its_rows_alone(stepper, sampling):
    limits, seeds = [3, 140, 20, 9, 1], [1, 2, 3, 4, 5]

    def run(rows):
        stops = Stops((0,), limits[rows])
        readings = loop.generate(
            *started(stepper, PROMPTS[rows]), Rules(), stops, sampling, seeds[rows]
        )
        return [reading.tokens for reading in readings]

    assert run(slice(None)) == [run(slice(i, i + 1))[0] for i in range(5)]


def test_finished_rows_leave_and_each_step_reads_the_host_once(stepper, monkeypatch):
    steps, reads = count_calls(monkeypatch, stepper, "step"), count_calls(monkeypatch, loop, "read")
    stops = Stops((), [2, 12, 2, 2, 6])
    loop.generate(*started(stepper, PROMPTS), Rules(), stops, Sampling(), [0] * 5)
    assert [len(tokens) for _, tokens in steps] == [5, 5, 2, 2, 2, 2, 1, 1, 1, 1, 1]
    assert len(reads) == 12


def test_the_compiled_step_is_traced_once_per_shape(monkeypatch):
    monkeypatch.setenv("MLX_SPEECH_PLAIN_OPS", "1")
    decoder = mlx_speech.load_decoder(COREML / "llama", dtype="float32")._decoder
    traces = count_calls(monkeypatch, type(decoder), "hidden")
    stepper, rules = Stepper(decoder), Rules()
    for _ in range(2):
        stops = Stops((), [30, 30])
        compiled = loop.generate(*started(stepper, PROMPTS[:2]), rules, stops, Sampling(), [0, 0])
    assert len(traces) == 3  # Two prompts and one step.
    expected = uncached_logprob(stepper, PROMPTS[1], compiled[1].tokens, rules)
    assert compiled[1].logprob == pytest.approx(expected, abs=1e-3)


def test_a_wide_beam_finds_every_sequence_with_its_exact_score(stepper):
    rules, hotwords = Only(0, 10, 11), HotwordTrie([([10, 11], 1.0)], 256)
    searches = beam_search(
        *started(stepper, PROMPTS[:2]), rules, Stops((0,), [3, 3]), 16, 1, hotwords
    )
    possible = {each for n in range(4) for each in itertools.product((10, 11), repeat=n)}
    for prompt, search in zip(PROMPTS, searches, strict=False):
        assert {reading.tokens for reading in search} == possible
        for reading in search:
            tokens = reading.tokens + (0,) * reading.ended
            expected = uncached_logprob(stepper, prompt, tokens, rules)
            assert reading.logprob == pytest.approx(expected, abs=1e-4)
            assert reading.bonus == 2.0 * bytes(reading.tokens).count(bytes([10, 11]))


def test_the_language_model_scores_each_text_alone(stepper):
    texts = ["abc", "", "a much longer text than the others", "abc"]
    scores = LanguageModel(stepper.decoder, lambda text: list(text.encode()), 1)(texts)
    alone = functools.partial(uncached_logprob, stepper, [1], rules=Rules())
    assert scores == pytest.approx([alone(list(text.encode())) for text in texts], abs=1e-3)


@given(st.lists(st.booleans(), min_size=1, max_size=40).filter(lambda rows: not all(rows)))
def test_no_unfinished_row_is_ever_dropped(finished):
    kept = rows_to_keep(finished) or range(len(finished))
    assert {row for row, done in enumerate(finished) if not done} <= set(kept)
    assert len(kept) <= 1.5 * finished.count(False)
