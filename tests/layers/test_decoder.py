import mlx.core as mx
import numpy as np
import pytest
from safetensors.numpy import load_file

import mlx_speech
from mlx_speech import OptionError
from mlx_speech.decoding.loop import Stops, generate
from mlx_speech.decoding.rules import Rules
from mlx_speech.decoding.samplers import Sampling
from mlx_speech.decoding.stepper import Stepper
from tests.support import COREML, PLAPRE, SMOLLM, assert_close, reference

CORE = load_file(COREML / "expected.safetensors")
GOLD = load_file(PLAPRE / "expected.safetensors")
NAMES = [name for name in CORE if name != "logits" and not name.startswith("state.")]


def plapre_inputs(step, dtype):
    for position, token in enumerate(GOLD["lm.step_input_ids"]):
        speaker = None if position else GOLD["speaker_a"]
        yield step.make_inputs(position, token, speaker=speaker, dtype=dtype)


def logits_of(step, feeds, state=None):
    state = state or step.make_state()
    return np.stack([step.predict(inputs, state=state)["logits"][0, 0] for inputs in feeds])


def test_the_step_meets_the_core_ml_vectors(either_graph):
    step = mlx_speech.load_decoder(COREML / "llama", dtype="float32")
    state, feeds = step.make_state(), [{name: CORE[name][i] for name in NAMES} for i in range(8)]
    assert_close(logits_of(step, feeds, state), CORE["logits"][:, 0, 0], 0.02)
    for name in ("k_cache_0", "v_cache_1"):
        assert_close(state.read_state(name), CORE[f"state.{name}"], 0.02)
    built = step.make_inputs(3, CORE["input_ids"][3].item(), context=32)
    for name in NAMES:
        assert built[name].dtype == feeds[3][name].dtype
        assert_close(built[name], feeds[3][name], 1e-3)


def test_the_step_meets_the_plapre_vectors():
    step = mlx_speech.load_decoder(PLAPRE / "lm", dtype="float32")
    state, feeds = step.make_state(), list(plapre_inputs(step, np.float32))
    assert_close(logits_of(step, feeds, state), GOLD["lm.step_logits"], 5e-4)
    for kind, key in (("k", "lm.key_cache"), ("v", "lm.value_cache")):
        found = [state.read_state(f"{kind}_cache_{i}")[0, :, : len(feeds)] for i in range(2)]
        assert_close(found, GOLD[key], 1e-4)

    tables = {name: np.load(PLAPRE / f"lm/rope_{name}.npy") for name in ("cos", "sin")}
    rounded = [
        f | {n: t[i][None, None, None] for n, t in tables.items()} for i, f in enumerate(feeds)
    ]
    assert_close(logits_of(step, rounded), GOLD["lm.step_logits_f16_rope"], 5e-4)


def test_cache_slots_can_be_written_in_any_order():
    step = mlx_speech.load_decoder(PLAPRE / "lm", dtype="float32")
    order = np.random.default_rng(0).permutation(512)
    feeds = [
        f
        | {
            "causal_mask": f["causal_mask"][..., order],
            "update_mask": f["update_mask"][:, :, order],
        }
        for f in plapre_inputs(step, np.float32)
    ]
    assert_close(logits_of(step, feeds), GOLD["lm.step_logits"], 5e-4)


def test_both_doors_give_the_same_logits():
    step = mlx_speech.load_decoder(PLAPRE / "lm", dtype="float32")
    decoder = step._decoder
    speaker = decoder.speaker_proj(mx.array(GOLD["speaker_a"])[None])
    assert_close(speaker[0], GOLD["lm.speaker_hidden"], 1e-4)
    prompt = mx.concatenate([speaker, decoder.embed(mx.array(GOLD["lm.step_input_ids"][1:]))])
    hidden, _ = Stepper(decoder).prefill([prompt])
    assert_close(decoder.logits(hidden[0]), logits_of(step, plapre_inputs(step, np.float32)), 5e-4)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"position": np.zeros(1)}, "position is unknown"),
        ({"sin": None}, "sin is missing"),
        ({"cos": np.zeros((1, 1, 1, 8))}, "cos has shape"),
        ({"update_mask": np.zeros((1, 1, 31, 1))}, "update_mask has shape"),
        ({"input_ids": np.array([[256]])}, "input_ids is 256"),
        ({"input_ids": np.array([[-1]])}, "input_ids is -1"),
        ({"speaker_embedding": np.full((1, 128), np.nan)}, "speaker_embedding"),
    ],
)
def test_a_wrong_input_is_refused_by_name(change, named):
    step = mlx_speech.load_decoder(COREML / "llama")
    inputs = {k: v for k, v in (step.make_inputs(0, context=32) | change).items() if v is not None}
    with pytest.raises(OptionError, match=named):
        step.predict(inputs, state=step.make_state())


