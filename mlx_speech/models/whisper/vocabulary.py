"""Whisper's token ids. The control tokens follow from the size of the vocabulary."""

from collections.abc import Iterable

from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.assets.tokenizer import TextTokenizer
from mlx_speech.core.errors import ModelError
from mlx_speech.core.languages import NAMES

SECONDS_PER_FRAME = 0.02
_TIMESTAMPS = 1501
_ENGLISH_ONLY_SIZE = 51864
_PUBLISHED_SIZES = (_ENGLISH_ONLY_SIZE, 51865, 51866)
# Captions use these for speaker tags and sound effects, which nobody said.
_ANNOTATIONS = (
    *'"#()*+/:;<=>@[\\]^_`{|}~「」『』',
    *("<<", ">>", "<<<", ">>>", "--", "---", "-(", "-[", "('", '("'),
    *("((", "))", "(((", ")))", "[[", "]]", "{{", "}}", "♪♪", "♪♪♪"),
)
_NOTES = "♩♪♫♬♭♮♯"


class Vocabulary:
    def __init__(self, tokenizer: TextTokenizer, size: int) -> None:
        self.tokenizer, self.size = tokenizer, size
        self.first_timestamp = size - _TIMESTAMPS
        (
            self.translate,
            self.transcribe,
            self.start_of_lm,
            self.start_of_previous,
            self.no_speech,
            self.no_timestamps,
        ) = range(self.first_timestamp - 6, self.first_timestamp)
        end_of_text = tokenizer.id_of("<|endoftext|>")
        if end_of_text is None or end_of_text + 2 > self.translate:
            raise ModelError("The tokenizer is not this Whisper model's. Use the one it came with.")
        self.end_of_text = end_of_text
        self.start_of_transcript = end_of_text + 1
        self.multilingual = size != _ENGLISH_ONLY_SIZE
        ids = range(self.start_of_transcript + 1, self.translate)
        self.language_ids = dict(zip(NAMES, ids, strict=False)) if self.multilingual else {}

    @classmethod
    def load(cls, checkpoint: Checkpoint, size: int) -> "Vocabulary":
        names = ("tokenizer.json", "vocab.json")
        if "n_vocab" not in checkpoint.config or any(map(checkpoint.has_locally, names)):
            path = checkpoint.find(*names) if checkpoint.folder else checkpoint.require(*names)
            if path and path.name == "vocab.json":
                merges, added = (
                    checkpoint.require("merges.txt"),
                    checkpoint.find("added_tokens.json"),
                )
                return cls(TextTokenizer(path, merges, added), size)
            if path or size not in _PUBLISHED_SIZES:
                return cls(TextTokenizer(path or checkpoint.require(*names)), size)
        # Many folders have no tokenizer. All of OpenAI's sizes share their text tokens.
        donor = "tiny.en" if size == _ENGLISH_ONLY_SIZE else "tiny"
        path = Checkpoint(f"openai/whisper-{donor}").require("tokenizer.json")
        checkpoint.used[path.name] = path
        return cls(TextTokenizer(path), size)

    def start(self, language: str | None, task: str) -> list[int]:
        if not self.multilingual:
            return [self.start_of_transcript]
        task_id = self.translate if task == "translate" else self.transcribe
        return [self.start_of_transcript, self.language_ids[language or "en"], task_id]

    def previous(self, prompt: str | None, context: int) -> list[int]:
        """The tokens before `start`. They take at most half the context."""
        tokens = self.tokenizer.encode(" " + prompt)[1 - context // 2 :] if prompt else []
        return [self.start_of_previous, *tokens] if tokens else []

    def suppressed(self) -> set[int]:
        encode = self.tokenizer.encode
        banned = {self.start_of_transcript, *range(self.translate, self.no_timestamps)}
        # Hyphens and apostrophes may join words but not begin them.
        banned |= {encode(" -")[0], encode(" '")[0]}
        for symbol in (*_ANNOTATIONS, *_NOTES):
            for tokens in (encode(symbol), encode(" " + symbol)):
                if len(tokens) == 1 or symbol in _NOTES:
                    banned.add(tokens[0])
        return banned

    def text_tokens(self, tokens: Iterable[int]) -> list[int]:
        return [token for token in tokens if token < self.end_of_text]

    def text(self, tokens: Iterable[int]) -> str:
        return self.tokenizer.decode(self.text_tokens(tokens))

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.first_timestamp) * SECONDS_PER_FRAME

    def timestamp(self, seconds: float) -> int:
        return self.first_timestamp + round(seconds / SECONDS_PER_FRAME)
