"""Whisper's decoder as a `Scorer`."""

import mlx.core as mx

from mlx_speech.decoding.stepper import DecodeState, Stepper
from mlx_speech.decoding.timestamps import TimestampRules
from mlx_speech.decoding.tokenizer import Tokenizer
from mlx_speech.models.protocols import Heard
from mlx_speech.models.scorers import Autoregressive
from mlx_speech.models.whisper.vocabulary import Vocabulary


def scorer_for(
    stepper: Stepper, vocabulary: Vocabulary, rules: TimestampRules, context: int
) -> Autoregressive:
    def piece(token: int) -> bytes:
        return vocabulary.tokenizer.bytes_of(token) if token < vocabulary.end_of_text else b""

    def prefill(heard: Heard, tokens: list[int]) -> tuple[mx.array, DecodeState]:
        memory = heard.encoded.rows([heard.row]).memory
        return stepper.prefill([stepper.decoder.embed(mx.array(tokens))], memory)

    def start(heard: Heard) -> list[int]:
        previous = vocabulary.previous(heard.options.prompt, context)
        own = vocabulary.start(heard.language, heard.options.task)
        return [*previous, *own, vocabulary.no_timestamps]

    tokenizer = Tokenizer(
        vocabulary.size,
        vocabulary.tokenizer.encode,
        piece,
        [vocabulary.end_of_text],
        lambda language: vocabulary.start(language, "transcribe"),
        tuple(vocabulary.language_ids) or ("en",),
        timestamps=rules,
    )
    return Autoregressive(
        tokenizer,
        stepper,
        lambda heard: heard.encoded.features[heard.row],
        prefill,
        start,
        longest=context,
        opens_with_space=True,
        timestamps=vocabulary.first_timestamp,
    )
