"""Parakeet's SentencePiece vocabulary, from whichever file a layout has."""

import re
from collections.abc import Callable, Sequence

from mlx_speech.assets.checkpoint import Checkpoint, reading
from mlx_speech.assets.tokenizer import TextTokenizer, sentencepiece_model
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.decoding.tokenizer import Tokenizer

_CONTROL = re.compile(r"<.*>")


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint, size: int) -> None:
        listed = checkpoint.config.get("joint", {}).get("vocabulary")
        names = ("tokenizer.model", "tokenizer.json")[:: 1 if "joint" in checkpoint.config else -1]
        path = checkpoint.find(*names) if listed else checkpoint.require(*names)
        self._encode: Callable[[str], list[int]] = self._longest_pieces
        if path and path.suffix == ".model":
            model = sentencepiece_model(path)
            with reading(path):
                listed, self._encode = model.id_to_piece(list(range(size))), model.encode
        elif path:
            tokenizer = TextTokenizer(path)
            listed, self._encode = (
                [tokenizer.piece(token) for token in range(size)],
                tokenizer.encode,
            )
        if (
            not isinstance(listed, list)
            or len(listed) != size
            or not all(piece and isinstance(piece, str) for piece in listed)
        ):
            raise ModelError(
                f"The vocabulary of {checkpoint.name} is incomplete. Download it again."
            )
        self.texts = ["" if _CONTROL.fullmatch(p) else p.replace("▁", " ") for p in listed]
        """Each id's text; empty for control tokens."""
        self._ids = {text: token for token, text in enumerate(self.texts)}

    def encode(self, phrase: str) -> list[int]:
        """The phrase as the start of a word; empty if the model cannot write it."""
        tokens = self._encode(phrase)
        return tokens if all(t < len(self.texts) and self.texts[t] for t in tokens) else []

    def tokenizer(self, languages: Sequence[str]) -> Tokenizer:
        """Blank comes last, and stands for both the start and the stop."""
        pieces, blank = [*(text.encode() for text in self.texts), b""], len(self.texts)

        def encode(text: str) -> list[int]:
            if text.strip() and not (tokens := self.encode(" ".join(text.split()))):
                raise OptionError(
                    f"Parakeet cannot write {text!r:.60}. Spell it in its own letters."
                )
            return tokens if text.strip() else []

        return Tokenizer(
            len(pieces), encode, pieces.__getitem__, [blank], lambda _: [blank], languages
        )

    def _longest_pieces(self, phrase: str) -> list[int]:
        """For folders that list the pieces but have no tokenizer."""
        rest, tokens = " " + phrase, []
        while rest:
            length = next((n for n in range(len(rest), 0, -1) if rest[:n] in self._ids), 0)
            if not length:
                return []
            tokens.append(self._ids[rest[:length]])
            rest = rest[length:]
        return tokens
