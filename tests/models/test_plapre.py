import json
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest
import soundfile
from safetensors import safe_open
from safetensors.numpy import load_file

import mlx_speech
from mlx_speech import OptionError
from mlx_speech.core.speaking import Delivery
from mlx_speech.decoding.loop import Stops, generate
from mlx_speech.decoding.rules import Rules
from mlx_speech.decoding.samplers import Sampling
from mlx_speech.layers.vocoder import istft
from mlx_speech.models.plapre.kanade import fsq_codes
from mlx_speech.models.plapre.synthesizer import Utterance
from tests.support import PLAPRE, ROOT, VOICE_PARTS, assert_close, count_calls

GOLD = load_file(PLAPRE / "expected.safetensors")
ARRAYS = {name: mx.array(value) for name, value in GOLD.items()}
with safe_open(PLAPRE / "expected.safetensors", "numpy") as file:
    ABOUT = file.metadata()
THREE = "Hej med dig. Hvordan har du det i dag? Godt."


def test_the_decoder_meets_upstream(voice):
    model = voice._model
    assert model.sentences(ABOUT["text"], None, opening=False) == [ABOUT["normalized_text"]]
    ids = model.prompt_ids(ABOUT["normalized_text"])
    assert ids == GOLD["lm.prompt_ids"].tolist()
    voices = (model.voice(Delivery(voice=name, seed=0), "") for name in ("tor", "ida"))
    speakers = [model.decoder.speaker_proj(each[None]) for each in voices]
    prompts = [mx.concatenate([each, model.decoder.embed(mx.array(ids))]) for each in speakers]
    hidden, state = model._stepper.prefill(prompts)
    logits = model._stepper.logits(hidden[:, -1])
    assert_close(logits[1], GOLD["lm.first_logits_b"], 5e-4)
    a, b = generate(
        model._stepper, state, logits, Rules(), Stops((0,), [99, 32]), Sampling(), [0, 0]
    )
    assert [*a.tokens, 0] == GOLD["lm.greedy_until_eos"].tolist()
    assert list(a.tokens[:32]) == GOLD["lm.greedy_tokens"].tolist()
    assert list(b.tokens) == GOLD["lm.greedy_tokens_b"].tolist()


def test_kanade_meets_upstream(voice, either_graph):
    codec, indices, speaker = voice._model.codec, ARRAYS["kanade.indices"], ARRAYS["speaker_a"]
    assert_close(fsq_codes(ARRAYS["fsq_real.indices"], [8, 8, 8, 5, 5]), GOLD["fsq_real.codes"], 0)
    assert_close(fsq_codes(indices, codec.levels), GOLD["kanade.codes"], 1e-5)
    assert_close((x := codec.content(indices))[0], GOLD["kanade.content"], 1e-5)
    assert_close((x := codec.mel_prenet(x, speaker))[0], GOLD["kanade.prenet"], 1e-4)
    assert_close((x := codec.upsample(x))[0], GOLD["kanade.upsampled"], 1e-4)
    assert_close(codec.mel_decoder(x, speaker)[0], GOLD["kanade.decoder"], 1e-4)
    assert_close(codec(indices, speaker).T, GOLD["kanade.mel"], 1e-4)
    assert_close(codec(indices, ARRAYS["speaker_b"]).T, GOLD["kanade.mel_b"], 1e-4)
    assert_close(codec(indices[2:3], speaker).T, GOLD["kanade.mel_one_token"], 1e-4)
    assert_close(codec(ARRAYS["e2e.indices"], speaker).T, GOLD["e2e.mel"], 1e-4)


def test_hift_meets_upstream(voice, either_graph):
    vocoder, mel = voice._model.vocoder, ARRAYS["vocoder.mel"].T
    noise, f0 = ARRAYS["vocoder.noise"].astype(mx.float32), vocoder.f0_predictor(mel)
    assert_close(f0, GOLD["vocoder.f0"], 5e-3)
    assert_close(vocoder.source(f0, noise), GOLD["vocoder.source"], 1e-3)
    assert_close(vocoder.filter(mel, ARRAYS["vocoder.source"]), GOLD["vocoder.waveform"], 2e-5)
    assert_close(vocoder(mel, noise), GOLD["vocoder.waveform"], 1e-3)
    assert_close(vocoder(mel, 0 * noise), GOLD["vocoder.waveform_no_noise"], 1e-3)
    assert_close(istft(ARRAYS["istft.input"].T, 4), GOLD["istft.output"], 1e-4)


def test_speak_reproduces_upstream_from_the_raw_text(voice):
    speech = voice.speak(ABOUT["text"], temperature=0, noise_scale=0)
    assert list(speech.tokens) == GOLD["e2e.indices"].tolist()
    assert_close(speech.samples, GOLD["e2e.waveform_no_noise"], 5e-3)
    assert speech.sample_rate == 24000


