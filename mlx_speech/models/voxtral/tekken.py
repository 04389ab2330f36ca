"""Mistral's tokenizer: control tokens first, and then tiktoken's ranks."""

import base64
from collections.abc import Iterable
from pathlib import Path

from mlx_speech.assets.checkpoint import read_json, reading


class Tekken:
    def __init__(self, path: Path) -> None:
        import tiktoken

        description = read_json(path)
        with reading(path):
            config = description["config"]
            self.size, self._first = (
                config["default_vocab_size"],
                config["default_num_special_tokens"],
            )
            listed = description["vocab"][: self.size - self._first]
            ranks = {base64.b64decode(each["token_bytes"]): each["rank"] for each in listed}
            # The library panics, which is no `Exception`, on what these two would refuse.
            if sorted(ranks.values()) != list(range(self.size - self._first)):
                raise ValueError("its ranks are not each number once")
            if not all(bytes([byte]) in ranks for byte in range(256)):
                raise ValueError("a byte has no token")
            self.controls = {
                each["token_str"]: each["rank"] for each in description["special_tokens"]
            }
            self._encoding = tiktoken.Encoding(
                "tekken", pat_str=config["pattern"], mergeable_ranks=ranks, special_tokens={}
            )

    def encode(self, text: str) -> list[int]:
        return [self._first + rank for rank in self._encoding.encode_ordinary(text)]

    def decode(self, tokens: Iterable[int]) -> str:
        """Without the control tokens."""
        first = self._first
        return self._encoding.decode([each - first for each in tokens if first <= each < self.size])

    def text_of(self, token: int) -> bytes:
        is_text = self._first <= token < self.size
        return self._encoding.decode_single_token_bytes(token - self._first) if is_text else b""
