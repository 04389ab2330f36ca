"""Whisper's folded padding, against its full window."""

import json
from dataclasses import replace

import huggingface_hub
import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import load_audio
from mlx_speech.models.whisper import grouping, recognizer
from mlx_speech.models.whisper.encoding import Encoder, joined
from mlx_speech.models.whisper.folding import fold, keeping
from mlx_speech.models.whisper.network import Whisper, WhisperConfig
from tests.support import HELLO, HELLO_TEXT, STORY, assert_close, count_calls, plain

CLIP = load_audio(HELLO)
SHIPPED = {k: np.array(v[1]) for k, v in json.loads(grouping.SHIPPED.read_bytes()).items()}
BASE = SHIPPED["openai/whisper-base"]


@pytest.fixture(scope="module")
def base():
    return mlx_speech.load("base", dtype="float32")


def random_encoder():
    mx.random.seed(0)
    network = Whisper(WhisperConfig(50, 80, 64, 1500, 8, 2, 1, 64, 2, 1, 64))
    network.encoder.embed_positions.weight = mx.random.normal((1500, 64))
    for layer in (*network.encoder.layers, *network.decoder.layers):
        layer.self_attn.join_projections()
    return Encoder(network)


def hidden(encoded):
    return encoded.decoder.forced([1, 2, 3], encoded.memory)[0]


def test_a_four_second_clip_is_a_fifth_of_the_window():
    positions, log_sizes = fold(BASE, 200)
    assert len(positions) == 320
    assert np.array_equal(positions[:216], np.arange(216)) and not log_sizes[:216].any()
    assert fold(BASE, 1450) is None


@given(st.sampled_from(sorted(SHIPPED)), st.integers(0, 1500))
def test_every_position_is_counted_once_and_shapes_are_few(name, frames):
    if short := fold(SHIPPED[name], frames):
        assert np.exp(short.log_sizes).sum() == pytest.approx(1500)
        assert len(set(short.positions)) == len(short.positions) < 1500
        assert len(short.positions) % 64 == 0
        assert np.array_equal(short.positions[: frames + 2], np.arange(frames + 2))


def test_groups_of_one_give_the_full_windows_output():
    encoder, (positions, log_sizes) = random_encoder(), keeping(np.arange(1500), 300)
    mel, bias = encoder.mel_of(CLIP), mx.array(log_sizes, mx.float32)[None, None, None]
    assert_close(encoder._run(mel, mx.array(positions), bias), encoder._run(mel), 1e-5)


def test_folding_is_exact_where_a_groups_frames_are_alike(either_graph):
    encoder, leaders = random_encoder(), np.append(BASE[:-1] % 1499, 1499)
    leaders[:250] = np.arange(250)
    table = encoder.network.encoder.embed_positions
    table.weight = table.weight[mx.array(leaders)]
    whole, short = encoder(CLIP), encoder(CLIP, leaders)
    assert short.features.shape[1] < 500
    assert_close(hidden(short), hidden(whole), 1e-4)
    assert np.abs(hidden(replace(short, bias=0 * short.bias)) - hidden(whole)).max() > 1e-2


def test_a_rows_result_does_not_depend_on_its_batch():
    encoder, story = random_encoder(), load_audio(STORY)
    alone = [encoder(clip, BASE) for clip in (CLIP, story[:200_000], story[:480_000])]
    batch = joined(alone)
    for row, own in enumerate(alone):
        assert_close(hidden(batch.rows([row])), hidden(own), 1e-4)


def test_base_keeps_its_text_times_language_and_silence(base, monkeypatch):
    passes = count_calls(monkeypatch, base._router.recognizer.encoder, "_run")
    ours, exact = (
        base.transcribe(HELLO, word_timestamps=True, single_pass=s) for s in (False, True)
    )
    assert [each[0].shape[1] for each in passes] == [2 * 320, 3000]
    assert ours.text == exact.text and plain(ours.text) == HELLO_TEXT
    assert ours.language_probabilities["en"] == pytest.approx(
        exact.language_probabilities["en"], abs=0.01
    )
    assert ours.segments[0].no_speech_prob == pytest.approx(
        exact.segments[0].no_speech_prob, abs=0.02
    )
    assert (
        np.median([abs(a.end - 0.04 - b.end) for a, b in zip(ours.words, exact.words, strict=True)])
        <= 0.021
    )


def test_tiny_fails_the_check_and_keeps_the_full_window(tiny):
    assert tiny._router.recognizer.encode_quickly([CLIP]).bias is None


@pytest.mark.full
def test_other_weights_get_groups_at_first_use_and_then_from_the_cache(base, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *a, **k: tmp_path)
    whisper, searches = base._router.recognizer, count_calls(monkeypatch, grouping, "find")

    def groups():
        return grouping.groups_for("a fine-tune", "its files", whisper.encoder, whisper.own_reading)

    found, cached = groups(), groups()
    assert len(searches) == 1 and found.sound and cached.sound
    assert np.array_equal(found.leaders, cached.leaders)
    assert (found.leaders == BASE).mean() > 0.9
    (file,) = tmp_path.iterdir()
    file.write_text("[0.00")
    monkeypatch.setattr(grouping, "find", lambda *arguments: found._replace(divergence=0.2))
    assert not groups().sound


def test_a_guess_is_made_again_in_the_full_window(base, monkeypatch):
    monkeypatch.setattr(recognizer, "_GUESSING_LOGPROB", 0.0)
    ours, exact = (base.transcribe(HELLO, single_pass=each) for each in (False, True))
    assert ours.segments[0].avg_logprob == exact.segments[0].avg_logprob
