import math

import pytest

from mlx_speech.core.options import Options
from mlx_speech.decoding import ranking
from mlx_speech.decoding.hypotheses import Hypotheses, Hypothesis, row_splits
from mlx_speech.decoding.repetition import ends_in_loop, without_loop


def test_equal_keys_add_their_probabilities_and_count_the_lm_once():
    weak = Hypothesis((1, 2), math.log(0.1), bonus=1.0, lm_score=-3.0, trail="weak")
    strong = Hypothesis((1, 2), math.log(0.3), bonus=1.0, lm_score=-3.0, trail="strong")
    (merged,) = Hypotheses([weak, strong])
    assert merged.score() == pytest.approx(math.log(0.4) + 1 - 3)
    assert merged.trail == "strong"


def test_the_same_tokens_at_another_frame_stay_apart():
    assert len(Hypotheses([Hypothesis((1,), frame=3), Hypothesis((1,), frame=4)])) == 2


def test_length_normalisation_changes_the_winner():
    short, long = Hypothesis((1,), -2.0), Hypothesis((1, 2, 3, 4), -3.0)
    readings = Hypotheses([short, long])
    assert readings.top(2) == [short, long]
    assert readings.best(normalise=True) == long
    assert readings.best(normalise=True, length_penalty=0.0) == short
    assert row_splits([readings, Hypotheses(), readings]) == [0, 2, 2, 4]


def test_the_lm_reranks_by_its_weight():
    searches = [Hypotheses([Hypothesis((1,), -1.0), Hypothesis((2,), -1.5)])] * 2

    def winners(weight):
        options = Options(lm="any", lm_weight=weight, n_best=2)
        choices = ranking.choose(searches, lambda t: str(t[0]), options, lambda _: [-9, -1, -1, -9])
        return [[each.text for each in choice.alternatives] for choice in choices]

    assert winners(0.01) == [["1", "2"], ["1", "2"]]
    assert winners(0.5) == [["2", "1"], ["1", "2"]]


def test_a_loop_is_cut_back_to_its_first_turn():
    assert without_loop((9, 8, *(1, 2, 3) * 20)) == (9, 8, 1, 2, 3)
    assert not ends_in_loop((9, 8, *(1, 2, 3) * 5))
    assert not ends_in_loop(tuple(range(200)))
