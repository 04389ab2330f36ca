import json

import numpy as np
import pytest

import mlx_speech
from mlx_speech import OptionError, OutputError
from mlx_speech.assets import converted
from tests.support import (
    AUDIO8,
    COREML,
    HELLO,
    HELLO_TEXT,
    PLAPRE,
    VOICE_PARTS,
    assert_close,
    copy_of,
    plain,
    tokens_of,
)


def heard(model, **options):
    model = mlx_speech.load(model, dtype="float32", **options)
    return tokens_of(model.transcribe(AUDIO8 / "short.wav", single_pass=True, max_tokens=24))


def test_a_checkpoint_becomes_the_bundle_that_the_app_ships(tmp_path):
    folder = mlx_speech.convert(AUDIO8 / "checkpoint", tmp_path / "bundle")
    for table in (AUDIO8 / "bundle").glob("*.bin"):
        # The computed tables differ in the last bit of some cosines, and in the sign of a zero.
        if (error := {"hann_window": 2**-24, "mel_filters": 0}.get(table.stem)) is not None:
            assert_close(*(np.fromfile(f, "<f4") for f in (folder / table.name, table)), error)
        else:
            assert (folder / table.name).read_bytes() == table.read_bytes(), table.name
    manifests = (
        json.loads((f / "asr_manifest.json").read_text()) for f in (folder, AUDIO8 / "bundle")
    )
    assert next(manifests) == next(manifests)
    assert json.loads((folder / "config.json").read_text())["mlx_speech"]["format_version"] == 1
    assert heard(folder) == heard(AUDIO8 / "checkpoint")


def test_a_source_bundles_files_are_kept(tmp_path):
    source = copy_of(AUDIO8 / "bundle", tmp_path)
    (source / "tower.mlmodelc").mkdir()
    (source / "tower.mlmodelc" / "model.mil").write_text("graph")
    folder = mlx_speech.convert(
        source, tmp_path / "out", checkpoint=AUDIO8 / "checkpoint", quantize=8
    )
    for file in filter(lambda path: path.is_file(), source.rglob("*")):
        assert (folder / file.relative_to(source)).read_bytes() == file.read_bytes()
    assert len(heard(folder)) == 24


def test_whisper_quantised_at_load_equals_its_converted_copy(tmp_path):
    folder = mlx_speech.convert("tiny", tmp_path / "tiny", quantize=8, dtype="float32")
    assert (folder / "model.safetensors").stat().st_size < 50e6
    stored = mlx_speech.load(folder, dtype="float32").transcribe(HELLO, word_timestamps=True)
    loaded = mlx_speech.load("tiny", dtype="float32", quantize=8).transcribe(
        HELLO, word_timestamps=True
    )
    assert stored.segments == loaded.segments
    assert plain(stored.text) == HELLO_TEXT
    with pytest.raises(OptionError, match="already quantised"):
        mlx_speech.load(folder, quantize=4)


def test_a_converted_voice_holds_all_three_models(voice, tmp_path):
    options = {"seed": 0, "max_tokens": 10, "voice": "liv"}
    folder = mlx_speech.convert(PLAPRE / "lm", tmp_path / "voice", **VOICE_PARTS)
    speech = mlx_speech.load(folder, dtype="float32").speak("Hej.", **options)
    assert np.array_equal(speech.samples, voice.speak("Hej.", **options).samples)
    smaller = mlx_speech.load(mlx_speech.convert(folder, tmp_path / "small", quantize=4))
    assert smaller.speak("Hej.", **options).samples.any()


def test_a_decoder_keeps_its_speaker_projection(tmp_path):
    logits = []
    for source in (COREML / "llama", mlx_speech.convert(COREML / "llama", tmp_path / "out")):
        step = mlx_speech.load_decoder(source)
        logits.append(
            step.predict(step.make_inputs(0, speaker=np.ones(128)), step.make_state())["logits"]
        )
    assert_close(*logits, 0)


def test_nothing_is_overwritten_or_left_half_written(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(OutputError, match="already exists"):
        mlx_speech.convert(AUDIO8 / "checkpoint", tmp_path)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(converted, "write_tensors", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mlx_speech.convert(AUDIO8 / "checkpoint", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_checkout_keeps_converted_models_in_weights(tmp_path, monkeypatch, cli):
    for name in ("weights", "mlx_speech"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)
    assert cli("convert", COREML / "llama", "--quantize", 8)[:2] == (0, "weights/llama-8bit\n")
