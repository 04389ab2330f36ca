"""What `doctor` says of the device and its kernels."""

import shutil
import sys
from collections.abc import Iterator

import mlx.core as mx

from mlx_speech.backend import blas, device
from mlx_speech.core.environment import is_set


def findings() -> Iterator[tuple[str, str, str | None]]:
    """Each subject, what was found, and the remedy if that is a problem."""
    kind = "CPU" if device.on_cpu() else "GPU"
    name = mx.device_info().get("device_name", "")
    no_metal = sys.platform == "darwin" and device.on_cpu()
    remedy = "MLX found no Metal GPU. Update macOS, and run outside a virtual machine."
    gigabytes = device.memory_bytes() / 2**30
    yield "device", f"{kind} {name}, {gigabytes:.0f} GB", remedy if no_metal else None
    if device.plain_ops():
        yield "kernels", f"plain, as on a Mac ({device.PLAIN_OPS} is set)", None
    else:
        yield "kernels", "for the Linux CPU" if device.on_linux_cpu() else "plain", None
    if not device.on_linux_cpu():
        yield "BLAS", "not used on a GPU" if kind == "GPU" else "Accelerate", None
        return
    if device.has_fast_blas():
        yield "BLAS", "OpenBLAS" if blas.openblas() else "from LD_PRELOAD", None
    elif is_set(blas.OPT_OUT):
        yield "BLAS", f"MLX's own, which is slow ({blas.OPT_OUT} is set)", None
    else:
        yield "BLAS", "reference (slow)", device.SLOW_BLAS
    yield "compiler", shutil.which("g++") or "no g++, so activations run unfused and slower", None


def held_bytes() -> int:
    """MLX's weights and buffers."""
    return mx.get_active_memory() + mx.get_cache_memory()
