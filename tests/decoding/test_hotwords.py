import mlx.core as mx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech.decoding.hotwords import ROOT, HotwordTrie

VOCAB = 5
tokens = st.integers(0, VOCAB - 1)
phrase = st.lists(tokens, min_size=1, max_size=4)


def final_bonus(trie, sequence):
    node, total = ROOT, 0.0
    for token in sequence:
        node, change = trie.step(node, token)
        total += change
    return total - trie.held[node]


@pytest.mark.parametrize(
    ("sequence", "bonus"),
    [
        ([1, 2, 3], 6.0),
        ([1, 2, 0], 0.0),  # Abandoned.
        ([1, 2], 0.0),  # Unfinished at the end.
        ([1, 1, 2, 3], 6.0),  # A false start.
        ([1, 2, 4], 1.0),  # Falls back into the other phrase.
        ([1, 2, 3, 1, 2, 3], 12.0),
    ],
)
def test_only_whole_phrases_keep_their_boost(sequence, bonus):
    trie = HotwordTrie([([1, 2, 3], 2.0), ([2, 4], 0.5)], VOCAB)
    assert final_bonus(trie, sequence) == pytest.approx(bonus)


def test_a_phrase_does_not_hide_a_longer_one():
    trie = HotwordTrie([([1], 1.0), ([1, 2, 3], 1.0)], VOCAB)
    assert [final_bonus(trie, each) for each in ([1], [1, 2], [1, 2, 3])] == [1, 1, 3]


@given(st.lists(phrase, max_size=5), st.lists(tokens, max_size=12))
def test_a_bonus_is_left_exactly_when_a_phrase_occurs(phrases, sequence):
    trie = HotwordTrie([(each, 1.0) for each in phrases], VOCAB)
    occurs = any(bytes(each) in bytes(sequence) for each in phrases)
    assert (final_bonus(trie, sequence) > 0) == occurs


@given(st.lists(st.tuples(phrase, st.floats(0.5, 3)), max_size=5), st.lists(tokens, max_size=8))
def test_the_array_form_matches_the_host_form(phrases, sequence):
    trie, node = HotwordTrie(phrases, VOCAB), ROOT
    for token in sequence:
        nodes, changes = zip(*(trie.step(node, each) for each in range(VOCAB)), strict=True)
        assert trie.bonuses(mx.array([node]))[0].tolist() == pytest.approx(changes, abs=1e-5)
        assert trie.advance(mx.full(VOCAB, node), mx.arange(VOCAB)).tolist() == list(nodes)
        node = nodes[token]
