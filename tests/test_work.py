"""Counts of the work that carries over to a Mac: operations, reads, traces, padding and copies."""

import io
import re
import sys
import threading
from collections import Counter

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import AudioError, load_audio
from mlx_speech.audio.activity import around, lowest_around
from mlx_speech.audio.reader import AudioReader
from mlx_speech.backend import device, ops
from mlx_speech.core.options import Options
from mlx_speech.decoding import loop, stepper, transducer
from mlx_speech.layers.joined import Joined
from mlx_speech.models.parakeet import encoder
from mlx_speech.models.parakeet.recognizer import _like_lengths
from mlx_speech.pipeline.ahead import Ahead
from mlx_speech.pipeline.auto import Auto
from tests.support import HELLO, STORY, assert_close, count_calls, transcriber
from tools import random_models

CLIP = load_audio(HELLO)[:30_000]


@pytest.fixture
def small(tmp_path, gpu_graph):
    def load(family):
        getattr(random_models, f"small_{family}")(tmp_path / family)
        return mlx_speech.load(tmp_path / family, dtype="float32")._router.recognizer

    return load


def operations(*arrays):
    mx.export_to_dot(graph := io.StringIO(), *arrays)
    return Counter(re.findall(r'label ="(\w+)", shape=rectangle', graph.getvalue()))


def prefilled(whisper, rows):
    encoded = whisper.encode([CLIP] * rows)
    prompts = whisper.network.decoder.embed(mx.ones((rows, 3), mx.int32))
    _, state = whisper._stepper.prefill(list(prompts), encoded.memory)
    mx.eval(state.cache, state.visible, state.positions)
    return state


def test_a_whisper_step_has_six_products_a_layer(small):
    whisper = small("whisper")
    state, layers = prefilled(whisper, 2), whisper.network.config.decoder_layers
    counts = operations(whisper._stepper.step(state, mx.ones((2, 1), mx.int32)))
    assert counts["AddMM"] == 6 * layers
    # Norms and attention are a dozen operations each on a CPU, and one each on Metal.
    assert counts.total() <= 30 + 115 * layers


def test_steps_read_once_each_and_are_traced_once(small, monkeypatch):
    traces, reads = (
        count_calls(monkeypatch, stepper, "_step"),
        count_calls(monkeypatch, loop, "read"),
    )
    whisper = small("whisper")
    state, stops = prefilled(whisper, 2), loop.Stops((), [20, 20])
    logits = mx.zeros((2, whisper.vocabulary.size))
    loop.generate(whisper._stepper, state, logits, whisper.rules, stops, loop.Sampling(), [0, 0])
    assert (len(traces), len(reads)) == (1, 20)


def test_the_cache_is_written_in_place(small):
    whisper = small("whisper")
    state = prefilled(whisper, 2)

    def addresses():
        mx.eval(state.cache)
        mx.synchronize()
        return [np.asarray(buffer).ctypes.data for pair in state.cache for buffer in pair]

    before = addresses()
    for _ in range(3):
        mx.eval(whisper._stepper.step(state, mx.ones((2, 1), mx.int32)))
        assert addresses() == before
    held = state.cache
    mx.eval(whisper._stepper.step(state, mx.ones((2, 1), mx.int32)))
    assert held and addresses() != before


def test_a_queued_step_holds_no_old_cache(small, monkeypatch):
    whisper, holders = small("whisper"), []
    step = whisper._stepper.step

    def watched(state, tokens):
        old = state.cache[0][0]
        logits = step(state, tokens)
        alone = mx.zeros(1)
        holders.append(sys.getrefcount(old) - sys.getrefcount(alone))
        return logits

    monkeypatch.setattr(whisper._stepper, "step", watched)
    options = Options.parse({"max_tokens": 6, "single_pass": True})
    whisper.decode(whisper.encode([CLIP]), ["en"], options, None)
    assert set(holders) == {0}


def test_parakeet_traces_one_layer_a_shape_and_reads_once_for_many_steps(small, monkeypatch):
    blocks = count_calls(monkeypatch, encoder.Block, "__call__")
    traces = count_calls(monkeypatch, transducer, "_step")
    reads = count_calls(monkeypatch, transducer, "read")
    parakeet, clips = small("parakeet"), [load_audio(STORY)[:160_000]] * 2
    assert parakeet.network.config.layers > 1
    for _ in range(2):
        reads.clear()
        encoded = parakeet.encode(clips)
        first, _ = parakeet._greedy(encoded.frames, encoded.lengths)
    assert (len(blocks), len(traces)) == (1, 1)
    assert len(reads) <= 1 + (len(first.tokens) + encoded.lengths[0] / 2) / 16


