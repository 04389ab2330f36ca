import copy
import json

import mlx.core as mx
import pytest
import yaml

import mlx_speech
from mlx_speech import MlxSpeechError, ModelError
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.backend.device import Precision
from mlx_speech.models.plapre.kanade import load_kanade
from tests.support import AUDIO8, DATA, HELLO, copy_of, edit_json

FORMAT_1 = DATA / "format-1"
CLIP = mlx_speech.load_audio(HELLO)[:8000]
FOLDERS = {name: FORMAT_1 / name for name in ("whisper", "parakeet", "plapre", "llama")}
FOLDERS |= {"audio8": AUDIO8 / "checkpoint", "kanade": FORMAT_1 / "plapre/codec"}


def use(family, folder):
    if family == "llama":
        step = mlx_speech.load_decoder(folder)
        step.predict(step.make_inputs(0), step.make_state())
    elif family == "plapre":
        mlx_speech.load(folder).speak("Hej.", temperature=0, max_tokens=2)
    elif family == "kanade":
        mx.eval(load_kanade(Checkpoint(folder), Precision(mx.float32))(mx.arange(2), mx.ones(128)))
    else:
        limit = None if family == "parakeet" else 2
        mlx_speech.load(folder).transcribe(CLIP, single_pass=True, max_tokens=limit)


def add_tensor(file, name):
    tensors = mx.load(str(file))
    mx.eval(tensors)
    mx.save_safetensors(str(file), tensors | {name: mx.zeros(2)})


@pytest.mark.parametrize("family", FOLDERS)
def test_a_tensor_that_nothing_uses_is_named(family, tmp_path):
    folder = copy_of(FOLDERS[family], tmp_path)
    add_tensor(folder / "model.safetensors", "adapter.lora_a")
    with pytest.raises(ModelError, match=r"adapter\.lora_a"):
        use(family, folder)


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("whisper", "proj_out.weight"),
        ("parakeet", "preprocessor.featurizer.fb"),
        ("llama", "layers.0.self_attn.rotary_emb.inv_freq"),
    ],
)
def test_a_tensor_that_its_family_lists_is_passed_over(family, name, tmp_path):
    add_tensor((folder := copy_of(FOLDERS[family], tmp_path)) / "model.safetensors", name)
    outputs = [
        mlx_speech.convert(f, tmp_path / str(i)) for i, f in enumerate([folder, FOLDERS[family]])
    ]
    assert len({(each / "model.safetensors").read_bytes() for each in outputs}) == 1


def test_too_few_layers_in_the_configuration_is_not_a_shorter_model(tmp_path):
    edit_json((folder := copy_of(FOLDERS["whisper"], tmp_path)) / "config.json", decoder_layers=1)
    with pytest.raises(ModelError, match=r"decoder\.layers\.1"):
        mlx_speech.load(folder)


def damaged(value, wrong):
    """Copies of a configuration, each with one number replaced."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for path, changed in damaged(value[key], wrong):
                whole = copy.copy(value)
                whole[key] = changed
                yield (key, *path), whole
    elif type(value) in (int, float):
        yield (), wrong


@pytest.mark.parametrize(
    "wrong", [0, *(pytest.param(each, marks=pytest.mark.full) for each in (7, 10**6, "x"))]
)
@pytest.mark.parametrize(
    ("family", "name"),
    [
        *((family, "config.json") for family in ("whisper", "parakeet", "audio8", "llama")),
        ("audio8", "preprocessor_config.json"),
        ("kanade", "config.yaml"),
    ],
)
def test_any_damaged_number_is_harmless_or_gets_one_line(family, name, wrong, tmp_path):
    file = (folder := copy_of(FOLDERS[family], tmp_path)) / name
    config = (yaml.safe_load if family == "kanade" else json.loads)(file.read_text())
    refused = []
    for path, changed in damaged(config, wrong):
        file.write_text((yaml.safe_dump if family == "kanade" else json.dumps)(changed))
        try:
            use(family, folder)
        except MlxSpeechError as error:
            refused.append(str(error))
        except Exception as error:
            pytest.fail(f"{path}: {error!r}")
    assert refused
    assert not any("\n" in message for message in refused)
