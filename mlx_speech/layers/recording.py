"""Seeing what a network's layers return, without a change to the network."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import mlx.core as mx
import mlx.nn as nn


@contextlib.contextmanager
def recording(network: nn.Module, pattern: str | None) -> Iterator[dict[str, mx.array]]:
    """The first result of each layer whose name matches, in the order that they come.

    The layers must not run inside `mx.compile`, whose arrays hold no values.
    """
    results: dict[str, mx.array] = {}
    named = network.named_modules() if pattern else ()
    layers = [(n, m, type(m)) for n, m in named if re.fullmatch(pattern or "", n)]
    for name, layer, kind in layers:

        def call(*arguments: Any, name: str = name, kind: Any = kind) -> Any:
            result = kind.__call__(*arguments)
            results.setdefault(name, result[0] if isinstance(result, tuple) else result)
            return result

        # Python looks `__call__` up on the class, so each layer gets one of its own.
        object.__setattr__(layer, "__class__", type(kind.__name__, (kind,), {"__call__": call}))
    try:
        yield results
    finally:
        for _, layer, kind in layers:
            object.__setattr__(layer, "__class__", kind)
