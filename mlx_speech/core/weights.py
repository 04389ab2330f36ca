"""The logistic models of weights.json, which `python -m tools.fit` sets on the `tune` halves."""

import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path

PATH = Path(__file__).with_name("weights.json")


def log_odds(model: str, features: Mapping[str, float]) -> float:
    weights = _models()[model]
    return weights["bias"] + sum(weights[name] * value for name, value in features.items())


def probability_of(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


@functools.cache
def _models() -> dict[str, dict[str, float]]:
    return json.loads(PATH.read_text())
