"""Assembling Audio8 from a checkpoint, a bundle and a checkpoint, or a converted bundle."""

import functools
import logging
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Tensors, reading
from mlx_speech.assets.converted import write_converted
from mlx_speech.assets.tokenizer import TextTokenizer
from mlx_speech.audio.mel import mel_filters, periodic_hann
from mlx_speech.backend.device import Precision
from mlx_speech.core import sizes
from mlx_speech.core.errors import ModelError
from mlx_speech.layers.decoder import UNUSED_TENSORS, DecoderConfig, RotaryDecoder
from mlx_speech.models.audio8.bundle import Bundle, TokenIds, write_bundle
from mlx_speech.models.audio8.network import AudioNetwork
from mlx_speech.models.source import Source

logger = logging.getLogger(__name__)

_DECODER = "language_model.model."
_EMBEDDING = _DECODER + "embed_tokens.weight"
_PROJECTOR = {
    "projector_norm_w": "audio_projector.0.weight",
    "projector_norm_b": "audio_projector.0.bias",
    "projector_lin_w": "audio_projector.1.weight",
    "projector_lin_b": "audio_projector.1.bias",
}
_INSTRUCTION = "Please transcribe this audio."


class Assembly:
    """With a bundle, everything that it has a table for comes from that table."""

    def __init__(self, source: Source, precision: Precision) -> None:
        checkpoint, bundle = source.checkpoint, source.bundle
        assert isinstance(bundle, Bundle | None)
        self._checkpoint, self._bundle = checkpoint, bundle
        self._notes = checkpoint.config["mlx_speech"] if checkpoint.converted else {}
        self._precision = replace(precision, bits=precision.bits or self._notes.get("bits"))
        tensors = self._read_tensors()
        front_end = checkpoint.settings("preprocessor_config.json")
        with reading(f"the configuration of {checkpoint.name}"):
            audio = AudioNetwork(checkpoint.config)
            fft_size = sizes.size(front_end, "n_fft", sizes.WINDOW, default=400)
            hop = front_end.get("hop_length", 160)
            self.hop = sizes.checked("hop_length", hop, fft_size, least=-(-fft_size // 16))
        self.window = periodic_hann(fft_size)
        self.filters = mel_filters(audio.audio_encoder.bands, fft_size)
        self._transposed = False
        if bundle:
            self._take_tables(bundle, tensors)
            checkpoint.find("tokenizer.json")  # Fetched now, so that hotwords download nothing.
        self.ids = bundle.ids if bundle else self._ids_from_tokenizer()

        language = {
            name.removeprefix(_DECODER).removeprefix("language_model."): tensors.pop(name)
            for name in list(tensors)
            if name.startswith("language_model.")
        }
        with reading(f"the configuration of {checkpoint.name}"):
            config = DecoderConfig.parse(checkpoint.config, language)
            if bundle:
                config = replace(config, vocab_size=len(language["embed_tokens.weight"]))
            decoder = RotaryDecoder(config)
        self.decoder = weights.fill(
            decoder, language, self._precision, checkpoint.name, UNUSED_TENSORS
        )
        self.audio = weights.fill(audio, tensors, self._precision, checkpoint.name)

    @functools.cached_property
    def tokenizer(self) -> TextTokenizer:
        """A bundle has no merges, so spelling hotwords needs the checkpoint's tokenizer."""
        return TextTokenizer(self._checkpoint.require("tokenizer.json"))

    def decode(self, tokens: Iterable[int]) -> str:
        return (self._bundle or self.tokenizer).decode(tokens)

    def tables(self) -> Tensors:
        """What a bundle keeps as tables, by table."""
        audio = weights.parameters(self.audio)
        projector = {table: audio[name] for table, name in _PROJECTOR.items()}
        front_end = {"hann_window": mx.array(self.window)}
        return front_end | projector | {"token_embedding": self.decoder.embed_tokens.weight}

    def _read_tensors(self) -> Tensors:
        checkpoint = self._checkpoint
        if not checkpoint.folder and not checkpoint.has_locally("model.safetensors"):
            logger.warning(
                "The weights of %s are licensed CC BY-NC 4.0: non-commercial use only. "
                "See https://huggingface.co/%s",
                *(checkpoint.name, checkpoint.name),
            )
        tensors = checkpoint.tensors()
        if not any(name.startswith("audio_mlp_tower.") for name in tensors):
            raise ModelError(
                f"{checkpoint.name} has no audio_mlp_tower, so it is another arkasr model. "
                "Use Audio8-ASR-0.1B."
            )
        return tensors if checkpoint.converted else weights.channels_last(tensors)

    def _take_tables(self, bundle: Bundle, tensors: Tensors) -> None:
        config = self._checkpoint.config
        width, hidden = config["qwen3_asr_audio_config"]["output_dim"], config["hidden_size"]
        self.window = np.array(bundle.shaped("hann_window", len(self.window)))
        bins, bands = self.filters.shape
        stored = (
            bundle.shaped("mel_filters", bins, bands),
            bundle.shaped("mel_filters", bands, bins).T,
        )
        matching = [each for each in stored if np.abs(each - self.filters).max() <= 1e-5]
        if not matching:
            raise bundle.fault("mel_filters", "is not a Slaney mel bank in either orientation")
        self.filters = np.array(matching[0], order="C")

        tables = {
            "projector_norm_w": bundle.shaped("projector_norm_w", width),
            "projector_norm_b": bundle.shaped("projector_norm_b", width),
            "projector_lin_b": bundle.shaped("projector_lin_b", hidden),
            "projector_lin_w": bundle.shaped("projector_lin_w", hidden, width),
        }
        turned = bundle.shaped("projector_lin_w", width, hidden).T
        self._transposed = self._notes.get("projector_transposed", False)
        known = tensors.get(_PROJECTOR["projector_lin_w"])
        if known is not None and known.shape == turned.shape:
            expected = np.array(known.astype(mx.float32))
            errors = [
                np.abs(each - expected).mean() for each in (tables["projector_lin_w"], turned)
            ]
            self._transposed = bool(errors[1] < errors[0] / 2)
        if self._transposed:
            tables["projector_lin_w"] = turned
        tensors |= {
            _PROJECTOR[name]: mx.array(np.array(t, order="C")) for name, t in tables.items()
        }
        tensors[_EMBEDDING] = mx.array(np.asarray(bundle.embedding(hidden)))

    def _ids_from_tokenizer(self) -> TokenIds:
        config, added = self._checkpoint.config, self.tokenizer.added

        def token_id(value: object) -> int:
            return sizes.checked("a token id", value, config["vocab_size"] - 1, least=0)

        with reading(f"the tokenizer of {self._checkpoint.name}"):
            roles = ("audio", "user", "begin_of_audio", "end_of_audio", "assistant")
            audio, user, begin, end, assistant = blocked = [added[f"<|{role}|>"] for role in roles]
            generation = self._checkpoint.settings("generation_config.json")
            given = config["eos_token_id"], generation.get("eos_token_id") or []
            ends = [end for each in given for end in (each if isinstance(each, list) else [each])]
            return TokenIds(
                user=user,
                bos_audio=begin,
                audio=audio,
                eos_audio=end,
                text=tuple(self.tokenizer.encode(_INSTRUCTION)),
                assistant=assistant,
                audio_token_id=audio,
                pad_token_id=token_id(config["pad_token_id"]),
                eos_token_ids=tuple(dict.fromkeys(map(token_id, ends))),
                extra_block_token_ids=tuple(sorted(blocked)),
            )

    def save(self, folder: Path) -> None:
        """Write a self-contained bundle. A source bundle's files are kept byte for byte."""
        if self._bundle:
            _copy_files(self._bundle.folder, folder)
        else:
            stored = self._checkpoint.tensors()
            tables = {
                name: np.array(stored[key].astype(mx.float32)) for name, key in _PROJECTOR.items()
            }
            tables |= {"hann_window": self.window, "mel_filters": self.filters}
            tables["token_embedding"] = np.array(stored[_EMBEDDING].astype(mx.float16))
            vocabulary = [self.tokenizer.bytes_of(token) for token in range(len(self.tokenizer))]
            write_bundle(folder, self.ids, tables, vocabulary)
        self._checkpoint.find("LICENSE")
        tensors = weights.parameters(self.audio)
        tensors |= {_DECODER + name: t for name, t in weights.parameters(self.decoder).items()}
        in_tables = ("audio_projector.", _DECODER + "embed_tokens.")
        networks = {name: t for name, t in tensors.items() if not name.startswith(in_tables)}
        notes = {"bits": self._precision.bits, "projector_transposed": self._transposed}
        write_converted(folder, self._checkpoint, networks, **notes)


def _copy_files(source: Path, target: Path) -> None:
    """Contents only: `copytree` would hand a read-only source's permissions on."""
    for path in list(source.rglob("*")):
        if path.is_file() and target not in path.parents:
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
