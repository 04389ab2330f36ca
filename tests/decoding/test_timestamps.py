import mlx.core as mx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech.decoding.timestamps import TimestampRules

END, FIRST, VOCAB, BANNED = 10, 15, 135, (3, 12)
RULES = TimestampRules(VOCAB, END, FIRST, BANNED)


def one_row(logits, tokens):
    """The six rules, in the order and the words of their description."""
    logits = logits.astype(np.float64)
    logits[[*BANNED, FIRST - 1]] = -np.inf
    last_is_time = bool(tokens) and tokens[-1] >= FIRST
    closing = last_is_time and len(tokens) > 1 and tokens[-2] < FIRST
    if last_is_time and not closing:
        logits[FIRST:] = -np.inf
    if closing:
        logits[:END] = -np.inf
    if times := [token for token in tokens if token >= FIRST]:
        logits[FIRST : times[-1] + (not closing)] = -np.inf
    if not tokens:
        logits[:FIRST] = logits[FIRST + 51 :] = -np.inf
    probabilities = np.exp(logits) / np.exp(logits).sum()
    if probabilities[FIRST:].sum() > probabilities[:FIRST].max():
        logits[:FIRST] = -np.inf
    return logits


def advanced(memory, history, logprob=0.0):
    for token in history:
        memory = RULES.advance(memory, mx.array([token]), mx.array([logprob]))
    return memory


def memory_after(histories):
    return mx.concatenate([advanced(RULES.start(1), history) for history in histories])


token = st.integers(0, END - 1) | st.integers(FIRST, VOCAB - 1)


@given(st.lists(st.lists(token, max_size=6), min_size=1, max_size=6), st.integers(0, 999))
def test_the_batch_matches_a_slow_version_row_by_row(histories, seed):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (len(histories), VOCAB)).astype(np.float32)
    logits[:, FIRST:] -= random.uniform(0, 8, (len(histories), 1))
    found = RULES.apply(mx.array(logits), memory_after(histories))
    assert np.array_equal(found, list(map(one_row, logits, histories)))


def test_one_row_does_not_force_a_timestamp_on_another():
    logits = np.full((2, VOCAB), -30.0, np.float32)
    logits[:, 0], logits[:, FIRST + 20] = np.log([0.3, 0.9]), np.log([0.6, 0.05])
    found = RULES.apply(mx.array(logits), memory_after([[FIRST, 1]] * 2))
    assert np.isfinite(found[:, 0]).tolist() == [False, True]


def allowed(end, history, logprob=-0.1):
    memory = advanced(RULES.start_with_ends([FIRST + end]), history, logprob)
    return np.flatnonzero(np.isfinite(RULES.apply(mx.zeros((1, VOCAB)), memory))).tolist()


def test_text_over_known_sound_opens_at_once():
    assert allowed(100, []) == list(range(FIRST, FIRST + 11))


def test_a_segment_that_opens_before_the_sound_ends_is_written_if_the_row_is_sure():
    announced = [FIRST, 1, FIRST + 60, FIRST + 60]
    assert END not in allowed(100, announced)
    assert END in allowed(50, announced)
    assert END in allowed(100, announced, logprob=-0.6)