def test_a_seed_reproduces_the_audio_streamed_or_not(voice, monkeypatch):
    batches = count_calls(monkeypatch, voice._model, "utter")
    speech = voice.speak(THREE, seed=1, max_tokens=12)
    assert [len(batch[0]) for batch in batches] == [3]
    pieces = list(voice.stream(THREE, seed=1, max_tokens=12))
    assert len(pieces) == 3
    assert np.array_equal(np.concatenate([piece.samples for piece in pieces]), speech.samples)
    assert len(speech.samples) == 960 * len(speech.tokens) + 2 * 2400
    assert voice.speak(THREE, seed=2, max_tokens=12).tokens != speech.tokens


def test_ten_tokens_without_audio_stop_a_sentence(voice):
    fell_silent = voice._model._fell_silent
    assert fell_silent([500, *[7] * 10])
    assert not fell_silent([7] * 9)
    assert not fell_silent([*[7] * 9, 500, *[7] * 9])


def test_control_tokens_stay_text_and_dropped_characters_are_reported(voice, caplog):
    model = voice._model
    assert max(model.prompt_ids("a <audio> <eos> <audio_3>")[1:-1]) < 400
    assert 0 not in model.prompt_ids("<eos>")
    assert model.sentences("a@b 🐈 c", None, opening=False) == ["a b c"]
    assert "@ 🐈" in caplog.text


def test_a_long_sentence_is_split_and_loses_no_word(voice):
    sentence = "og så gik de ned til havnen, hvor de så en stor båd " * 30
    parts = voice._model.sentences(sentence, None, opening=False)
    assert " ".join(parts) == sentence.strip()
    assert max(map(len, parts)) <= 200


def test_a_sentence_that_runs_out_of_room_is_said_again_in_halves(voice, monkeypatch):
    def utter(sentences, *_):
        return [Utterance((1, 2), cut_off=len(sentence) > 100) for sentence in sentences]

    monkeypatch.setattr(voice._model, "utter", utter)
    sentence = "de gik ned til havnen " * 6
    pieces = [piece.text for piece in voice.stream(sentence)]
    assert len(pieces) == 2
    assert " ".join(pieces) == sentence.strip()


def test_a_voice_can_come_from_a_file(voice, tmp_path):
    np.save(tmp_path / "v.npy", GOLD["speaker_b"])
    (tmp_path / "v.json").write_text(json.dumps({"x": GOLD["speaker_b"].tolist()}), "utf-8-sig")
    for source in ("Ida", tmp_path / "v.npy", str(tmp_path / "v.json"), GOLD["speaker_b"]):
        assert_close(voice._model.voice(Delivery(voice=source, seed=0), ""), GOLD["speaker_b"], 0)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (" \n", {}, "empty"),
        ("...", {}, "nothing"),
        ("Hej.", {"voice": "bob"}, "tor, ida, liv, ask, kaj"),
        ("Hej.", {"voice": [1.0] * 5}, "128"),
        ("Hej.", {"top_p": 2}, "top_p"),
        ("Hej.", {"speed": 2}, "speed"),
    ],
)
def test_bad_requests_are_refused_before_any_audio(voice, text, options, cause):
    with pytest.raises(OptionError, match=cause):
        voice.stream(text, **options)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "MP3"])
def test_speech_is_saved_in_the_format_of_its_name(voice, tmp_path, suffix):
    speech = voice.speak("Hej med dig.", seed=0, max_tokens=20)
    speech.save(tmp_path / f"hej.{suffix}")
    info = soundfile.info(tmp_path / f"hej.{suffix}")
    assert (info.format, info.samplerate) == (suffix.upper(), 24000)
    assert info.duration == pytest.approx(speech.duration, abs=0.1)


def test_speaking_never_imports_torch():
    script = (
        "import sys, mlx_speech\n"
        "model = mlx_speech.load(sys.argv[1], codec=sys.argv[2], vocoder=sys.argv[3])\n"
        "assert model.speak('Hej.', seed=0, max_tokens=5).samples.any()\n"
        "assert not {'torch', 'transformers', 'scipy', 'librosa', 'numba'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, PLAPRE / "lm", *VOICE_PARTS.values()], check=True)


@pytest.mark.slow
def test_the_real_sizes_run_end_to_end(tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "tools/random_models.py", "plapre", tmp_path], check=True
    )
    speech = mlx_speech.load(tmp_path).speak("Hej med dig.", seed=0, max_tokens=20)
    assert len(speech.samples) == 960 * len(speech.tokens) > 0
    assert np.isfinite(speech.samples).all()
