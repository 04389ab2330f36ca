"""A speech LLM that really hears: a toy of Qwen3-ASR's architecture, through the command."""

import itertools
import json

import numpy as np
import pytest
import soundfile

import mlx_speech
from tests.support import DATA, plain, plain_wer, reference

MODEL = DATA / "digits/model"
STRINGS = json.loads((DATA / "digits/unseen.json").read_text())
TEXTS = [each["text"] for each in STRINGS]
CLIPS = np.split(
    mlx_speech.load_audio(DATA / "digits/unseen.opus"), [each["stop"] for each in STRINGS]
)[: len(STRINGS)]


def saved(samples, path):
    soundfile.write(path, samples, 16_000, "FLOAT")
    return path


def joined(order):
    return np.concatenate([np.pad(CLIPS[n], (0, 4000)) for n in order]), " ".join(
        TEXTS[n] for n in order
    )


@pytest.fixture(scope="module")
def read_alone():
    model = mlx_speech.load(MODEL, dtype="float32")
    return [each.text for each in model.transcribe_many(CLIPS, single_pass=True)]


def test_it_reads_unseen_strings_as_transformers_does(read_alone):
    transformers, prompt = reference("transformers"), reference("tools.speech_llms").QWEN_PROMPT
    model = transformers.Qwen3ASRForConditionalGeneration.from_pretrained(MODEL, dtype="float32")
    processor, theirs = transformers.AutoProcessor.from_pretrained(MODEL), []
    for clip in CLIPS:
        inputs = processor(text=[prompt.format(context="")], audio=[clip])
        reply = model.generate(**inputs, max_new_tokens=30)[0, inputs["input_ids"].shape[1] :]
        theirs.append(processor.decode(reply[:-1], return_format="transcription_only"))
    assert read_alone == theirs
    assert plain_wer(" ".join(TEXTS), " ".join(read_alone)) < 5


def test_five_minutes_are_read_as_well_as_the_clips(read_alone, cli, tmp_path):
    random = np.random.default_rng(0)
    samples, text = joined(np.concatenate([random.permutation(len(CLIPS)) for _ in range(5)]))
    assert len(samples) >= 300 * 16_000
    path = saved(samples, tmp_path / "long.wav")
    result = json.loads(cli("transcribe", path, "-m", MODEL, "--output-format", "json")[1])
    rates = plain_wer(text, result["text"]), plain_wer(" ".join(TEXTS), " ".join(read_alone))
    assert rates[0] <= rates[1] + 2
    assert result["language"] == "en"


def test_it_gives_subtitles_on_the_right_strings(cli, tmp_path):
    samples, text = joined(range(4))
    arguments = saved(samples, tmp_path / "a.wav"), "-m", MODEL, "-o", tmp_path / "a.srt"
    cli("transcribe", *arguments, "--max-words-per-line", 1, "--max-line-count", 1)
    cues = mlx_speech.read_transcript(tmp_path / "a.srt").segments
    assert plain_wer(text, " ".join(cue.text for cue in cues)) < 5
    edges = itertools.pairwise(np.cumsum([0, *(len(each) + 4000 for each in CLIPS[:4])]) / 16_000)
    spans = [span for span, each in zip(edges, TEXTS, strict=False) for _ in each.split()]
    assert all(a - 0.3 <= cue.start <= b for cue, (a, b) in zip(cues, spans, strict=True))


def test_it_works_live(cli):
    samples, text = joined(range(3))
    pcm = (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()
    assert plain(cli("listen", "-", "-m", MODEL, stdin=pcm)[1]) == text


def test_noise_is_no_speech():
    noise = np.random.default_rng(0).normal(0, 1e-3, 32_000)
    assert not mlx_speech.transcribe(noise, model=MODEL, single_pass=True).text


@pytest.mark.full
class TestCoreML:
    @pytest.fixture(scope="class")
    @staticmethod
    def folder(tmp_path_factory):
        pytest.importorskip("coremltools")
        return mlx_speech.export(MODEL, tmp_path_factory.mktemp("app"))

    def test_its_export_hears_the_digits_and_lifts(self, folder, cli, tmp_path):
        arguments = MODEL, folder, "--audio", saved(CLIPS[0], tmp_path / "a.wav"), "--json"
        result = json.loads(cli("compare", *arguments, "--runtime", "reference")[1])
        assert [each["part"] for each in result["parts"]] == ["decoder", "encoder", "projector"]
        assert (result["findings"], result["coreml_text"]) == ([], TEXTS[0])
        lifted = mlx_speech.load_decoder(folder / "decoder.mlpackage", dtype="float32", verify=True)
        assert mlx_speech.compare(lifted, folder / "decoder.mlpackage", runtime="reference").passed

    def test_fluidaudios_form_passes(self, tmp_path):
        ports = reference("tests.coreml.ports")
        model = reference("transformers").Qwen3ASRForConditionalGeneration.from_pretrained(
            MODEL, dtype="float32"
        )
        ports.as_fluidaudio_qwen(model, tmp_path)
        result = mlx_speech.compare(MODEL, tmp_path, audio=CLIPS[0], runtime="reference")
        assert [each.part for each in result.parts] == ["decoder", "encoder and projector"]
        assert (result.findings, result.notes[-1]) == ((), "MLX stood in for the front end.")
        assert result.coreml_text == result.mlx_text != ""
