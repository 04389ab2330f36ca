import os

import numpy as np
import pytest

import mlx_speech
from mlx_speech import ModelError, OptionError
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.backend.device import Precision
from mlx_speech.models import registry
from tests.support import DATA, HELLO, STORY, assert_close, command, count_calls

SPOKEN = mlx_speech.load_audio(STORY)
CLIPS = [SPOKEN[:420_000], SPOKEN[500_000:530_001], SPOKEN[600_000:600_100]]


def load(name):
    return registry.detector(registry.open_model(name), Precision())


@pytest.fixture(scope="module")
def detector():
    return load("pyannote")


def test_the_network_meets_onnxruntime(detector):
    runtime = pytest.importorskip("onnxruntime")
    noise = np.random.default_rng(0).normal(0, 0.1, 160_000).astype(np.float32)
    windows = np.stack([*SPOKEN[:480_000].reshape(3, -1), noise, SPOKEN[:160_000] + noise])
    session = runtime.InferenceSession(Checkpoint("pyannote").require("onnx/model.onnx"))
    (expected,) = session.run(None, {"input_values": windows[:, None]})
    assert_close(detector.classify(windows), np.exp(expected), 1e-3)


def test_a_ragged_batch_is_a_pass_for_each_length_and_equals_its_clips_alone(detector, monkeypatch):
    passes = count_calls(monkeypatch, type(detector.network), "__call__")
    together = detector.detect(CLIPS)
    assert sorted((frames, len(windows)) for _, windows, frames in passes) == [
        (76, 1),
        (190, 1),
        (589, 3),
    ]
    assert list(map(len, together)) == [1313, 94, 1]
    for clip, marks in zip(CLIPS, together, strict=True):
        assert_close(marks, *detector.detect([clip]), 1e-3)


def test_it_marks_speech_where_it_is_however_quiet(detector):
    hiss = np.random.default_rng(0).normal(0, 1e-5, 25 * 16000).astype(np.float32)
    for second, gain in ((3, 1), (12, 0.01), (16, 1)):
        hiss[second * 16000 :][:32_000] += gain * SPOKEN[4000:36_000]
    (marks,) = detector.detect([hiss])
    assert (marks[[4 * 50, 13 * 50, 17 * 50]] > 0.5).all()
    assert (marks[[50, 8 * 50, 22 * 50]] < 0.5).all()


def test_a_converted_copy_gives_the_same_marks(detector, tmp_path):
    copy = load(mlx_speech.convert("pyannote", tmp_path / "copy"))
    assert_close(*copy.detect(CLIPS[1:2]), *detector.detect(CLIPS[1:2]), 0)


def test_a_damaged_graph_gets_one_line(tmp_path):
    files = Checkpoint("pyannote")
    (tmp_path / "config.json").write_bytes(files.require("config.json").read_bytes())
    (tmp_path / "model.onnx").write_bytes(files.require("onnx/model.onnx").read_bytes()[:99_999])
    with pytest.raises(ModelError, match=r"model\.onnx"):
        load(tmp_path)


def test_offline_and_without_it_a_converted_model_gets_one_warning(tmp_path):
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    arguments = "transcribe", HELLO, STORY, "-m", DATA / "format-1/audio8", "--max-tokens", 20
    result = command(*arguments, "-o", tmp_path / "out", env=environment, text=True)
    assert (result.returncode, result.stderr.count("warning:")) == (0, 1)
    assert (tmp_path / "out/story.txt").read_text(encoding="utf-8").strip()
    assert command(*arguments, "--vad", "pyannote", env=environment).returncode == 1


def test_an_unknown_detector_is_refused(tiny):
    with pytest.raises(OptionError, match="spectral or off"):
        tiny.transcribe(HELLO, vad="silero")
