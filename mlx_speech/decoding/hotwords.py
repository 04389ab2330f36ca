"""Hotwords inside a beam search: a token trie with failure links."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

import mlx.core as mx
import numpy as np

from mlx_speech.core.hotwords import Boosts
from mlx_speech.text.scripts import starts_unspaced

ROOT = 0
_BOOST = 1.5


class HotwordTrie:
    """Each token that extends a match earns its phrase's boost, and an abandoned match is refunded.

    A hypothesis holds one node. Moving from node a to node b changes its bonus by
    `gain[b] - held[a]`: `held` is what a node has earned beyond its last complete phrase.
    """

    def __init__(self, phrases: Iterable[tuple[Sequence[int], float]], vocab_size: int) -> None:
        self.vocab_size = vocab_size
        self._children: list[dict[int, int]] = [{}]
        boosts, ends = [0.0], set()
        for tokens, boost in phrases:
            node = ROOT
            for token in tokens:
                if token not in self._children[node]:
                    self._children[node][token] = len(self._children)
                    self._children.append({})
                    boosts.append(boost)
                node = self._children[node][token]
                boosts[node] = max(boosts[node], boost)
            ends.add(node)
        self._link(boosts, ends)
        self._build_tables()

    def _link(self, boosts: list[float], ends: set[int]) -> None:
        size = len(self._children)
        self._failure = [ROOT] * size
        self.gain, self.held = [0.0] * size, [0.0] * size
        # Per node: the path's boosts, the part of them that is safe, and its best complete suffix.
        earned, banked, suffix = [0.0] * size, [0.0] * size, [0.0] * size
        queue = deque([ROOT])
        while queue:
            parent = queue.popleft()
            for token, node in self._children[parent].items():
                if parent != ROOT:
                    self._failure[node] = self._next(self._failure[parent], token)
                earned[node] = earned[parent] + boosts[node]
                suffix[node] = earned[node] if node in ends else suffix[self._failure[node]]
                banked[node] = max(banked[parent], suffix[node])
                self.gain[node] = earned[node] - banked[parent]
                self.held[node] = earned[node] - banked[node]
                queue.append(node)

    def _next(self, node: int, token: int) -> int:
        while node != ROOT and token not in self._children[node]:
            node = self._failure[node]
        return self._children[node].get(token, ROOT)

    def step(self, node: int, token: int) -> tuple[int, float]:
        """The node after `token`, and the change in bonus."""
        following = self._next(node, token)
        return following, self.gain[following] - self.held[node]

    def _build_tables(self) -> None:
        """The root's edges as a dense row, and each node's other edges as a slice of one list."""
        from_root = np.zeros(self.vocab_size, np.int32)
        from_root[list(self._children[ROOT])] = list(self._children[ROOT].values())
        edges: list[tuple[int, int]] = []
        spans = []
        for node in range(len(self._children)):
            reachable: dict[int, int] = {}
            while node != ROOT:
                reachable = self._children[node] | reachable
                node = self._failure[node]
            spans.append((len(edges), len(reachable)))
            edges += reachable.items()
        self._widest = max(1, *(count for _, count in spans))
        # The last edge pads short lists: its token is a spare column past the vocabulary.
        self._edges = mx.array(np.array([*edges, (self.vocab_size, ROOT)], np.int32))
        self._spans = mx.array(np.array(spans, np.int32))
        self._from_root = mx.array(from_root)
        self._root_gain = mx.array(np.array(self.gain, np.float32)[np.append(from_root, ROOT)])
        self._gain, self._held = mx.array(self.gain), mx.array(self.held)

    def _edges_of(self, nodes: mx.array) -> tuple[mx.array, mx.array]:
        """(rows,) nodes to (rows, widest) tokens and targets."""
        first, count = mx.split(self._spans[nodes], 2, axis=1)
        offsets = mx.arange(self._widest)
        edges = self._edges[mx.where(offsets < count, first + offsets, len(self._edges) - 1)]
        return edges[..., 0], edges[..., 1]

    def bonuses(self, nodes: mx.array) -> mx.array:
        """(rows,) nodes to (rows, vocab): the change in bonus that each token would bring."""
        tokens, targets = self._edges_of(nodes)
        gains = mx.broadcast_to(self._root_gain, (len(nodes), self.vocab_size + 1))
        gains = mx.put_along_axis(gains, tokens, self._gain[targets], axis=1)
        return gains[:, :-1] - self._held[nodes][:, None]

    def advance(self, nodes: mx.array, tokens: mx.array) -> mx.array:
        """(rows,) nodes and tokens to (rows,) nodes."""
        edge_tokens, targets = self._edges_of(nodes)
        deeper = mx.where(edge_tokens == tokens[:, None], targets, ROOT).max(axis=1)
        return mx.where(deeper != ROOT, deeper, self._from_root[tokens])


def spelled_trie(
    hotwords: Boosts, spell: Callable[[str], list[int]], vocab_size: int, *, opening: bool = True
) -> HotwordTrie:
    """opening: whether a text's first word has no space before it."""
    phrases = []
    for phrase, boost in hotwords:
        # Scripts without spaces have a phrase begin anywhere; the others, only after a space.
        bare = [phrase] if opening or starts_unspaced(phrase) else []
        phrases += [
            (spell(each), _BOOST if boost is None else boost) for each in (" " + phrase, *bare)
        ]
    return HotwordTrie(phrases, vocab_size)
