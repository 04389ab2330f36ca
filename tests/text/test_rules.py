import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech.text import scripts
from mlx_speech.text.sentences import ends_sentence, sentences


@pytest.mark.parametrize("word", [" end.", " what?!", ' said."', "好。", " so…", " ATMs.", " Dr!"])
def test_a_sentence_ends(word):
    assert ends_sentence(word)


@pytest.mark.parametrize("word", [" Dr.", " Mrs.", " and,", " 3.5", ""])
def test_a_sentence_goes_on(word):
    assert not ends_sentence(word)


@given(st.lists(st.sampled_from([" Dr.", " no", " no.", " yes?", " well,", "好。"]), max_size=9))
def test_splitting_a_text_agrees_with_asking_each_word(words):
    assert len(sentences("".join(words))) == 1 + sum(map(ends_sentence, words))


@pytest.mark.parametrize(
    ("language", "word", "spaced"),
    [("ja", "こんにちは", False), ("th", "สวัสดี", False), ("ko", "안녕", True), ("vi", "ở", True)],
)
def test_a_language_and_its_letters_agree_on_spaces(language, word, spaced):
    assert scripts.uses_spaces(language) == (not scripts.starts_unspaced(word)) == spaced
