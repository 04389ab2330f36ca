"""Phonemes to durations, pitch and a waveform. The release has no configuration, and one size."""

import functools
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.backend import ops
from mlx_speech.layers import vocoder
from mlx_speech.layers.lstm import BidirectionalLSTM
from mlx_speech.layers.vocoder import Convolution, Upsampling
from mlx_speech.models.kokoro.blocks import STYLE, SnakeBlock, StyledBlock, StyleNorm, leaky

SAMPLE_RATE = 24_000
SAMPLES_PER_FRAME = 600
MOST_PHONEMES = 510
SYMBOLS = 178
_WIDTH = 512
_FFT, _HOP, _HARMONICS = 20, 5, 9
_GAIN = 1.5  # The published graph does not divide by its windows' overlap.
_ROUNDING = 4e-6  # Over ten times the transform's error in float32.


def _recurrent(lstm: BidirectionalLSTM, x: mx.array) -> mx.array:
    return lstm(x.swapaxes(0, 1)).swapaxes(0, 1)


def _beside(x: mx.array, style: mx.array) -> mx.array:
    return mx.concatenate([x, mx.broadcast_to(style, (*x.shape[:2], STYLE))], axis=-1)


class Albert(nn.Module):
    """One layer, run twelve times."""

    def __init__(self) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(SYMBOLS, 128)
        self.position_embeddings = nn.Embedding(MOST_PHONEMES + 2, 128)
        self.token_type_embeddings = nn.Embedding(2, 128)
        self.LayerNorm = nn.LayerNorm(128, 1e-12)
        self.embedding_hidden_mapping_in = nn.Linear(128, 768)
        self.attention: dict[str, nn.Module] = {
            name: nn.Linear(768, 768) for name in ("query", "key", "value", "dense")
        }
        self.attention["LayerNorm"] = nn.LayerNorm(768, 1e-12)
        self.ffn, self.ffn_output = nn.Linear(768, 2048), nn.Linear(2048, 768)
        self.full_layer_layer_norm = nn.LayerNorm(768, 1e-12)

    def __call__(self, ids: mx.array) -> mx.array:
        """(1, n) to (1, n, 768)."""
        x = self.word_embeddings(ids) + self.position_embeddings(mx.arange(ids.shape[1]))
        x = self.LayerNorm(x + self.token_type_embeddings(mx.array([0])))
        x, own = self.embedding_hidden_mapping_in(x), self.attention
        for _ in range(12):
            heads = (ops.split_heads(own[name](x), 12) for name in ("query", "key", "value"))
            x = own["LayerNorm"](x + own["dense"](ops.attention(*heads)))
            x = self.full_layer_layer_norm(x + self.ffn_output(nn.gelu_approx(self.ffn(x))))
        return x


class TextEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(SYMBOLS, _WIDTH)
        self.cnn = [[Convolution((_WIDTH, 5, _WIDTH)), nn.LayerNorm(_WIDTH)] for _ in range(3)]
        self.lstm = BidirectionalLSTM(_WIDTH, _WIDTH // 2)

    def __call__(self, ids: mx.array) -> mx.array:
        """(1, n) to (1, n, 512)."""
        x = self.embedding(ids)
        for convolution, norm in self.cnn:
            x = leaky(norm(convolution(x)))
        return _recurrent(self.lstm, x)


class Predictor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        lstm = functools.partial(BidirectionalLSTM, _WIDTH + STYLE, _WIDTH // 2)
        self.lstms: list[Any] = [each for _ in range(3) for each in (lstm(), StyleNorm(_WIDTH))]
        self.lstm, self.shared = lstm(), lstm()
        self.duration_proj = nn.Linear(_WIDTH, 50)
        self.F0, self.N = (
            [StyledBlock(512, 512), StyledBlock(512, 256, doubles=True), StyledBlock(256, 256)]
            for _ in range(2)
        )
        self.F0_proj, self.N_proj = Convolution((1, 1, 256)), Convolution((1, 1, 256))

    def durations(self, x: mx.array, style: mx.array) -> tuple[mx.array, mx.array]:
        """x: (1, n, 512). Returns (n,) float32 frames, and (1, n, 640) features for `contours`."""
        x = _beside(x, style)
        for lstm, norm in zip(self.lstms[::2], self.lstms[1::2], strict=True):
            x = _beside(norm.over_channels(_recurrent(lstm, x), style), style)
        logits = self.duration_proj(_recurrent(self.lstm, x))[0].astype(mx.float32)
        return mx.sigmoid(logits).sum(axis=-1), x

    def contours(self, x: mx.array, style: mx.array) -> list[mx.array]:
        """(1, frames, 640) to the pitch in hertz and the energy, each (1, 2 * frames, 1)."""
        shared, found = _recurrent(self.shared, x), []
        for blocks, projection in ((self.F0, self.F0_proj), (self.N, self.N_proj)):
            x = shared
            for block in blocks:
                x = block(x, style)
            found.append(projection(x))
        return found


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.l_linear = Convolution((1, 1, _HARMONICS))
        self.ups = [Upsampling((256, 20, 512), 10), Upsampling((128, 12, 256), 6)]
        self.noise_convs = [Convolution((256, 12, _FFT + 2), 6), Convolution((128, 1, _FFT + 2))]
        self.noise_res = [SnakeBlock(256, 7), SnakeBlock(128, 11)]
        self.resblocks = [SnakeBlock(width, size) for width in (256, 128) for size in (3, 7, 11)]
        self.conv_post = Convolution((_FFT + 2, 7, 128))

    def source(self, f0: mx.array) -> mx.array:
        """(n,) hertz to (300 n,) samples, in float32: the phase passes float16's range."""
        f0 = f0.astype(mx.float32)
        sines = vocoder.harmonics(f0, _HARMONICS, SAMPLE_RATE, SAMPLES_PER_FRAME // 2)
        waves = sines * (f0 > vocoder.VOICED_HERTZ)[:, None, None]
        return mx.tanh(waves @ self.l_linear.weight.flatten() + self.l_linear.bias).flatten()

    def spectrum(self, source: mx.array) -> mx.array:
        """(5 n,) samples to (1, n + 1, 22) magnitudes and angles."""
        # A part that should be 0 has either sign on Metal, which turns an angle of pi into -pi.
        parts = vocoder.stft(source, _FFT, _HOP)
        real, imaginary = (mx.where(mx.abs(part) > _ROUNDING, part, 0) for part in parts)
        angle = mx.arctan2(imaginary, real)
        return mx.concatenate([mx.sqrt(real * real + imaginary * imaginary), angle], axis=1)[None]

    def __call__(self, x: mx.array, spectrum: mx.array, style: mx.array) -> mx.array:
        """(1, n, 512) to (300 n,) float32 samples."""
        stages = list(zip(self.noise_convs, self.noise_res, strict=True))
        spectrum = spectrum.astype(x.dtype)
        excitations = ops.each(lambda stage: stage[1](stage[0](spectrum), style), stages)
        blocks = [functools.partial(block, style=style) for block in self.resblocks]
        head = vocoder.filtered(x, self.ups, excitations, blocks, self.conv_post)
        return _GAIN * vocoder.istft(head.astype(mx.float32), _HOP)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.F0_conv, self.N_conv = Convolution((1, 3, 1), 2), Convolution((1, 3, 1), 2)
        self.F0_conv.padding = self.N_conv.padding = 1
        self.asr_res = Convolution((64, 1, _WIDTH))
        self.encode = StyledBlock(_WIDTH + 2, 1024)
        self.decode = [StyledBlock(1090, 1024) for _ in range(3)]
        self.decode.append(StyledBlock(1090, _WIDTH, doubles=True))
        self.generator = Generator()

    def __call__(self, text: mx.array, f0: mx.array, energy: mx.array, style: mx.array) -> mx.array:
        """text: (1, frames, 512). Returns the generator's (1, 2 * frames, 512) input."""
        contours = [self.F0_conv(f0), self.N_conv(energy)]
        x = self.encode(mx.concatenate([text, *contours], axis=-1), style)
        reminder = mx.concatenate([self.asr_res(text), *contours], axis=-1)
        for block in self.decode:
            x = block(mx.concatenate([x, reminder], axis=-1), style)
        return x


class Kokoro(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert, self.bert_encoder = Albert(), nn.Linear(768, _WIDTH)
        self.text_encoder, self.predictor, self.decoder = TextEncoder(), Predictor(), Decoder()

    def plan(self, ids: mx.array, voice: mx.array, speed: float) -> tuple[np.ndarray, mx.array]:
        """ids: (1, n). voice: (256,). Returns each id's frames, and features for `render`."""
        x = self.bert_encoder(self.bert(ids))
        frames, features = self.predictor.durations(x, voice[STYLE:].astype(x.dtype))
        return np.array(mx.maximum(mx.round(frames / speed), 1)).astype(np.int32), features

    def render(
        self, ids: mx.array, voice: mx.array, frames: np.ndarray, features: mx.array
    ) -> mx.array:
        """(600 samples a frame,) float32."""
        timbre, prosody = mx.split(voice.astype(features.dtype), 2)
        owners = mx.array(np.repeat(np.arange(len(frames), dtype=np.int32), frames))
        f0, energy = self.predictor.contours(features[:, owners], prosody)
        x = self.decoder(self.text_encoder(ids)[:, owners], f0, energy, timbre)
        generator = self.decoder.generator
        return generator(x, generator.spectrum(generator.source(f0.flatten())), timbre)
