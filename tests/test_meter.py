"""The meter's arithmetic, and the work that it counts for dictation."""

import sys

import pytest
import soundfile

from mlx_speech import load_audio
from tests.support import SPEECH, needs_speech
from tools.meter import tapped
from tools.meter.estimate import replay

PRODUCT = "K Matmul 1000000:4:1000,1000, 2500000:4:1000,2500, 2500000:4:2500,1000,"


def test_the_host_and_the_gpu_overlap_until_a_wait():
    """The product is 5 GFLOP, or 1 ms. The host's 1 ms of CPU time counts half."""
    view = "K Reshape 4:4:4, 4:4:2,2,"
    found = replay([PRODUCT, view, "Q 1 1.0", PRODUCT, "Q 2 1.001", "W 2 1.001"], top=0)
    assert (found["kernels"], found["waits"], found["gflop"]) == (2, 1, 10)
    assert found["seconds"] == pytest.approx(0.002156, abs=5e-5)


@pytest.mark.rooms
@needs_speech
@pytest.mark.skipif(sys.platform != "linux", reason="The meter runs on Linux.")
def test_the_kernels_and_waits_of_a_short_clip_and_of_a_live_update(tmp_path):
    clip = tmp_path / "clip.wav"
    soundfile.write(clip, load_audio(SPEECH / "en/jfk.flac")[:40_000], 16_000)
    (short,) = tapped.run("parakeet", clip, clip)
    (live,) = tapped.run("parakeet", clip, clip, "--live")
    assert "fellow Americans" in short["text"] and "fellow Americans" in live["text"]
    assert short["kernels"] <= 1500 and short["waits"] <= 6
    updates = 5
    assert live["kernels"] <= 5500 * updates and live["waits"] <= 8 * updates
