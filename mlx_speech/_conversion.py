"""`convert`: any model as one self-contained folder, optionally quantised."""

from pathlib import Path

from mlx_speech._files import StrPath, atomic, expanded
from mlx_speech.assets import weights
from mlx_speech.assets.converted import write_converted
from mlx_speech.errors import OptionError, OutputError
from mlx_speech.models import registry, rotary
from mlx_speech.models.plapre.synthesizer import Plapre
from mlx_speech.models.registry import Source
from mlx_speech.runtime import device
from mlx_speech.runtime.device import Precision


def convert(
    source: StrPath,
    output: StrPath | None = None,
    *,
    dtype: str | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    codec: StrPath | None = None,
    vocoder: StrPath | None = None,
) -> Path:
    """Write a folder that loads with no network, and return its path.

    Weights keep their stored dtype unless `dtype` names one. In a checkout, `output` defaults to
    a folder under `weights/`. The other arguments are those of `load`.
    """
    precision = Precision.parse(dtype, quantize)
    if source == "auto":
        raise OptionError("auto is a choice among models. Convert parakeet or turbo instead.")
    folder = expanded(output) if output else _in_checkout(source, dtype, quantize)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OutputError(f"{folder} already exists. Remove it, or choose another folder.")
    device.prepare()
    files = Source(source, checkpoint)
    if files.family in registry.ROTARY:
        decoder = rotary.load_rotary(files.checkpoint, precision)
        speaks = decoder.config.speaker_dim and files.checkpoint.find("tokenizer.json")
    else:
        speaks = None
    if (codec or vocoder) and not speaks:
        raise OptionError(f"codec and vocoder are for Plapre, and {source} is not. Leave them out.")

    with atomic(folder) as scratch:
        scratch.mkdir()
        if speaks:
            parts = Plapre.open_parts(files.checkpoint, codec, vocoder)
            Plapre(files.checkpoint, decoder, *parts, precision).save(scratch)
        elif files.family in registry.ROTARY:
            files.checkpoint.find("tokenizer.json", "tokenizer.model")
            write_converted(scratch, files.checkpoint, weights.parameters(decoder))
        else:
            files.recognizer(precision, as_stored=True).save(scratch)
    return folder


def _in_checkout(source: StrPath, dtype: str | None, bits: int | None) -> Path:
    for root in (Path(), Path(__file__).parent.parent):
        if (root / "weights").is_dir() and (root / "mlx_speech").is_dir():
            parts = (Path(source).resolve().name, dtype, bits and f"{bits}bit")
            return root / "weights" / "-".join(str(part) for part in parts if part)
    raise OptionError("Outside a checkout there is no weights folder. Give an output folder (-o).")
