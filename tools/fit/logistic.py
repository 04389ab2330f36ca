"""Weights for one score, from examples."""

from collections.abc import Iterable

import numpy as np
from sklearn.linear_model import LogisticRegression

from mlx_speech.pipeline.scores import Features

Example = tuple[Features, bool]
Weights = dict[str, float]


def fit(examples: Iterable[Example], chosen: str, cost: float) -> Weights:
    """cost: of a wrong no, where a wrong yes costs 1 and both answers are equally common."""
    features, answers = zip(*examples, strict=True)
    names = chosen.split()
    table = np.array([[each[name] for name in names] for each in features], float)
    model = LogisticRegression(class_weight="balanced", max_iter=1000).fit(table, answers)
    weights = [model.intercept_[0] + np.log(cost), *model.coef_[0]]
    return {name: round(float(w), 3) for name, w in zip(["bias", *names], weights, strict=True)}
