"""Tokenizers, used so that users' text never turns into control tokens."""

import functools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tokenizers

from mlx_speech.assets.checkpoint import read_json, reading


class TextTokenizer:
    def __init__(
        self,
        path: Path,
        merges: Path | None = None,
        added: Path | None = None,
        words: str | None = None,
    ) -> None:
        """path: a `tokenizer.json` or, with `merges`, the `vocab.json` of a byte-level BPE.

        added: that one's added tokens, or its configuration. words: Qwen's pattern, if not GPT-2's.
        """
        with reading(path):
            description = (
                _described(path, merges, added, words) if merges else json.loads(path.read_bytes())
            )
            self.added: dict[str, int] = {
                token["content"]: token["id"] for token in description["added_tokens"]
            }
            # Without its added tokens the tokenizer spells `<|endoftext|>` out as plain text.
            description |= {"added_tokens": [], "post_processor": None, "padding": None}
            self._tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
        self._tokenizer.no_truncation()
        self.byte_level = "ByteLevel" in repr(self._tokenizer.pre_tokenizer)
        self._added_text = {token: text for text, token in self.added.items()}

    def encode(self, text: str) -> list[int]:
        # Undecodable command-line bytes arrive as surrogates, which the tokenizer rejects.
        return list(self._tokenizer.encode(text.encode(errors="replace").decode()).ids)

    def id_of(self, token: str) -> int | None:
        return self.added.get(token, self._tokenizer.token_to_id(token))

    def piece(self, token: int) -> str:
        """A token as the vocabulary spells it; empty for an id that has no text."""
        return self._added_text.get(token) or self._tokenizer.id_to_token(token) or ""

    def bytes_of(self, token: int) -> bytes:
        """The raw bytes of a byte-level token, which may be part of a character."""
        if token in self._added_text:
            return self._added_text[token].encode()
        return bytes(map(_byte_alphabet().__getitem__, self.piece(token)))

    def text_of(self, token: int) -> bytes:
        """As `bytes_of`, but empty for a control token."""
        return b"" if token in self._added_text else self.bytes_of(token)

    def decode(self, tokens: Iterable[int], *, controls: bool = True) -> str:
        kept = (token for token in tokens if controls or token not in self._added_text)
        return b"".join(map(self.bytes_of, kept)).decode(errors="replace")

    def __len__(self) -> int:
        return max([self._tokenizer.get_vocab_size() - 1, *self._added_text]) + 1


def _described(
    vocabulary: Path, merges: Path, added: Path | None, words: str | None
) -> dict[str, Any]:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE.from_file(str(vocabulary), str(merges)))
    steps = tokenizers.pre_tokenizers
    tokenizer.pre_tokenizer = bytewise = steps.ByteLevel(
        add_prefix_space=False, use_regex=not words
    )
    if words:
        tokenizer.normalizer = tokenizers.normalizers.NFC()
        tokenizer.pre_tokenizer = steps.Sequence(
            [steps.Split(tokenizers.Regex(words), "isolated"), bytewise]
        )
    ids = read_json(added) if added else {}
    if added and added.name == "tokenizer_config.json":
        ids = {each["content"]: int(token) for token, each in ids["added_tokens_decoder"].items()}
    tokens = [{"content": content, "id": token} for content, token in ids.items()]
    return dict(json.loads(tokenizer.to_str()), added_tokens=tokens)


def sentencepiece_model(path: Path) -> Any:
    import sentencepiece

    with reading(path):
        return sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())


def text_encoder(path: Path) -> tuple[Callable[[str], list[int]], dict[str, int]]:
    """The encoder and the added tokens of a `tokenizer.json` or a `tokenizer.model`."""
    if path.suffix == ".model":
        return sentencepiece_model(path).encode, {}
    tokenizer = TextTokenizer(path)
    return tokenizer.encode, tokenizer.added


def token_speller(path: Path) -> Callable[[int], str]:
    """One token's text, with the space that it begins with. Empty for an id that has none."""
    if path.suffix == ".model":
        model = sentencepiece_model(path)
        return lambda token: (
            model.id_to_piece(token).replace("▁", " ") if token < len(model) else ""
        )
    tokenizer = TextTokenizer(path)

    def spell(token: int) -> str:
        piece = tokenizer.piece(token)
        byte_level = tokenizer.byte_level and set(piece) <= _byte_alphabet().keys()
        return tokenizer.decode([token]) if byte_level else piece.replace("▁", " ")

    return spell


@functools.cache
def _byte_alphabet() -> dict[str, int]:
    """Byte-level BPE writes printable bytes as themselves and the rest from U+0100 up."""
    printable = [b for b in range(256) if chr(b).isprintable() and b != 32]
    others = [b for b in range(256) if b not in printable]
    return {chr(b): b for b in printable} | {chr(256 + i): b for i, b in enumerate(others)}
