"""Give MLX's Linux CPU back end a fast BLAS.

The wheel links the reference BLAS, some 65 times slower than OpenBLAS. PyPI's OpenBLAS
prefixes its symbols, so the dynamic linker cannot substitute it. We store its address in
the slot through which libmlx calls `cblas_sgemm`, which needs no compiler and works whether
or not the program imported MLX first.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import mlx.core as mx

from mlx_speech.core.environment import is_set

OPT_OUT = "MLX_SPEECH_NO_BLAS_PATCH"
_RELOCATION_SECTION = 4  # SHT_RELA
_SYMBOLS = ("scipy_cblas_sgemm", "scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads")


@functools.cache
def openblas() -> ctypes.CDLL | None:
    """Route MLX's float32 products to OpenBLAS. Returns it, or None where that failed."""
    if sys.platform != "linux" or is_set(OPT_OUT):
        return None
    # Idle threads otherwise spin for 2^26 cycles, on the cores that MLX needs between products.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    try:
        import scipy_openblas32

        library = ctypes.CDLL(str(next(Path(scipy_openblas32.get_lib_dir()).glob("libscipy*"))))
        # Every symbol is looked up before the patch, so that a missing one leaves MLX as it was.
        sgemm, *_ = (getattr(library, name) for name in _SYMBOLS)
        libmlx = Path(mx.__file__).with_name("lib") / "libmlx.so"
        slot = _load_address(libmlx) + _call_slot(libmlx, b"cblas_sgemm")
        # Writing through /proc reports a read-only page as an error, where a pointer would crash.
        with Path("/proc/self/mem").open("r+b", buffering=0) as memory:
            memory.seek(slot)
            memory.write(bytes(ctypes.cast(sgemm, ctypes.c_void_p)))
    except (ImportError, OSError, LookupError, StopIteration, AttributeError, struct.error):
        return None
    return library


@contextlib.contextmanager
def shared_between(callers: int) -> Iterator[None]:
    """Divide OpenBLAS's threads among callers that run at once, so that they do not compete."""
    if not (library := openblas()) or callers < 2:
        yield
        return
    threads = library.scipy_openblas_get_num_threads()
    library.scipy_openblas_set_num_threads(max(1, threads // callers))
    try:
        yield
    finally:
        library.scipy_openblas_set_num_threads(threads)


def _load_address(library: Path) -> int:
    # glibc's handle points at a link map, whose first field is the load address.
    handle = ctypes.CDLL(str(library), mode=os.RTLD_NOLOAD)._handle
    return ctypes.c_size_t.from_address(handle).value


def _call_slot(library: Path, symbol: bytes) -> int:
    """Offset of the pointer through which a 64-bit ELF library calls `symbol`."""
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as elf:
        table, entry_size, count = struct.unpack_from("<Q10xHH", elf, 0x28)
        # Each section: (type, file offset, size, linked section).
        sections = [
            struct.unpack_from("<4xI16xQQI", elf, table + i * entry_size) for i in range(count)
        ]
        for kind, offset, size, link in sections:
            if kind != _RELOCATION_SECTION:
                continue
            _, symbols, _, names_section = sections[link]
            names = sections[names_section][1]
            for slot, index in struct.iter_unpack("<Q4xI8x", elf[offset : offset + size]):
                name = names + struct.unpack_from("<I", elf, symbols + 24 * index)[0]
                if elf[name : name + len(symbol) + 1] == symbol + b"\0":
                    return int(slot)
    raise LookupError(symbol)
