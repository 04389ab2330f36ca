"""Every family, and which of them a model's files belong to. A new one is one line here."""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mlx_speech.assets.checkpoint import Checkpoint, with_adapter
from mlx_speech.backend import device
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.models.family import BundleFormat, CoreMLRelease, Family
from mlx_speech.models.parts import Part
from mlx_speech.models.protocols import (
    Model,
    Recognizer,
    SpeakerEmbedder,
    Synthesizer,
    Traits,
    VoiceDetector,
)
from mlx_speech.models.source import Overrides, Source
from mlx_speech.models.spectral.detector import SpectralDetector

FAMILIES = [
    "mlx_speech.models.pyannote.family:FAMILY",
    "mlx_speech.models.whisper.family:FAMILY",
    "mlx_speech.models.parakeet.family:FAMILY",
    "mlx_speech.models.qwen3_asr.family:FAMILY",
    "mlx_speech.models.voxtral.family:FAMILY",
    "mlx_speech.models.audio8.family:FAMILY",
    "mlx_speech.models.kokoro.family:FAMILY",
    "mlx_speech.models.plapre.family:FAMILY",
    "mlx_speech.models.plapre.family:BARE_DECODER",
    "mlx_speech.models.campplus.family:FAMILY",
    "mlx_speech.models.rotary:FAMILY",
]
"""The first that claims a model has it. Each is imported only when its turn comes."""
BUILT_IN_DETECTORS: dict[str, Callable[[], VoiceDetector]] = {"spectral": SpectralDetector}
"""By name. These have no files."""
_BARE_TYPE = "campplus"  # Published with no configuration. Its names contain this.


def families() -> Iterator[Family]:
    return map(pkgutil.resolve_name, FAMILIES)


def fast_recognizer() -> Traits:
    """What `auto` must know of its first choice before it loads it."""
    from mlx_speech.models.parakeet.recognizer import V3

    return V3


def open_model(
    model: StrPath,
    checkpoint: StrPath | None = None,
    overrides: Overrides | None = None,
    adapter_path: StrPath | None = None,
) -> Source:
    """`checkpoint` has the networks that go with an asset bundle's tables."""
    bare = _BARE_TYPE if _BARE_TYPE in Path(model).name else None
    files, overrides = Checkpoint(model, bare), overrides or Overrides()
    if not (found := files.folder and find_bundle(files.folder)):
        if checkpoint is not None:
            raise OptionError(f"checkpoint goes with an asset bundle, and {model} is not one.")
        return Source(files if bare else with_adapter(files, adapter_path), overrides)
    if adapter_path is not None:
        raise OptionError(
            "An asset bundle's tables cannot be adapted. Give the checkpoint instead."
        )
    folder, layout = found
    tables, has_networks = layout.read(folder), (folder / "model.safetensors").exists()
    files = Checkpoint(checkpoint or (folder if has_networks else layout.checkpoint))
    source = Source(files, overrides, tables)
    if not any(family.bundle is layout and family.claims(source) for family in families()):
        raise ModelError(f"{files.name} does not go with this bundle. Use {layout.checkpoint}.")
    return source


def open_embedder(model: StrPath) -> Source:
    return Source(Checkpoint(model, _BARE_TYPE))


def find_bundle(folder: Path) -> tuple[Path, BundleFormat] | None:
    layouts = (family.bundle for family in families() if family.bundle) if folder.is_dir() else ()
    return next(((found, each) for each in layouts if (found := each.find(folder))), None)


def core_ml_release() -> CoreMLRelease:
    return next(family.release for family in families() if family.release)


def family_of(source: Source) -> Family:
    for family in families():
        if family.claims(source):
            return family
    raise ModelError(
        f"{source.checkpoint.name} is a model of type {source.model_type!r}, which is not "
        f"supported. Use {_titles('recognizer', 'synthesizer')}."
    )


def recognizer(source: Source, precision: Precision) -> Recognizer[Any]:
    return _load(source, precision, "is no recogniser", "recognizer")


def synthesizer(source: Source, precision: Precision) -> Synthesizer[Any, Any]:
    return _load(source, precision, "cannot speak", "synthesizer")


def detector(source: Source, precision: Precision) -> VoiceDetector:
    return _load(source, precision, "is no voice detector", "detector")


def embedder(source: Source, precision: Precision) -> SpeakerEmbedder:
    return _load(source, precision, "is no speaker model", "embedder")


def decoder(source: Source, precision: Precision) -> RotaryDecoder:
    return _load(source, precision, "has no rotary decoder", "decoder")


def twins(source: Source, precision: Precision) -> Sequence[Part]:
    return _load(source, precision, "hears no audio", "twins")


def any_model(source: Source, precision: Precision) -> Model:
    kinds = ("recognizer", "synthesizer", "detector", "embedder", "text_model")
    return _load(source, precision, "cannot be converted", *kinds)


def _load(source: Source, precision: Precision, refusal: str, *kinds: str) -> Any:
    """As the first of these kinds that its family has a loader for."""
    name, family = source.checkpoint.name, family_of(source)
    if not (load := next(filter(None, (getattr(family, kind) for kind in kinds)), None)):
        raise ModelError(f"{name} {family.advice or f'{refusal}. Use {_titles(*kinds)}'}.")
    honoured = (*family.overrides, *["rope_theta"] * (kinds == ("decoder",)))
    if refused := [each for each in source.overrides.given() if each not in honoured]:
        owner = next(each.title for each in families() if refused[0] in each.overrides)
        raise OptionError(f"{name} takes no {refused[0]}: that is for {owner}. Leave it out.")
    device.prepare()
    model = load(source, precision)
    if source.checkpoint.adapter and not source.checkpoint.adapted:
        raise OptionError(f"{family.title} takes no adapter. Leave out {name}.")
    return model


def _titles(*kinds: str) -> str:
    *others, last = dict.fromkeys(f.title for f in families() if any(getattr(f, k) for k in kinds))
    return f"{', '.join(others)} or {last}" if others else last
