"""From the log of tap.cpp to counts of work, and an estimate of its time on a Mac."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

# An M4 Pro, in half precision.
FLOPS, BYTES_A_SECOND = 5e12, 220e9
# Others measured 2.75 µs for a dependent kernel, and 120 to 180 µs from GPU to CPU and back.
KERNEL_SECONDS, WAIT_SECONDS = 3e-6, 150e-6
HOST_SHARE = 0.5  # Of this machine's CPU time.

FEW_QUERIES = 8
UPDATES = ("SliceUpdate", "DynamicSliceUpdate")
VIEWS = {
    "AsStrided", "Broadcast", "BroadcastAxes", "Copy", "Depends", "ExpandDims", "Flatten", "Load",
    "Reshape", "Slice", "Split", "Squeeze", "StopGradient", "Transpose", "Unflatten", "View",
}  # fmt: skip


@dataclass(frozen=True)
class Tensor:
    bytes: int
    shape: list[int]

    @classmethod
    def parse(cls, field: str, widest: int) -> "Tensor":
        elements, width, shape = field.split(":")
        sizes = [int(size) for size in shape.split(",") if size]
        return cls(int(elements) * min(int(width), widest), sizes)


def cost(name: str, out: Tensor, inputs: list[Tensor]) -> tuple[int, int, int]:
    """Kernels, floating-point operations and bytes moved."""
    size, moved = math.prod(out.shape), out.bytes + sum(each.bytes for each in inputs)
    if name in VIEWS:
        return 0, 0, 0
    if name in ("Matmul", "AddMM", "QuantizedMatmul"):
        return 1, 2 * size * inputs[0].shape[-1], moved
    if name == "Convolution":
        return 1, 2 * size * math.prod(inputs[1].shape[1:]), moved
    if name == "Attention":
        (rows, heads, queries, dim), keys = out.shape, inputs[1].shape[-2]
        # In a batch, the kernel for few queries first copies a mask out for every head.
        shared = any(math.prod(mask.shape[:-2]) == rows for mask in inputs[3:])
        copies = shared and min(rows, heads) > 1 and queries <= FEW_QUERIES
        return 1 + copies, 4 * size * keys, moved + copies * 2 * out.bytes // dim * keys
    if name in UPDATES:  # A start that is an array takes a kernel of its own.
        return 1 + name.startswith("Dynamic"), 0, 2 * inputs[1].bytes
    if name.startswith(("Gather", "DynamicSlice")):
        return 1, 0, 2 * out.bytes
    if "Sort" in name or "Partition" in name:  # A merge sort, in blocks of 2048.
        passes = 1 + 2 * math.ceil(math.log2(max(1, max(out.shape, default=1) / 2048)))
        return passes, 0, passes * moved
    return {"Concatenate": len(inputs), "Pad": 2}.get(name, 1), 0, moved


def replay(lines: Iterable[str], top: int, *, reading: bool = False) -> dict[str, Any]:
    """Play the log on two clocks: the host builds graphs, and the GPU runs them in order.

    reading: on a third too, that of the thread which reads the audio. The log also has the lines
    `B bytes` (of a float from here on), `R seconds` (that thread starts so much work) and `T` (the
    host waits for it).
    """
    totals, shares = Counter[str](), Counter[str]()
    host = gpu = reader = batch = 0.0
    done_at: dict[int, float] = {}
    last, widest, caches = None, 2, []

    def bill(name: str, kernels: int, flops: int, moved: int) -> float:
        seconds = kernels * KERNEL_SECONDS + max(flops / FLOPS, moved / BYTES_A_SECOND)
        totals.update(kernels=kernels, flops=flops, bytes=moved, gpu=seconds)
        shares[name] += seconds
        return seconds

    for kind, *fields in map(str.split, lines):
        if kind == "K":
            out, *inputs = (Tensor.parse(field, widest) for field in fields[1:])
            name = "Compiled" if fields[0].startswith("Compiled") else fields[0]
            batch += bill(f"{name} {out.shape}", *cost(fields[0], out, inputs))
            caches += [out.bytes] * (name == "DynamicSliceUpdate")
        elif kind == "B":
            widest = int(fields[0])
        elif kind == "R":
            reader = max(host, reader) + HOST_SHARE * float(fields[0]) * reading
        elif kind == "T":
            host = max(host, reader)
        else:
            number, now = int(fields[0]), float(fields[1])
            spent, last = HOST_SHARE * max(0.0, now - (last or now)), now
            host += spent
            totals["host"] += spent
            if kind == "Q":
                if gpu > host:  # The step before still holds the cache, so this one copies it.
                    batch += bill("Copy of the cache", len(caches), 0, 2 * sum(caches))
                done_at[number] = gpu = max(host, gpu) + batch
                batch, caches = 0.0, []
            elif done_at.get(number, 0) + WAIT_SECONDS > host:
                host = done_at.get(number, 0) + WAIT_SECONDS
                totals["waits"] += 1
    return {
        "seconds": round(max(host, gpu), 4),
        "gpu_seconds": round(totals["gpu"], 4),
        "host_seconds": round(totals["host"], 4),
        "kernels": totals["kernels"],
        "waits": totals["waits"],
        "gflop": round(totals["flops"] / 1e9, 1),
        "gigabytes": round(totals["bytes"] / 1e9, 2),
    } | (
        {"top": {name: round(seconds, 4) for name, seconds in shares.most_common(top)}}
        if top
        else {}
    )
