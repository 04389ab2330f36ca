"""`compare` on other people's decoders: every form, every kind of damage, every compression."""

import functools
import json

import numpy as np
import pytest

import mlx_speech
from mlx_speech import ModelError, OptionError
from tests.coreml import networks, ports
from tests.coreml.compiler import compiled
from tests.coreml.ports import FORMS, LLAMA, Llama, llama_tensors
from tests.support import COREML

pytestmark = pytest.mark.full
COMPRESSIONS = {None: None} | ports.compressed_forms()
PACKAGE = COREML / "decoder.mlpackage"
MATRICES = [name for name in llama_tensors() if name.endswith("proj.weight")]


def compare(model, package, **options):
    return mlx_speech.compare(model, package, runtime="reference", **options)


def scaled(name):
    tensors = llama_tensors()
    return Llama(tensors | {name: 1.1 * tensors[name]}), f"{name} (scaled by 1.1"


def swapped(first, second):
    tensors = llama_tensors()
    exchanged = tensors | {first: tensors[second], second: tensors[first]}
    return Llama(exchanged), f"{first} and {second} are swapped"


def drawn(kind):
    """A seeded damage of this kind, and the words that name it."""
    random, tensors = np.random.default_rng(0), llama_tensors()
    name = str(random.choice(MATRICES))
    alike = [n for n in MATRICES if n != name and tensors[n].shape == tensors[name].shape]
    return {
        "none": (Llama(tensors), None),
        "scaled": scaled(name),
        "swapped": swapped(*sorted([name, str(random.choice(alike))])),
        "base": (Llama(tensors, base=10_000), "rope base is about 10000,"),
        "interleaved": (Llama(tensors, interleaved=True), "rope is interleaved"),
        "mask": (Llama(tensors, mask=lambda mask: mask.flip(-1)), "The mask is wrong"),
        "epsilon": (Llama(tensors, epsilon=0.01), "epsilon of its norms is about 0.01;"),
    }[kind]


@pytest.fixture(scope="module")
def ported(tmp_path_factory):
    @functools.cache
    def port(kind, form):
        return form(drawn(kind)[0], tmp_path_factory.mktemp(kind) / "port.mlpackage")

    return port


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
def test_each_form_is_compared_with_no_option(ported, form):
    package = ported("none", form)
    for result in (compare(LLAMA, package), compare(LLAMA, compiled(package))):
        assert (result.findings, result.notes, len(result.steps)) == ((), (), 16)
        assert result.unrounded_error < 0.002
        assert all(layer.tensor and layer.error < 0.002 for layer in result.layers)


DAMAGED_FORMS = {
    "scaled": ports.with_tables,
    "swapped": ports.for_the_neural_engine,
    "base": ports.as_apple_does,
    "interleaved": ports.in_blocks,
    "mask": ports.as_apple_does,
    "epsilon": ports.with_no_cache,
}


@pytest.mark.parametrize(
    ("kind", "compression"),
    [
        # Each kind and each compression comes up in a quick case.
        pytest.param(kind, name, marks=[pytest.mark.slow] * (kind != "none" and i % 4 != j))
        for i, kind in enumerate([*DAMAGED_FORMS, "none"], 2)
        for j, name in enumerate(COMPRESSIONS)
    ],
)
def test_damage_is_named_through_any_compression(ported, tmp_path, kind, compression):
    form = DAMAGED_FORMS.get(kind, ports.for_the_neural_engine)
    package = ported(kind, form)
    if compression:
        package = networks.compressed(package, tmp_path / "a.mlpackage", COMPRESSIONS[compression])
    result, cause = compare(LLAMA, package), drawn(kind)[1]
    assert result.compression == compression
    assert cause in result.findings[-1] if cause else result.findings == ()
    if compression and not cause:
        assert result.unrounded_error < 0.002 < result.error
        assert f"{compression}. The conversion is right, and rounding costs" in result.to_text()
        assert "lost in that rounding cannot be seen" in result.to_text()


