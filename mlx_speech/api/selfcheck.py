"""`doctor --check`: each family as this machine runs it, against float32 on the CPU."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.backend import device
from mlx_speech.backend.device import Precision
from mlx_speech.models.registry import families
from mlx_speech.models.trials import Trial

TRIALS = [trial for family in families() for trial in family.trials]
# Several times what rounding alone gives. A wrong kernel is off by about 1.
_BOUNDS = {mx.float32: 0.01, mx.float16: 0.02, mx.bfloat16: 0.08}


class Verdict(NamedTuple):
    family: str
    dtype: str
    error: float
    """The root mean square of the difference, as a share of the reference's."""
    agrees: bool
    seconds: float
    cpu_seconds: float


def verdicts() -> Iterator[Verdict]:
    device.ask_for_exact_products()
    device.prepare()
    for trial in TRIALS:
        found, seconds = _timed(trial, trial.dtype)
        own = mx.default_device()
        mx.set_default_device(mx.Device(mx.DeviceType.cpu))
        mx.disable_compile()
        try:
            expected, cpu_seconds = _timed(trial, mx.float32)
        finally:
            mx.enable_compile()
            mx.set_default_device(own)
        error = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
        dtype = str(trial.dtype).removeprefix("mlx.core.")
        yield Verdict(trial.name, dtype, error, error < _BOUNDS[trial.dtype], seconds, cpu_seconds)


def _timed(trial: Trial, dtype: mx.Dtype) -> tuple[np.ndarray, float]:
    """The second run counts: the first compiles."""
    network, random = trial.build(), np.random.default_rng(0)

    def drawn(like: mx.array) -> mx.array:
        noise = mx.array(random.standard_normal(like.shape, np.float32))
        if like.ndim > 1:
            return (noise * (len(like) / max(1, like.size)) ** 0.5).astype(like.dtype)
        return 0.1 * noise + (like == 1)  # A norm's gain stays near 1.

    tensors = {name: drawn(like) for name, like in weights.parameters(network).items()}
    run = trial.prepare(weights.fill(network, tensors, Precision(dtype), trial.name))
    mx.eval(run())
    start = time.perf_counter()
    result = np.array(run().astype(mx.float32))
    return result, time.perf_counter() - start
