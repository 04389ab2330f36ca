"""Plapre's decoder: a Llama, and in a file beside it the projection of a voice."""

from mlx_speech.assets.checkpoint import read_tensors
from mlx_speech.backend.device import Precision
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.models import rotary
from mlx_speech.models.source import Source

SPEAKER_FILES = ("speaker_proj.safetensors", "speaker_proj.pt")


def load_decoder(source: Source, precision: Precision) -> RotaryDecoder:
    files = source.checkpoint
    tensors = {} if files.converted else read_tensors(files.require(*SPEAKER_FILES))
    projection = {f"speaker_proj.{name.split('.')[-1]}": each for name, each in tensors.items()}
    return rotary.load(source, precision, projection)
