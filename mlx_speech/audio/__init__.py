"""Private: reading, cutting and measuring audio."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
Samples = NDArray[np.float32]
"""Mono audio of shape (samples,), at `SAMPLE_RATE` unless said otherwise."""
