import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech.decoding import samplers

DRAWS = 20_000
TIED = [2.0, 0.5, 2.0, 1.0, 1.0, 1.0, -1.0, -np.inf, 0.0]


def exact(logits, temperature, k, top_p):
    kept = sorted(range(len(logits)), key=lambda i: -logits[i])[: k or None]
    weights = np.exp(np.array([logits[i] for i in kept]) / temperature)
    probabilities = np.zeros(len(logits))
    for token, probability in zip(kept, weights / weights.sum(), strict=True):
        if probabilities.sum() < top_p:
            probabilities[token] = probability
    return probabilities / probabilities.sum()


@pytest.mark.parametrize(
    ("logits", "temperature", "k", "top_p"),
    [
        (TIED, 1.0, 0, 1.0),
        (TIED, 0.5, 4, 1.0),
        (TIED, 1.3, 100, 1.0),
        (TIED, 1.0, 0, 0.7),
        (TIED, 0.8, 5, 0.9),
        (TIED, 1.0, 1, 1.0),
        (np.random.default_rng(0).integers(0, 40, 200).astype(float) / 4, 0.8, 7, 0.95),
    ],
)
def test_frequencies_follow_the_exact_distribution(logits, temperature, k, top_p):
    batch = mx.broadcast_to(mx.array(np.float32(logits)), (DRAWS, len(logits)))
    uniform = samplers.uniforms([7], DRAWS)[0]
    tokens = samplers.sample(batch, uniform, mx.array(temperature), k, top_p)
    counts = np.bincount(np.array(tokens), minlength=len(logits))
    expected = DRAWS * exact(logits, temperature, k, top_p)
    possible = expected > 0
    assert not counts[~possible].any()
    chi_square = ((counts - expected)[possible] ** 2 / expected[possible]).sum()
    assert chi_square < 27.9  # p = 0.001 at 9 degrees of freedom, the most of any case.


@given(st.integers(1, 3000), st.integers(1, 60), st.integers(1, 1000), st.integers(0, 99))
def test_top_k_is_a_stable_sort(size, k, distinct, seed):
    scores = np.random.default_rng(seed).integers(0, distinct, (3, size)).astype(np.float32)
    scores[0, scores[0] > 0] = -np.inf
    values, ids = samplers.top_k(mx.array(scores), k)
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    assert np.array_equal(ids, expected)
    assert np.array_equal(values, np.take_along_axis(scores, expected, 1))


@pytest.mark.parametrize("uniform", [0.0, 1 - 2**-24])
def test_extreme_draws_never_pick_a_banned_token(uniform):
    logits = mx.array([[-mx.inf, 0.0, 0.1, -mx.inf]])
    assert samplers.sample(logits, mx.array([uniform]), mx.array(1.0), 0, 1.0).item() in (1, 2)


def test_a_row_draws_the_same_alone_or_in_a_batch():
    together = samplers.uniforms([1, 2], 8)
    assert mx.array_equal(together[1], samplers.uniforms([2], 8)[0])
    assert not mx.array_equal(together[0], together[1])
