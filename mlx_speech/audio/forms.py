"""The forms in which other libraries hand audio over."""

import numbers
import os
from typing import IO, Any

import numpy as np

from mlx_speech.core.errors import OptionError
from mlx_speech.core.formats import CONTAINER

AudioSource = (
    str | os.PathLike[str] | bytes | IO[bytes] | np.ndarray
    | tuple[np.ndarray, float] | tuple[float, np.ndarray]
)  # fmt: skip


def plain_form(source: Any, rate: float | None) -> tuple[Any, float | None]:
    """A path, a file or its bytes; or an array and its rate."""
    if isinstance(source, tuple | list) and len(source) == 2:
        # soundfile and librosa put the rate last, and Gradio and SciPy first.
        samples, own = source[::-1] if isinstance(source[0], numbers.Real) else source
        if isinstance(own, numbers.Real) and not isinstance(samples, numbers.Real):
            if rate not in (None, own):
                raise OptionError(f"The audio comes with its rate, {own}. Leave out sample_rate.")
            return samples, float(own)
    if isinstance(source, bytes | bytearray | memoryview) and rate is not None:
        data = bytes(source)
        if not CONTAINER.match(data):
            if len(data) % 2:
                raise OptionError(
                    "With sample_rate, bytes are 16-bit PCM. These are an odd number."
                )
            return np.frombuffer(data, "<i2"), rate
    # An upload of FastAPI or Django wraps a plain file.
    is_upload = hasattr(source, "read") and hasattr(source, "content_type")
    return getattr(source, "file", source) if is_upload else source, rate
