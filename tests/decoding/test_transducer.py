import math
from collections import defaultdict

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlx_speech.decoding import transducer
from mlx_speech.decoding.hotwords import HotwordTrie
from mlx_speech.decoding.transducer_beam import BeamSearch
from tests.support import count_calls


class Toy:
    blank, durations = 2, (0, 1, 2)

    def __init__(self, seed, max_symbols):
        random = np.random.default_rng(seed)
        self.max_symbols = max_symbols
        self.embedding, self.head, self.frames = (
            mx.array(random.normal(size=shape).astype(np.float32))
            for shape in ((3, 4), (4, 6), (3, 40, 4))
        )

    def start(self, rows):
        return [mx.tanh(self.embedding[mx.full(rows, self.blank)])]

    def predict(self, tokens, state):
        moved = mx.tanh(self.embedding[tokens] + state[0])
        return [mx.where((tokens == self.blank)[:, None], state[0], moved)]

    def joint(self, frames, state):
        return (frames + state[0]) @ self.head

    def logprobs(self, row, frame, tokens):
        state = self.start(1)
        for token in tokens:
            state = self.predict(mx.array([token]), state)
        logits = np.array(self.joint(self.frames[row, frame][None], state))[0].astype(float)
        return [part - np.logaddexp.reduce(part) for part in (logits[:3], logits[3:])]


def all_alignments(model, row, length):
    totals = defaultdict(float)

    def walk(frame, tokens, symbols, logprob):
        if frame >= length:
            totals[tokens] += math.exp(logprob)
            return
        labels, durations = model.logprobs(row, frame, tokens)
        for duration in model.durations:
            if duration:
                walk(frame + duration, tokens, 0, logprob + labels[-1] + durations[duration])
            stride = duration or int(symbols + 1 >= model.max_symbols)
            for token in range(model.blank):
                score = logprob + labels[token] + durations[duration]
                walk(frame + stride, (*tokens, token), 0 if stride else symbols + 1, score)

    walk(0, (), 0, 0.0)
    return totals


def test_a_wide_beam_equals_the_sum_over_all_alignments():
    model, lengths = Toy(0, max_symbols=1), [4, 2, 0]
    searches = BeamSearch(model)(model.frames, lengths, width=5000)
    for row, (search, length) in enumerate(zip(searches, lengths, strict=True)):
        found = {reading.tokens: math.exp(reading.logprob) for reading in search}
        assert found == pytest.approx(all_alignments(model, row, length), rel=1e-4)


def test_alignments_with_several_tokens_on_a_frame_are_summed_too():
    model = Toy(1, max_symbols=4)
    (search,) = BeamSearch(model)(model.frames, [2], width=5000)
    found = {reading.tokens: math.exp(reading.logprob) for reading in search}
    # The key leaves out the tokens spent on a frame, so sums are exact only below that cap.
    expected = {k: v for k, v in all_alignments(model, 0, 2).items() if len(k) < model.max_symbols}
    assert {tokens: found[tokens] for tokens in expected} == pytest.approx(expected, rel=1e-4)


def test_hotwords_add_their_boost_once_and_leave_the_probability_alone():
    model = Toy(0, 1)
    (search,) = BeamSearch(model)(model.frames, [3], 5000, HotwordTrie([([0, 1], 2.0)], 2))
    exact = all_alignments(model, 0, 3)
    for reading in search:
        assert reading.bonus == pytest.approx(4.0 * bytes(reading.tokens).count(b"\0\1"))
        assert math.exp(reading.logprob) == pytest.approx(exact[reading.tokens], rel=1e-4)


def slow_greedy(model, row, length):
    frame, symbols, emitted = 0, 0, []
    while frame < length:
        labels, durations = model.logprobs(row, frame, [token for token, _, _ in emitted])
        token, duration = int(labels.argmax()), int(durations.argmax())
        if token != model.blank:
            emitted.append((token, frame, duration))
            symbols += 1
        if duration or token == model.blank or symbols == model.max_symbols:
            frame, symbols = frame + max(1, duration), 0
    return emitted


@settings(max_examples=15)
@given(st.integers(0, 999), st.lists(st.integers(0, 14), min_size=3, max_size=3))
def test_batched_greedy_equals_each_row_decoded_slowly(seed, lengths):
    model = Toy(seed, 3)
    for row, reading in enumerate(transducer.GreedySearch(model)(model.frames, lengths)):
        pairs = zip(reading.tokens, reading.trail, strict=True)
        found = [(token, each.frame, each.duration) for token, each in pairs]
        assert found == slow_greedy(model, row, lengths[row])


def test_greedy_reads_the_host_rarely(monkeypatch):
    model = Toy(3, 3)
    reads = count_calls(monkeypatch, transducer, "read")
    assert transducer.GreedySearch(model)(model.frames, [40] * 3)[0].tokens
    assert 0 < len(reads) <= math.log2(40)
