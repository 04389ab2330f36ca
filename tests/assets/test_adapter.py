"""LoRAs, against PEFT's own merge."""

import shutil

import pytest

import mlx_speech
from mlx_speech import ModelError
from tests.models.test_digits import CLIPS, MODEL
from tests.support import assert_close, edit_json, reference

PATTERNS = {"rank_pattern": {"v_proj": 2}, "alpha_pattern": {"layers.0.self_attn.q_proj": 3}}


def adapted(folder, kind, base, **settings):
    """Writes `lora`, and PEFT's merge of it as `merged`."""
    torch, peft = reference("torch"), reference("peft")
    torch.manual_seed(0)
    theirs = getattr(reference("transformers"), kind).from_pretrained(base, dtype="float32")
    theirs = peft.get_peft_model(theirs, peft.LoraConfig(r=4, lora_alpha=8, **settings))
    for tensor in (each for each in theirs.parameters() if each.requires_grad):
        tensor.data += 0.03 * torch.randn_like(tensor)
    theirs.save_pretrained(folder / "lora")
    theirs.merge_and_unload().save_pretrained(folder / "merged")
    return folder / "lora"


def outputs(model, **options):
    loaded = mlx_speech.load(model, dtype="float32", **options)
    return loaded.encode(CLIPS[0]).logits(loaded.tokenizer.start("en"))


@pytest.fixture(scope="module")
def lora(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    shutil.copytree(MODEL, folder / "merged", ignore=shutil.ignore_patterns("*.safetensors"))
    targets = {"target_modules": ["q_proj", "v_proj", "down_proj"], "use_rslora": True}
    return adapted(folder, "Qwen3ASRForConditionalGeneration", MODEL, **targets, **PATTERNS)


def test_whisper(tmp_path):
    targets = {
        "target_modules": ["q_proj", "v_proj", "conv1"],
        "modules_to_save": ["decoder.layer_norm"],
    }
    lora = adapted(
        tmp_path, "WhisperForConditionalGeneration", "openai/whisper-tiny", **targets, **PATTERNS
    )
    expected = outputs(tmp_path / "merged")
    assert abs(outputs("tiny") - expected).max() > 0.5
    assert_close(outputs("tiny", adapter_path=lora), expected, 2e-3)


def test_a_speech_llm_by_each_way_of_naming_it(lora, tmp_path):
    expected = outputs(lora.with_name("merged"))
    assert abs(outputs(MODEL) - expected).max() > 0.1
    beside = shutil.copytree(lora, shutil.copytree(MODEL, tmp_path / "both"), dirs_exist_ok=True)
    converted = mlx_speech.convert(
        MODEL, tmp_path / "converted", adapter_path=lora, dtype="float32"
    )
    for found in (outputs(MODEL, adapter_path=lora), *map(outputs, (lora, beside, converted))):
        assert_close(found, expected, 2e-3)


def test_what_cannot_be_merged_is_refused(lora, cli, tmp_path):
    status, _, messages = cli("transcribe", "-", "-m", "tiny", "--adapter-path", lora, stdin=b"")
    assert status == 1 and "own base" in messages
    edit_json(shutil.copytree(lora, tmp_path / "dora") / "adapter_config.json", use_dora=True)
    with pytest.raises(ModelError, match="use_dora"):
        mlx_speech.load(tmp_path / "dora")
