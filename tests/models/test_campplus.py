import runpy

import kaldi_native_fbank as kaldi
import mlx.core as mx
import numpy as np
import pytest

import mlx_speech
from mlx_speech import ModelError, load_audio
from mlx_speech.backend.device import Precision
from mlx_speech.models import registry
from tests.support import HELLO, PLAPRE, STORY, assert_close, reference
from tools import campplus

SPOKEN = load_audio(STORY)
# The longest spans two of the gates' segments, and odd lengths end inside a frame.
CLIPS = [SPOKEN[8000 * n :][:size] for n, size in enumerate((24_000, 3_300, 50_001, 23_111))]


def load(path):
    return registry.embedder(registry.open_embedder(path), Precision())


@pytest.fixture(scope="module")
def embedder():
    return load(campplus.weights())


def kaldis_features(clip):
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(16000, clip.tolist())
    return np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)])


def test_the_filter_bank_is_kaldis(embedder):
    assert_close(embedder.filter_bank(mx.array(CLIPS[0])[None])[0], kaldis_features(CLIPS[0]), 5e-3)


def test_vectors_match_pytorchs(embedder):
    torch = reference("torch")
    network = runpy.run_path(campplus.extracted("camplusplus.py"))["CAMPPlus"](embedding_size=192)
    network.load_state_dict(torch.load(campplus.weights(), weights_only=True))
    del network.xvector.dense.nonlinear.relu  # The maker's network ends without it.
    for clip, found in zip(CLIPS, embedder.embed(CLIPS), strict=True):
        features = kaldis_features(clip)
        expected = network.eval()(torch.tensor(features - features.mean(0))[None])[0].detach()
        assert found @ expected.numpy() / expected.norm().item() > 0.9999


def test_a_batch_matches_its_rows_alone(embedder):
    clips = [*CLIPS, CLIPS[0][:10], np.zeros(4000, np.float32)]
    alone = np.concatenate([embedder.embed([clip]) for clip in clips])
    assert_close(embedder.embed(clips), alone, 1e-4)


def test_a_file_a_folder_and_a_converted_copy_agree(embedder, tmp_path):
    (folder := tmp_path / "campplus").mkdir()
    (folder / "campplus_cn_common.bin").symlink_to(campplus.weights())
    converted = mlx_speech.convert(folder, tmp_path / "converted")
    for copy in (folder, folder / "campplus_cn_common.bin", converted):
        assert np.array_equal(load(copy).embed(CLIPS[:1]), embedder.embed(CLIPS[:1]))


@pytest.mark.parametrize(
    "model", ["tiny", "missing.bin", HELLO, HELLO.parent, PLAPRE / "lm" / "speaker_proj.pt"]
)
def test_anything_else_is_refused_in_one_line(model):
    with pytest.raises(ModelError, match=r"^[^\n]*\.$"):
        mlx_speech.diarize(HELLO, speaker_model=model)
