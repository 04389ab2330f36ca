"""Audio8: a fixed prompt, and hotwords that need no search."""

import functools
from collections.abc import Sequence
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.audio.mel import LogMel
from mlx_speech.backend.device import Precision
from mlx_speech.core.hotwords import Boosts
from mlx_speech.core.options import Options
from mlx_speech.models.audio8.assembly import Assembly
from mlx_speech.models.audio8.rules import START_BOOST, Audio8Rules, clean_up, spellings
from mlx_speech.models.source import Source
from mlx_speech.models.speech_llm.recognizer import SpeechLlm


class Audio8Recognizer(SpeechLlm):
    token_limit, upstream_token_limit = 384, 128  # 30 s of fast speech can pass the vendor's.

    def __init__(self, source: Source, precision: Precision) -> None:
        self.assembly = assembly = Assembly(source, precision.or_default(mx.bfloat16))
        self.mel = LogMel(assembly.window, assembly.filters, assembly.hop)
        self._rules = functools.lru_cache(4)(functools.partial(_rules, assembly))
        super().__init__(
            assembly.decoder,
            assembly.ids.stops,
            name=str(source.bundle.folder) if source.bundle else source.checkpoint.name,
            languages=("en", "zh", "yue", "fr", "de", "ja", "ko"),
            refusals={"prompt": "its prompt is fixed. Give hotwords instead"},
        )

    def save(self, folder: Path) -> None:
        self.assembly.save(folder)

    def embeddings(self, clip: Samples) -> mx.array:
        # Reflecting the ends takes more than half a window of samples.
        shortfall = max(0, len(self.assembly.window) // 2 + 1 - len(clip))
        return self.assembly.audio(self.mel(np.pad(clip, (0, shortfall))))

    def head(self, prompt: str | None) -> list[int]:
        return [self.assembly.ids.user, self.assembly.ids.bos_audio]

    def tail(self, language: str | None) -> list[int]:
        ids = self.assembly.ids
        return [ids.eos_audio, *ids.text, ids.assistant]

    def text(self, tokens: Sequence[int], *, as_upstream: bool) -> str:
        return clean_up(self.assembly.decode(tokens), as_vendor=as_upstream)

    def spell(self, text: str) -> list[int]:
        return self.assembly.tokenizer.encode(text)

    def piece(self, token: int) -> bytes:
        return self.assembly.tokenizer.text_of(token)

    def biased(self, options: Options) -> tuple[Audio8Rules, None]:
        return self._rules(options.hotwords.wanted), None


def _rules(assembly: Assembly, hotwords: Boosts) -> Audio8Rules:
    phrases = [
        (assembly.tokenizer.encode(spelling), START_BOOST if boost is None else boost)
        for phrase, boost in hotwords
        for spelling in spellings(phrase)
    ]
    return Audio8Rules(
        assembly.decoder.config.vocab_size, assembly.ids.extra_block_token_ids, phrases
    )
