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


def test_float32_graphs_cache_writes_and_batched_masks_are_billed():
    assert [replay([f"B {n}", *[PRODUCT] * 5], 0)["gigabytes"] for n in (2, 4)] == [0.06, 0.12]
    write = "K DynamicSliceUpdate 800:4:100,8, 800:4:100,8, 8:4:1,8, 1:4:1,"
    assert replay([write, "Q 1 1.0"], 0)["kernels"] == 2
    assert replay([PRODUCT, "Q 1 1.0", write, "Q 2 1.0001"], 0)["kernels"] == 1 + 3
    attend = "K Attention 0:4:{0},8,1,64, 0:4:{0},8,1,64, {1} {1} 0:4:{0},1,1,9,"
    kernels = [replay([attend.format(n, f"0:4:{n},8,9,64,")], 0)["kernels"] for n in (1, 2)]
    assert kernels == [1, 2]


def test_reading_counts_where_the_host_waits_for_it():
    log = ["R 0.002", "T", "R 0.001", PRODUCT, "Q 1 1.0", "T", PRODUCT, "Q 2 1.0", "W 2 1.0"]
    alone, whole = (replay(log, 0, reading=each)["seconds"] for each in (False, True))
    assert whole - alone == pytest.approx(0.001, abs=1e-4)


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
