"""The device that MLX runs on, the precision to use there, and how much memory to spend."""

import functools
import logging
import os
import re
import sys
from dataclasses import dataclass

import mlx.core as mx

from mlx_speech.backend import blas
from mlx_speech.core.environment import is_set
from mlx_speech.core.errors import OptionError

logger = logging.getLogger(__name__)

DTYPES = {"float32": mx.float32, "float16": mx.float16, "bfloat16": mx.bfloat16}
SLOW_BLAS = (
    "MLX is using its reference BLAS, which is about 65 times slower than OpenBLAS. "
    "Run `pip install scipy-openblas32`, or set LD_PRELOAD=libopenblas.so.0."
)
PLAIN_OPS = "MLX_SPEECH_PLAIN_OPS"
LARGEST_BATCH = 16
_GIB = 2**30


def on_cpu() -> bool:
    return mx.default_device().type == mx.DeviceType.cpu


def on_linux_cpu() -> bool:
    return sys.platform == "linux" and on_cpu()


def plain_ops() -> bool:
    """Whether the user asked for a Mac's graph, whatever this machine is."""
    return is_set(PLAIN_OPS)


@dataclass(frozen=True)
class Precision:
    """How to hold weights. A `dtype` of None keeps what is stored; `bits` quantises."""

    dtype: mx.Dtype | None = None
    bits: int | None = None
    as_stored: bool = False
    """For conversion: a missing `dtype` gets no default."""

    @classmethod
    def parse(cls, dtype: str | mx.Dtype | None, quantize: int | None) -> "Precision":
        if dtype is not None and str(dtype).removeprefix("mlx.core.") not in DTYPES:
            raise OptionError(f"Unknown dtype {dtype!r}. Choose from {', '.join(DTYPES)}.")
        if quantize not in (None, 4, 8):
            raise OptionError(f"Cannot quantize to {quantize!r} bits. Choose 4 or 8.")
        return cls(
            DTYPES[dtype.removeprefix("mlx.core.")] if isinstance(dtype, str) else dtype, quantize
        )

    def or_default(self, on_gpu: mx.Dtype = mx.float16) -> "Precision":
        """Fill in the dtype. On a CPU only float32 products reach the BLAS."""
        if self.dtype or self.as_stored:
            return self
        return Precision(mx.float32 if on_cpu() else on_gpu, self.bits)


def emulates_bfloat16() -> bool:
    """M1 and M2 have no bfloat16 arithmetic."""
    return not on_cpu() and bool(
        re.match(r"Apple M[12]\b", str(mx.device_info().get("device_name")))
    )


def name() -> str:
    """Results can differ in their last digits between machines that differ in this."""
    return f"{mx.default_device()}{' plain' * plain_ops()}"


def memory_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def default_batch_size(bytes_per_chunk: int) -> int:
    """As many chunks as fit in an eighth of the machine's memory."""
    return max(1, min(LARGEST_BATCH, memory_bytes() // 8 // bytes_per_chunk))


def has_fast_blas() -> bool:
    """False only for Linux's CPU back end with neither our OpenBLAS nor a preloaded one."""
    if not on_linux_cpu():
        return True
    return blas.openblas() is not None or "blas" in os.environ.get("LD_PRELOAD", "")


def ask_for_exact_products() -> None:
    """Chips with matrix units round float32 products. MLX reads this at its first product."""
    os.environ.setdefault("MLX_ENABLE_TF32", "0")


@functools.cache
def prepare() -> None:
    """Set the process up for inference, when a model loads and never on import."""
    if not has_fast_blas() and not is_set(blas.OPT_OUT):
        logger.warning(SLOW_BLAS)
    # Freed buffers are otherwise kept up to nearly all of RAM. A lower limit set by the host
    # program is left in place.
    limit = min(_GIB, memory_bytes() // 16)
    mx.set_cache_limit(min(limit, mx.set_cache_limit(limit)))
