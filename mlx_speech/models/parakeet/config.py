"""Parakeet's sizes, from transformers' configuration or from NeMo's."""

from dataclasses import dataclass, fields
from typing import Any

from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.core import sizes
from mlx_speech.core.errors import ModelError

_LIMITS = {
    **dict.fromkeys(("layers", "predictor_layers", "max_symbols"), sizes.LAYERS),
    **dict.fromkeys(("bands", "fft_size"), sizes.WINDOW),
}
_SHORTEST_HOP = SAMPLE_RATE // 200  # Attention grows with the square of the frame rate.


@dataclass(frozen=True, kw_only=True)
class ParakeetConfig:
    bands: int
    fft_size: int
    window_size: int
    hop: int
    preemphasis: float
    width: int
    inner_width: int
    layers: int
    heads: int
    kernel_size: int
    subsampling: int
    subsampling_channels: int
    attention_bias: bool
    convolution_bias: bool
    scale_input: bool
    blank: int
    predictor_width: int
    predictor_layers: int
    joint_width: int
    durations: tuple[int, ...]
    max_symbols: int

    def __post_init__(self) -> None:
        values = vars(self)
        for name in (field.name for field in fields(self) if field.type is int):
            sizes.size(values, name, _LIMITS.get(name, sizes.WIDTH))
        sizes.heads(values, "heads", self.width)
        sizes.checked("window_size", self.window_size, self.fft_size)
        sizes.checked("hop", self.hop, self.fft_size, least=_SHORTEST_HOP)
        sizes.number("preemphasis", self.preemphasis, 0, 1)
        for duration in self.durations:
            sizes.checked("a duration", duration, sizes.WINDOW, least=0)
        if self.subsampling not in (2, 4, 8, 16):
            raise ValueError(f"subsampling is {self.subsampling}, not 2, 4, 8 or 16")

    @classmethod
    def read(cls, checkpoint: Checkpoint) -> "ParakeetConfig":
        if "joint" in checkpoint.config:
            return cls._from_nemo(checkpoint.config)
        features = checkpoint.settings("processor_config.json").get("feature_extractor", {})
        return cls._from_transformers(checkpoint.config, features)

    @classmethod
    def _from_transformers(
        cls, config: dict[str, Any], features: dict[str, Any]
    ) -> "ParakeetConfig":
        encoder = config["encoder_config"]
        return cls(
            bands=encoder["num_mel_bins"],
            fft_size=features.get("n_fft", 512),
            window_size=features.get("win_length", 400),
            hop=features.get("hop_length", 160),
            preemphasis=features.get("preemphasis", 0.97) or 0.0,
            width=encoder["hidden_size"],
            inner_width=encoder["intermediate_size"],
            layers=encoder["num_hidden_layers"],
            heads=encoder["num_attention_heads"],
            kernel_size=encoder["conv_kernel_size"],
            subsampling=encoder["subsampling_factor"],
            subsampling_channels=encoder["subsampling_conv_channels"],
            attention_bias=encoder["attention_bias"],
            convolution_bias=encoder["convolution_bias"],
            scale_input=encoder["scale_input"],
            blank=config["blank_token_id"],
            predictor_width=config["decoder_hidden_size"],
            predictor_layers=config["num_decoder_layers"],
            joint_width=config["decoder_hidden_size"],
            durations=tuple(config["durations"]),
            max_symbols=config.get("max_symbols_per_step", 10),
        )

    @classmethod
    def _from_nemo(cls, config: dict[str, Any]) -> "ParakeetConfig":
        features, encoder, predictor = config["preprocessor"], config["encoder"], config["decoder"]
        decoding = config.get("decoding", {})
        durations = decoding.get("durations") or config.get("model_defaults", {}).get(
            "tdt_durations"
        )
        design = encoder["self_attention_model"], encoder["subsampling"], features["normalize"]
        if not durations or design != ("rel_pos", "dw_striding", "per_feature"):
            raise ModelError(
                "This NeMo model is not a Parakeet TDT. Use parakeet-tdt-0.6b-v2 or v3."
            )
        return cls(
            bands=features["features"],
            fft_size=features["n_fft"],
            window_size=round(features["window_size"] * SAMPLE_RATE),
            hop=round(features["window_stride"] * SAMPLE_RATE),
            preemphasis=features.get("preemph", 0.97) or 0.0,
            width=encoder["d_model"],
            inner_width=encoder["d_model"] * encoder["ff_expansion_factor"],
            layers=encoder["n_layers"],
            heads=encoder["n_heads"],
            kernel_size=encoder["conv_kernel_size"],
            subsampling=encoder["subsampling_factor"],
            subsampling_channels=encoder["subsampling_conv_channels"],
            attention_bias=encoder.get("use_bias", True),
            convolution_bias=encoder.get("use_bias", True),
            scale_input=encoder.get("xscaling", False),
            blank=predictor["vocab_size"],
            predictor_width=predictor["prednet"]["pred_hidden"],
            predictor_layers=predictor["prednet"]["pred_rnn_layers"],
            joint_width=config["joint"]["jointnet"]["joint_hidden"],
            durations=tuple(durations),
            max_symbols=(decoding.get("greedy") or {}).get("max_symbols") or 10,
        )
