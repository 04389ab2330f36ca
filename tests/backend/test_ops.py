import re
import sys

import mlx.core as mx
import numpy as np
import pytest

from mlx_speech.backend import device, linux, ops
from tests.support import ROOT, assert_close
from tests.test_metal import FAMILIES, exercise, folders  # noqa: F401


def test_the_transposed_convolution_matches_mlx():
    x, weight = (mx.random.normal(s, key=mx.random.key(0)) for s in ((2, 21, 6), (4, 7, 6)))
    expected = mx.conv_transpose1d(x, weight, 3, 2)
    assert_close(ops.transposed_convolution(x, weight, 3, 2), expected, 1e-4)


@FAMILIES
def test_the_plain_graph_enters_no_linux_kernel(family, folders, gpu_graph):  # noqa: F811
    entered = set()
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code.co_filename))
    try:
        # The small models show the quantised layers, which are slow on a CPU.
        exercise(family, folders, dtype="float32", quantize=None if family == "default path" else 8)
    finally:
        sys.setprofile(None)
    assert ops.__file__ in entered
    assert linux.__file__ not in entered


def test_the_plain_graph_is_compiled(gpu_graph):
    traces = []
    step = ops.compiled(lambda x: traces.append(x.shape) or x + 1)
    assert [step(mx.array(n)).item() for n in range(3)] == [1, 2, 3]
    assert len(traces) == 1


@pytest.mark.parametrize(("value", "named"), [("1", True), ("0", False), ("", False)])
def test_doctor_names_the_variable_when_it_is_set(cli, monkeypatch, value, named):
    monkeypatch.setenv("MLX_SPEECH_PLAIN_OPS", value)
    assert ("MLX_SPEECH_PLAIN_OPS" in cli("doctor")[1]) == named


@pytest.mark.parametrize("package", ["models", "decoding", "pipeline", "layers", "assets", "audio"])
def test_only_the_back_end_asks_what_machine_this_is(package):
    asks = r"sys\.platform|import platform|on_cpu|linux|plain_ops|default_device|mx\.(metal|cuda)"
    files = list((ROOT / "mlx_speech" / package).rglob("*.py"))
    assert files
    assert [path.name for path in files if re.search(asks, path.read_text("utf-8"))] == []


def test_batch_size_follows_memory(monkeypatch):
    sizes = []
    for gigabytes in (1, 8, 64):
        monkeypatch.setattr(device, "memory_bytes", lambda size=gigabytes: size * 2**30)
        sizes.append(device.default_batch_size(500 * 2**20))
    assert np.array_equal(sizes, [1, 2, 16])
