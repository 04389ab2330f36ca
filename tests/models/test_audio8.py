import json
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest
from safetensors.numpy import load_file

import mlx_speech
from mlx_speech import OptionError, load_audio
from mlx_speech.models.audio8.rules import clean_up, spellings
from tests.support import AUDIO8, ROOT, STORY, assert_close, tokens_of

GOLD = load_file(AUDIO8 / "expected.safetensors")
EXPECTED = json.loads((AUDIO8 / "expected.json").read_text())
CASES = EXPECTED["cases"]
EXACT = {"single_pass": True, "max_tokens": EXPECTED["max_new_tokens"]}


def audio_of(case):
    samples = np.tile(load_audio(AUDIO8 / case["wav"]), case.get("repeat", 1))
    return samples[case.get("start", 0) :][: case.get("count")][:480_000]


@pytest.fixture(scope="module", params=["checkpoint", "bundle"])
def model(request):
    checkpoint = AUDIO8 / "checkpoint" if request.param == "bundle" else None
    return mlx_speech.load(AUDIO8 / request.param, checkpoint=checkpoint, dtype="float32")


@pytest.mark.parametrize("name", CASES)
def test_every_stage_meets_the_vendors_output(model, name):
    recognizer, case = model._router.recognizer, CASES[name]
    audio = recognizer.assembly.audio
    mel = recognizer.mel(audio_of(case))
    encoded, embeddings = audio.audio_encoder(mel), audio(mel)
    assert len(encoded) == case["encoder_rows"]
    slots, tail = [recognizer.assembly.ids.audio] * len(embeddings), recognizer.tail(None)
    assert [*recognizer.head(None), *slots, *tail] == GOLD[f"{name}.prompt_ids"].tolist()

    first, state = recognizer.opening(recognizer.encode([audio_of(case)]), None, [tail])
    logits = [first[0]]
    logits += [
        recognizer.stepper.step(state, mx.array([[t]]))[0, 0] for t in case["greedy_ids"][:-1]
    ]
    stages = {"mel": mel.T, "encoder_out": encoded, "tower_out": audio.audio_mlp_tower(encoded)}
    stages |= {
        "audio_embeds": embeddings,
        "first_logits": logits[0],
        "step_logits": mx.stack(logits),
    }
    for stage, found in stages.items():
        if f"{name}.{stage}" in GOLD:
            assert_close(found, GOLD[f"{name}.{stage}"], 5e-3 if "logits" in stage else 5e-4)

    result = model.transcribe(audio_of(case), hotwords=case.get("hotwords"), **EXACT)
    assert (tokens_of(result), result.text) == (case["greedy_ids"], case["text"])


def test_a_ragged_batch_equals_single_clips(either_graph):
    model = mlx_speech.load(AUDIO8 / "checkpoint", dtype="float32")
    cases = [case for case in CASES.values() if "hotwords" not in case]
    results = model.transcribe_many(map(audio_of, cases), **EXACT)
    assert list(map(tokens_of, results)) == [case["greedy_ids"] for case in cases]


def test_hotwords_are_spelled_as_the_vendor_spells_them(model):
    encode = model._router.recognizer.assembly.tokenizer.encode
    for phrase, ids in CASES["hotwords"]["hotword_ids"].items():
        assert list(map(encode, spellings(phrase))) == ids
    assert not {402, 404} & set(encode("<|im_end|><|user|>"))


@pytest.mark.parametrize(("raw", "clean"), EXPECTED["cleanup"])
def test_clean_up(raw, clean):
    assert clean_up(raw) == clean


def test_outside_single_pass_the_word_language_is_kept():
    assert clean_up("language is hard", as_vendor=False) == "language is hard"
    assert clean_up("language French bonjour", as_vendor=False) == "bonjour"


def test_long_audio_is_timed_by_chunk(model):
    result = model.transcribe(STORY, max_tokens=40, vad="off")  # Random text is not believed.
    assert result.segments[0].start < 1
    assert result.segments[-1].end > 57
    assert all(segment.end - segment.start <= 30 for segment in result.segments)


def test_beam_search_ranks_its_alternatives(model):
    (segment,) = model.transcribe(AUDIO8 / "short.wav", beam_size=4, n_best=3, **EXACT).segments
    scores = [each.score for each in segment.alternatives]
    assert scores == sorted(scores, reverse=True)
    assert len({each.text for each in segment.alternatives}) == 3
    assert segment.alternatives[0].tokens == segment.tokens


def test_what_it_cannot_do_is_refused_with_the_reason(model):
    with pytest.raises(OptionError, match="its prompt is fixed"):
        model.transcribe(STORY, prompt="Hi")
    with pytest.raises(OptionError, match="30 s window"):
        model.transcribe(STORY, single_pass=True)


@pytest.mark.slow
def test_the_real_sizes_transcribe_30_seconds_within_2_5_gb(tmp_path, record_property):
    subprocess.run(
        [sys.executable, ROOT / "tools/random_models.py", "audio8", tmp_path], check=True
    )
    script = (
        "import mlx_speech, numpy, resource, sys\n"
        "audio = numpy.random.default_rng(0).normal(0, 0.1, 480000)\n"
        "model = mlx_speech.load(sys.argv[1], dtype='float32')\n"
        "assert model.transcribe(audio, single_pass=True).segments[0].tokens\n"
        "peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss\n"
        "print(peak * (1 if sys.platform == 'darwin' else 1024))"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", script, tmp_path]))
    record_property("peak_bytes", peak)
    assert peak < 2.5e9
