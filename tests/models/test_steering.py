"""Parakeet keeps to the caller's language, with its real vocabulary and made-up readings."""

import pytest

from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.decoding.hypotheses import Hypothesis
from mlx_speech.models.parakeet.recognizer import V3
from mlx_speech.models.parakeet.steering import Steering
from mlx_speech.models.parakeet.vocabulary import Vocabulary


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary(Checkpoint("parakeet"), 8192)


@pytest.mark.parametrize(
    ("text", "allowed", "strayed"),
    [
        ("Who said it was late?", ["es"], True),
        ("Who said it was late?", ["es", "en"], False),
        ("Usted es el único participante.", ["es"], False),
        ("Ayer hablé con Washington sobre el software.", ["es"], False),
    ],
)
def test_only_a_foreign_reading_is_searched_for_again(vocabulary, text, allowed, strayed):
    reading = Hypothesis(tuple(vocabulary.encode(text)))
    assert Steering(vocabulary, V3.languages).has_strayed(reading, allowed) == strayed


@pytest.mark.parametrize(("behind", "chosen"), [(5, 1), (60, 0)])
def test_the_audio_has_the_last_word(vocabulary, behind, chosen):
    readings = [Hypothesis(tuple(vocabulary.encode(t))) for t in ("Who stayed?", "Usted es.")]

    def score(texts):
        return [0 if tuple(text) == readings[0].tokens else -behind for text in texts]

    steering = Steering(vocabulary, V3.languages)
    assert steering.steered(readings[0], ["es"], lambda _: readings[1:], score) == readings[chosen]