@pytest.mark.parametrize(
    ("damage", "layer"),
    [
        (scaled("norm.weight"), None),
        (scaled("embed_tokens.weight"), 0),
        (scaled("layers.1.post_attention_layernorm.weight"), 1),
        (swapped("layers.1.mlp.gate_proj.weight", "layers.1.mlp.up_proj.weight"), 1),
        (swapped("layers.0.input_layernorm.weight", "layers.1.input_layernorm.weight"), 0),
        ((Llama(llama_tensors(), mask=lambda mask: 0 * mask), "attends to 24 slots, and"), 0),
        ((Llama(llama_tensors(), base=70_000), "rope base is about 70000,"), 0),
    ],
    ids=["last norm", "embedding", "norm", "gate and up", "norms", "no mask", "near base"],
)
def test_other_damage_is_named_through_int8(tmp_path, damage, layer):
    package = ports.in_blocks if "slots" not in damage[1] else ports.with_tables
    package = package(damage[0], tmp_path / "a.mlpackage")
    result = compare(
        LLAMA, networks.compressed(package, tmp_path / "b.mlpackage", COMPRESSIONS["int8"])
    )
    assert damage[1] in result.findings[-1]
    assert result.first_divergent_layer == layer or result.unrounded_error < 0.01


@pytest.mark.parametrize(
    ("damage", "form"),
    [
        (
            (scaled("embed_tokens.weight")[0], "lm_head.0.weight (scaled"),
            ports.for_the_neural_engine,
        ),
        ((Llama(llama_tensors(), mask=lambda x: -x), "mask is wrong"), ports.with_a_growing_cache),
    ],
    ids=["every slice of the head", "a mask that only the first call needs"],
)
def test_damage_that_the_layers_do_not_show_is_named(tmp_path, damage, form):
    assert damage[1] in compare(LLAMA, form(damage[0], tmp_path / "a.mlpackage")).findings[-1]


def test_roles_are_reported_and_can_be_given(ported, cli):
    package = ported("none", ports.with_tables)
    roles = {"first": "sin", "slot": "update", "word": "tokens", "second": "cos", "hidden": "mask"}
    assert compare(LLAMA, package).inputs == roles
    arguments = "compare", LLAMA, package, "--runtime", "reference", "--json"
    status, output, _ = cli(*arguments, "--input", "cos=first", "--tokens", "5,6,7,8")
    result = json.loads(output)
    assert (status, [step["token"] for step in result["steps"]]) == (1, [5, 6, 7, 8])
    assert "cos and sin swapped" in result["findings"][-1]
    for wrong, remedy in (("cos=third", "It has first"), ("tan=first", "Choose"), ("x", "ROLE=")):
        status, _, message = cli(*arguments, "--input", wrong)
        assert (status, remedy in message) == (2, True)


def test_an_input_that_cannot_be_told_asks_for_its_role(tmp_path):
    model, torch = Llama(llama_tensors()), networks.torch

    def forward(_, ids, bias):
        x = model.embed(ids) + bias.sum()
        return model.logits(model.hidden(x, *model.rope(torch.arange(4)), causal, lambda *a: a[2]))

    causal = torch.full((1, 1, 4, 4), -1e4).triu(1)
    inputs = {"ids": torch.zeros(1, 4).int(), "bias": torch.zeros(5)}
    package = networks.converted(torch.nn.Module(), forward, tmp_path / "a.mlpackage", **inputs)
    with pytest.raises(ModelError, match=r"takes as bias \[5\]. Say it with --input ROLE=NAME"):
        compare(LLAMA, package)
    assert compare(LLAMA, package, inputs={"unused": "bias"}).passed


def test_a_tolerance_is_a_relative_error(cli):
    error = compare(LLAMA, PACKAGE).error
    for share, status in ((1.1, 0), (0.9, 1)):
        for written in (share * error, f"{100 * share * error}%"):
            arguments = LLAMA, PACKAGE, "--runtime", "reference", "--tolerance", written
            assert cli("compare", *arguments)[0] == status


def test_a_loaded_step_is_compared_on_given_tokens():
    step = mlx_speech.load_decoder(LLAMA, dtype="float32")
    result = compare(step, PACKAGE, tokens=np.array([1, 7, 42]))
    assert (result.passed, [each.token for each in result.steps]) == (True, [None, 1, 7, 42])


@pytest.mark.parametrize(
    "options",
    [
        *({name: 3.5} for name in ("model", "package", "text", "tokens", "steps", "function")),
        *({name: [3.5]} for name in ("seed", "dtype", "checkpoint", "rope_theta", "runtime")),
        *({"tokens": each} for each in ("1 2", [], [256], [None], [[1]], range(40))),
        *({"tolerance": each} for each in ("high", "3%%", -1, "nan", [1])),
        {"inputs": "cos=x"},
        {"model": None},
        {"text": "Hi", "tokens": [1]},
    ],
    ids=str,
)
def test_a_wrong_argument_is_an_option_error(options):
    with pytest.raises(OptionError):
        mlx_speech.compare(**{"model": LLAMA, "package": PACKAGE, "runtime": "reference"} | options)
