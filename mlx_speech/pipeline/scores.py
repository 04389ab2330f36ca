"""A decision with several inputs is one score: a weighted sum of named features, over 0 for yes.

`python -m tools.fit` writes the weights: a family's own in its folder, and those in weights.json
here, which are `auto`'s and the cautious ones for a model that has none.
"""

import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path

SHARED = Path(__file__).with_name("weights.json")
Features = Mapping[str, float]


def score(decision: str, features: Features, own: Path | None = None) -> float:
    """A feature that has no weight counts for nothing."""
    weights = _read(own or SHARED)[decision]
    return weights["bias"] + sum(weights.get(name, 0) * x for name, x in features.items())


def log_odds(probability: float) -> float:
    """Odds beyond a thousand to one either way are taken for that."""
    return math.log((probability + 0.001) / (1.001 - probability))


def sureness(probability: float) -> float:
    """Log-odds that stop at 0: a model that doubts which word it heard may well have heard one."""
    return -math.log(1.01 - probability)


@functools.cache
def _read(path: Path) -> dict[str, dict[str, float]]:
    return dict(json.loads(path.read_bytes()))
