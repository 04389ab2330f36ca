"""Private: reading, cutting and measuring audio."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
Samples = NDArray[np.float32]
"""Mono audio of shape (samples,), at `SAMPLE_RATE` unless said otherwise."""
STORY = Path(__file__).with_name("story.opus")
"""58 s of synthetic English."""