@given(st.lists(st.integers(1, 55), min_size=1, max_size=40), st.integers(100, 5000))
def test_a_pass_is_little_padding_and_fits_its_memory(buckets, most):
    lengths = [8 * each for each in buckets]
    groups = list(_like_lengths(lengths, most))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        longest = max(lengths[index] for index in group)
        assert all(longest - lengths[index] <= max(8, longest / 20) for index in group)
        assert len(group) == 1 or longest * len(group) <= most


def test_a_pass_grows_with_the_machine(gpu_graph, monkeypatch):
    sizes = []
    for gigabytes in (8, 32):
        monkeypatch.setattr(device, "memory_bytes", lambda size=gigabytes: size * 2**30)
        sizes.append(ops.bytes_per_pass())
    assert sizes[1] == 4 * sizes[0]


@pytest.mark.parametrize("bits", [(None, None), (4, 4), (8, 4), (None, 8)])
def test_joined_layers_give_what_they_give_apart(bits):
    mx.random.seed(0)
    layers = [nn.Linear(64, 32, bias=False), nn.Linear(64, 96)]
    layers = [each.to_quantized(32, b) if b else each for each, b in zip(layers, bits, strict=True)]
    x = mx.random.normal((3, 64))
    apart = np.concatenate([layer(x) for layer in layers], axis=1)
    assert_close(Joined(layers)(x), apart, 1e-5)
    assert_close(np.concatenate([layer(x) for layer in layers], axis=1), apart, 1e-5)


@given(st.lists(st.floats(0, 9), min_size=1, max_size=60), st.integers(0, 20))
def test_the_running_minimum_is_the_obvious_one(values, reach):
    values = np.array(values)
    assert np.array_equal(lowest_around(values, reach), around(values, reach).min(axis=-1))


@given(st.integers(0, 30), st.lists(st.integers(1, 9), min_size=31, max_size=31), st.booleans())
def test_items_made_ahead_come_in_order_and_an_error_in_its_turn(total, sizes, fails):
    made, taken = [], []

    def items():
        for item in range(total):
            made.append(item)
            yield item
        if fails:
            raise AudioError("Cut off.")

    ahead = Ahead(items())
    for size in sizes:
        if fails and len(taken) + size > total:
            with pytest.raises(AudioError):
                ahead.take(size)
            return
        taken += ahead.take(size)
        assert len(made) <= len(taken) + max(sizes)
    assert taken == list(range(total))


def test_audio_is_read_on_another_thread_while_the_model_runs(tiny, monkeypatch):
    audio, threads, blocks = np.tile(load_audio(STORY), 3), set(), AudioReader.blocks
    third_window, recognizer = threading.Event(), tiny._router.recognizer

    def watched(reader, *arguments, **options):
        for block in blocks(reader, *arguments, **options):
            threads.add(threading.current_thread())
            if reader.seconds_read > 40:
                third_window.set()
            yield block

    def encode(clips):
        assert third_window.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(AudioReader, "blocks", watched)
    monkeypatch.setattr(recognizer, "encode", encode)
    with pytest.raises(KeyboardInterrupt):
        tiny.transcribe(audio, batch_size=1)
    assert threads and threading.current_thread() not in threads


def test_auto_guesses_once_a_batch_and_never_hears_in_full(tiny, monkeypatch):
    from tests.pipeline.test_transcriber import Scripted

    guesser, parakeet = tiny._router.recognizer, Scripted(name="parakeet", languages=("en", "de"))
    heard, guessed = (count_calls(monkeypatch, guesser, n) for n in ("encode", "guess_language"))
    router = Auto(lambda alias: guesser if alias == "tiny" else parakeet, parakeet.traits)
    result = transcriber(router).transcribe(np.tile(load_audio(STORY), 2))
    assert (result.model, result.language) == ("parakeet", "en")
    assert (len(heard), len(guessed)) == (0, 2)  # The first chunk is guessed early.


def test_the_first_chunks_are_encoded_while_the_rest_is_read():
    from tests.pipeline.test_transcriber import Scripted

    audio, joiner = np.tile(load_audio(STORY), 3), Scripted()
    joiner.join = lambda parts: [seconds for part in parts for seconds in part]
    ours, plain = (each.model().transcribe(audio, batch_size=4) for each in (joiner, Scripted()))
    assert ours.segments == plain.segments
    assert list(map(len, joiner.batches))[:5] == [1, 1, 1, 1, len(ours.segments) - 4]


def test_a_whisper_search_is_the_only_owner_of_a_batchs_keys_and_values(small, monkeypatch):
    whisper = small("whisper")
    encoded = whisper.encode([CLIP] * 2)
    whisper.detect_language(encoded)
    made = count_calls(monkeypatch, type(whisper.network.decoder), "memory")
    whisper.decode(encoded, ["en"] * 2, Options.parse({"max_tokens": 2, "single_pass": True}), None)
    assert (made, "memory" in vars(encoded)) == ([], False)
