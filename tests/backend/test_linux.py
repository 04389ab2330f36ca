import os
import subprocess
import sys

import mlx.core as mx
import mlx.nn as nn
import pytest

from mlx_speech.backend import blas, device, ops
from tests.support import assert_close, command, count_calls

# Elsewhere both sides of each comparison would be MLX's own kernel.
pytestmark = pytest.mark.skipif(not device.on_linux_cpu(), reason="only for the Linux CPU back end")


@pytest.fixture(autouse=True)
def linux_kernels(monkeypatch):
    for variable in (device.PLAIN_OPS, blas.OPT_OUT):
        monkeypatch.delenv(variable, raising=False)
    assert ops.uses_linux_kernels()


def normal(*shape):
    return mx.random.normal(shape, key=mx.random.key(sum(shape)))


def test_activations_match_mlx():
    x = mx.concatenate([mx.linspace(-60, 60, 20001), mx.array([-1e4, 0.0])])
    assert_close(ops.sigmoid(x), mx.sigmoid(x), 1e-6)
    assert_close(ops.gelu(x) / (1 + x.abs()), nn.gelu(x) / (1 + x.abs()), 1e-6)
    assert_close(ops.silu(x) / (1 + x.abs()), nn.silu(x) / (1 + x.abs()), 1e-6)


def test_logsumexp_survives_banned_rows():
    x = mx.stack([normal(300) * 30, mx.where(normal(300) > 2, 1.0, -mx.inf), mx.full(300, -mx.inf)])
    assert_close(ops.logsumexp(x), mx.logsumexp(x, axis=-1, keepdims=True), 1e-5)


@pytest.mark.parametrize(("kv_heads", "length", "masked"), [(4, 700, False), (2, 5, True)])
def test_attention_matches_the_fused_kernel(kv_heads, length, masked):
    q, k, v = (
        normal(2, 4, length, 64),
        normal(2, kv_heads, 500, 64),
        normal(2, kv_heads, 500, 64) + 1,
    )
    mask = ops.additive_mask(normal(2, length, 500) > 0, q.dtype) if masked else None
    expected = mx.fast.scaled_dot_product_attention(q, k, v, scale=0.125, mask=mask)
    assert_close(ops.attention(q, k, v, mask), expected.swapaxes(1, 2).flatten(2), 1e-5)


def test_convolutions_match_mlx():
    x, weight = normal(2, 21, 6), normal(4, 7, 6)
    assert_close(ops.convolution(x, weight, 1, 9, 3), mx.conv1d(x, weight, 1, 9, 3), 1e-4)
    image, kernels = normal(2, 9, 8, 6), normal(6, 3, 3, 1)
    assert_close(ops.depthwise(image, kernels, 2), mx.conv2d(image, kernels, 2, 1, groups=6), 1e-4)


def test_openblas_takes_over_even_after_mlx_has_multiplied():
    script = (
        "import mlx.core as mx; a = mx.ones((64, 64)); mx.eval(a @ a)\n"
        "from mlx_speech.backend import blas; assert blas.openblas()\n"
        "from pathlib import Path; import ctypes as c\n"
        "lib = Path(mx.__file__).with_name('lib') / 'libmlx.so'\n"
        "address = blas._load_address(lib) + blas._call_slot(lib, b'cblas_sgemm')\n"
        "slot = c.c_void_p.from_address(address)\n"
        "assert slot.value == c.cast(blas.openblas().scipy_cblas_sgemm, c.c_void_p).value\n"
        "assert (a @ a).sum().item() == 64 ** 3"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_slow_blas_is_reported(monkeypatch, caplog, cli):
    monkeypatch.setattr(blas, "openblas", lambda: None)
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    device.prepare.__wrapped__()
    assert "reference BLAS" in caplog.text
    status, output, _ = cli("doctor")
    assert status == 1
    assert "scipy-openblas32" in output


def test_the_patch_has_an_opt_out_that_doctor_names():
    result = command("doctor", env=os.environ | {blas.OPT_OUT: "1"}, text=True)
    (line,) = (line for line in result.stdout.splitlines() if line.startswith("BLAS"))
    assert blas.OPT_OUT in line


@pytest.mark.parametrize("index", range(3))
def test_a_missing_symbol_leaves_mlx_as_it_was(monkeypatch, index):
    symbols = list(blas._SYMBOLS)
    symbols[index] = "renamed_in_a_later_release"
    monkeypatch.setattr(blas, "_SYMBOLS", symbols)
    lookups = count_calls(monkeypatch, blas, "_call_slot")
    assert (blas.openblas.__wrapped__(), lookups) == (None, [])