def test_a_state_can_be_read_at_once_and_handed_to_another():
    step = mlx_speech.load_decoder(COREML / "llama", dtype="float32")
    assert (step.vocab_size, step.hidden_size, step.layers, step.head_dim) == (256, 64, 2, 16)
    first, second = step.make_state(), step.make_state()
    assert_close(first.read_state("v_cache_1"), np.zeros(step.state_shape), 0)
    feeds = [step.make_inputs(i, 9 * i, context=8) for i in range(4)]
    logits_of(step, feeds[:3], first)
    for name in step.state_names:
        second.write_state(name, first.read_state(name))
    assert_close(logits_of(step, feeds[3:], second), logits_of(step, feeds)[3:], 1e-6)


@pytest.mark.parametrize(
    "mistake",
    [
        *(lambda step, x=x: step.make_inputs(x) for x in (None, "1", 1.5, -1, 512)),
        *(lambda step, x=x: step.make_inputs(0, x) for x in (None, "a", [], [1, 256], [[1]], 256)),
        *(lambda step, x=x: step.make_inputs(0, speaker=x) for x in ("a", [1], [[1], [1, 2]], {})),
        lambda step: step.make_inputs(0, embedding=np.zeros(64)),
        lambda step: step.make_inputs(0, context="8"),
        lambda step: step.make_inputs(0, dtype="half a"),
        lambda step: step.predict([1], step.make_state()),
        lambda step: step.predict({1: None}, step.make_state()),
        lambda step: step.make_state().read_state(0),
        lambda step: step.make_state().write_state("k_cache_2", np.zeros(step.state_shape)),
        lambda step: step.make_state().write_state("k_cache_0", np.zeros(3)),
    ],
)
def test_a_wrong_argument_is_an_option_error(mistake):
    with pytest.raises(OptionError):
        mistake(mlx_speech.load_decoder(COREML / "llama"))


LLAMA3 = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("Qwen2", {"tie_word_embeddings": False}),
        ("Llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 12}),
        ("Llama", {"rope_parameters": LLAMA3, "tie_word_embeddings": True}),
    ],
)
def test_other_shapes_match_transformers(tmp_path, family, settings):
    torch, transformers = reference("torch"), reference("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "num_attention_heads": 6, "num_key_value_heads": 2}
    sizes |= {"num_hidden_layers": 2, "intermediate_size": 40, "vocab_size": 50}
    config = getattr(transformers, f"{family}Config")(**sizes, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for parameter in model.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(tmp_path)
    tokens = list(range(3, 23))
    step = mlx_speech.load_decoder(tmp_path, dtype="float32")
    feeds = [step.make_inputs(i, t, context=24, dtype=np.float32) for i, t in enumerate(tokens)]
    assert_close(logits_of(step, feeds), model(torch.tensor([tokens])).logits[0].numpy(), 1e-4)


def test_real_weights_give_transformers_tokens_through_both_doors():
    torch, transformers = reference("torch"), reference("transformers")
    prompt = transformers.AutoTokenizer.from_pretrained(SMOLLM).encode("The capital of Denmark is")
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    whole = model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)[0].tolist()

    step = mlx_speech.load_decoder(SMOLLM, dtype="float32")
    feeds = [step.make_inputs(i, token, context=32) for i, token in enumerate(whole[:-1])]
    assert logits_of(step, feeds).argmax(1)[len(prompt) - 1 :].tolist() == whole[len(prompt) :]
    stepper = Stepper(step._decoder)
    hidden, state = stepper.prefill([step._decoder.embed(mx.array(prompt))])
    stops = Stops((), [len(whole) - len(prompt)])
    (fast,) = generate(
        stepper, state, stepper.logits(hidden[:, -1]), Rules(), stops, Sampling(), [0]
    )
    assert list(fast.tokens) == whole[len(prompt) :]

    half = logits_of(mlx_speech.load_decoder(SMOLLM, dtype="float16"), feeds[: len(prompt)])
    assert np.isfinite(half).all()
    assert half[-1].argmax() == whole[len(prompt)]
