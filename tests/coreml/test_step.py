import inspect
import json
import shutil
import sys
import types

import mlx.core as mx
import numpy as np
import pytest
from safetensors.numpy import load_file

import mlx_speech
from mlx_speech import ModelError, OptionError
from mlx_speech.coreml import runtime
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.package import Package
from mlx_speech.coreml.step import export
from tests.coreml.compiler import compiled
from tests.support import (
    AUDIO8,
    COREML,
    PLAPRE,
    SMOLLM,
    VOICE_PARTS,
    assert_close,
    copy_of,
    edit_json,
)

ct = pytest.importorskip("coremltools", reason="coremltools has no wheel for this platform")
LLAMA, PACKAGE = COREML / "llama", COREML / "decoder.mlpackage"
GOLD = load_file(COREML / "expected.safetensors")
FEEDS = [{k: v[i] for k, v in GOLD.items() if k != "logits" and "." not in k} for i in range(8)]
on_mac = sys.platform == "darwin"


def compare(model, package, **options):
    return mlx_speech.compare(model, package, runtime="reference", **options)


def graph_of(path, **options):
    return Graph(Package(path).functions()[0], path.name, **options)


def exported(model, tmp_path, **options):
    return mlx_speech.export(model, tmp_path / "out" / "x.mlpackage", **{"context": 32} | options)


def altered(tmp_path, name, change):
    folder = copy_of(LLAMA, tmp_path)
    tensors = mx.load(str(LLAMA / "model.safetensors"))
    mx.save_safetensors(str(folder / "model.safetensors"), tensors | {name: change(tensors[name])})
    return folder


def logits_of(side):
    state = side.make_state()
    return np.stack([side.predict(inputs, state)["logits"] for inputs in FEEDS])


@pytest.mark.parametrize("form", [copy_of, compiled])
def test_a_package_traced_elsewhere_evaluates_lifts_and_compares_clean(tmp_path, form):
    package = form(PACKAGE, tmp_path)
    before = {path: path.stat().st_mtime_ns for path in package.rglob("*")}
    assert_close(logits_of(graph_of(package)), GOLD["logits"], 0.02)
    lifted = mlx_speech.load_decoder(package, dtype="float32", verify=True)
    assert_close(logits_of(lifted), GOLD["logits"], 0.02)
    assert lifted._decoder.config.norm_eps == pytest.approx(1e-5, rel=0.01)
    result = compare(LLAMA, package)
    assert (result.passed, result.runtime, result.notes) == (True, "MIL reference evaluation", ())
    assert max(step.max_logit_error for step in result.steps) < 0.02
    assert result.coreml_ms is None
    assert before == {path: path.stat().st_mtime_ns for path in package.rglob("*")}


@pytest.mark.parametrize(
    ("model", "weights"),
    [(PLAPRE / "lm", "float16"), (AUDIO8 / "checkpoint", "int8")],
    ids=["plapre", "audio8"],
)
def test_our_exports_compare_clean_and_lift(tmp_path, model, weights):
    package = exported(model, tmp_path, weights=weights)
    for result in (compare(model, package), compare(model, package, text="Hej med dig")):
        assert (result.findings, result.notes) == ((), ())
    assert mlx_speech.load_decoder(package, dtype="float32", verify=True).context == 32
    assert np.load(package.with_name("rope_cos.npy")).shape == (32, 64)


def test_our_export_meets_transformers_logits(tmp_path):
    assert_close(logits_of(graph_of(exported(LLAMA, tmp_path))), GOLD["logits"], 0.02)


def test_two_models_in_one_folder_keep_their_own_tables(tmp_path):
    models = {"a": PLAPRE / "lm", "b": AUDIO8 / "checkpoint"}
    packages = {
        m: mlx_speech.export(m, tmp_path / f"{n}.mlpackage", context=8) for n, m in models.items()
    }
    assert all(compare(model, package).passed for model, package in packages.items())


@pytest.mark.parametrize(
    ("neighbour", "options", "ours"),
    [
        (PLAPRE / "lm", {}, False),
        (LLAMA, {"rope_theta": 500}, True),
        (LLAMA, {"context": 8}, False),
    ],
    ids=["other size", "other base", "shorter"],
)
def test_another_models_tables_are_left_alone(tmp_path, neighbour, options, ours):
    folder = exported(neighbour, tmp_path, **options).parent
    package = exported(LLAMA, tmp_path / "apart") if ours else PACKAGE
    package = shutil.copytree(package, folder / "mine.mlpackage")
    result = compare(LLAMA, package)
    assert result.passed
    assert "rope_cos.npy beside the package was not used" in result.notes[0]
    assert_close(logits_of_own_inputs(package), logits_of_own_inputs(LLAMA), 0.02)


def logits_of_own_inputs(model):
    step = mlx_speech.load_decoder(model, dtype="float32")
    state = step.make_state()
    return [step.predict(step.make_inputs(i, 9 * i), state)["logits"] for i in range(8)]


def test_a_models_variants_share_its_tables(tmp_path):
    folder = exported(LLAMA, tmp_path, rope_theta=500).parent
    shutil.rmtree(folder / "x.mlpackage")
    for name in ("Pico", "Pico_int8"):
        package = shutil.copytree(PACKAGE, folder / f"{name}.mlpackage")
    assert "base of about 500;" in compare(LLAMA, package).findings[-1]


def test_the_report_spells_tokens(tmp_path):
    result = compare(PLAPRE / "lm", exported(PLAPRE / "lm", tmp_path), text="Hej på dig")
    assert "".join(step.text for step in result.steps[1:]) == "<text>Hej på dig<audio>"
    assert "'<text>'" in result.to_text()
    assert "&lt;text&gt;" in result.to_html()


def test_the_step_is_found_among_several_functions(tmp_path):
    networks = pytest.importorskip("tests.coreml.networks")
    mb = ct.converters.mil.Builder
    program = mb.program([mb.TensorSpec((1, 4))], opset_version=ct.target.iOS18)(
        lambda x: mb.relu(x=x)
    )
    other = ct.convert(program, minimum_deployment_target=ct.target.iOS18, skip_model_load=True)
    other.save(str(tmp_path / "other.mlpackage"))
    functions = {"other": tmp_path / "other.mlpackage", "step": copy_of(PACKAGE, tmp_path)}
    both = compiled(networks.with_functions(tmp_path / "both.mlpackage", **functions))
    assert compare(LLAMA, both).passed
    assert_close(logits_of(mlx_speech.load_decoder(both, dtype="float32")), GOLD["logits"], 0.02)
    with pytest.raises(OptionError, match=r"no function 'main'\. Choose from other, step"):
        compare(LLAMA, both, function="main")


@pytest.mark.parametrize("encoding", ["int8", "int4", "palette", "scaled palette"])
def test_compressed_weights_lift(tmp_path, encoding):
    tools = ct.optimize.coreml
    model = ct.models.MLModel(str(copy_of(PACKAGE, tmp_path)), skip_model_load=True)
    if "palette" in encoding:
        scaled = "scaled" in encoding
        config = tools.OpPalettizerConfig(mode="uniform", nbits=6, enable_per_channel_scale=scaled)
        model = tools.palettize_weights(model, tools.OptimizationConfig(config))
    else:
        config = tools.OpLinearQuantizerConfig(dtype=encoding, granularity="per_block")
        model = tools.linear_quantize_weights(model, tools.OptimizationConfig(config))
    model.save(str(path := tmp_path / "small.mlpackage"))
    expected = logits_of(graph_of(path, half=False))
    assert 0.01 < np.abs(expected - GOLD["logits"]).mean() < 0.6
    for form in (path, compiled(path)):
        assert_close(logits_of(mlx_speech.load_decoder(form, dtype="float32")), expected, 0.005)


def test_norms_that_the_converter_drops_still_lift(tmp_path):
    model = altered(tmp_path, "model.layers.1.input_layernorm.weight", mx.ones_like)
    lifted = mlx_speech.load_decoder(exported(model, tmp_path), dtype="float32")
    assert_close(
        logits_of(lifted), logits_of(mlx_speech.load_decoder(model, dtype="float32")), 0.005
    )


def test_what_cannot_be_lifted_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(export._Builder, "_rotated", lambda self, x, inputs: x)
    with pytest.raises(ModelError, match=r"layers\.0\.self_attn\.k_proj"):
        mlx_speech.load_decoder(exported(LLAMA, tmp_path))


@pytest.mark.parametrize(
    ("tensor", "layer"),
    [("1.self_attn.v_proj", 1), ("0.mlp.down_proj", 0), ("1.mlp.down_proj", 1)],
)
def test_a_damaged_layer_is_located(tmp_path, tensor, layer):
    damaged = altered(tmp_path, f"model.layers.{tensor}.weight", lambda weight: weight[::-1])
    result = compare(LLAMA, exported(damaged, tmp_path))
    assert (result.first_divergent_step, result.first_divergent_layer) == (0, layer)
    assert result.findings[-1].count("layers.") == 1
    assert f"layers.{tensor}.weight" in result.findings[-1]


def test_a_wrong_rope_base_is_named(tmp_path):
    result = compare(LLAMA, exported(LLAMA, tmp_path, rope_theta=10_000))
    assert result.first_divergent_step > 0
    assert result.first_divergent_layer == 0
    assert "base of about 10000;" in result.findings[-1]


def test_interleaved_tables_are_named(tmp_path):
    package = exported(LLAMA, tmp_path)
    for path in package.parent.glob("*.npy"):
        np.save(path, np.repeat(np.load(path)[:, :8], 2, axis=1))
    assert "tables are interleaved" in compare(LLAMA, package).findings[-1]


def test_an_interleaved_rotation_is_located(tmp_path, monkeypatch):
    def interleaved(self, x, inputs):
        pairs = np.kron(np.eye(8), [[0, 1], [-1, 0]])
        order, signs = np.abs(pairs).argmax(0).astype(np.int32), pairs.sum(0).astype(np.float16)
        turned = self.mb.mul(x=self.mb.gather(x=x, indices=order, axis=3), y=signs)
        kept = self.mb.mul(x=x, y=inputs["cos"])
        return self.mb.add(x=kept, y=self.mb.mul(x=turned, y=inputs["sin"]))

    monkeypatch.setattr(export._Builder, "_rotated", interleaved)
    result = compare(LLAMA, package := exported(LLAMA, tmp_path))
    assert (result.first_divergent_step, result.first_divergent_layer) == (1, 0)
    assert "interleaved" in result.findings[-1]
    with pytest.raises(ModelError, match="do not reproduce"):
        mlx_speech.load_decoder(package, verify=True)


def test_an_overflowing_norm_is_located_and_ours_does_not_overflow(tmp_path, monkeypatch):
    def plain_norm(self, x, name):
        mb = self.mb
        square = mb.mul(x=x, y=x, name=name.replace(".", "_"))
        gain = mb.rsqrt(
            x=mb.reduce_mean(x=square, axes=[-1], keep_dims=True), epsilon=np.float16(1e-5)
        )
        return mb.mul(x=mb.mul(x=x, y=gain), y=self.constant(f"{name}.weight"))

    loud = altered(tmp_path, "model.layers.0.mlp.down_proj.weight", lambda weight: weight * 512)
    assert compare(loud, exported(loud, tmp_path)).passed
    monkeypatch.setattr(export._Builder, "_norm", plain_norm)
    result = compare(loud, exported(loud, tmp_path))
    assert result.first_overflow == "layers_1_input_layernorm (mul)"
    assert "so rounding is the cause" in result.findings[2]


def test_other_sizes_and_signatures_are_listed(tmp_path):
    with pytest.raises(ModelError, match=r"returns logits \[1x1x256\], where .* 1266 logits"):
        compare(PLAPRE / "lm", PACKAGE)
    mb = ct.converters.mil.Builder
    program = mb.program([mb.TensorSpec((1, 4))])(lambda mel: mb.relu(x=mel))
    ct.convert(program, skip_model_load=True).save(str(tmp_path / "other.mlpackage"))
    with pytest.raises(ModelError, match=r"takes mel \[1x4\]"):
        compare(LLAMA, tmp_path / "other.mlpackage")
    with pytest.raises(ModelError, match=r"no input input_ids.*an extra input mel.*no state"):
        mlx_speech.load_decoder(tmp_path / "other.mlpackage")


@pytest.mark.parametrize("suffix", [".mlpackage", ".mlmodelc"])
def test_a_release_folder_speaks(tmp_path, suffix):
    package = mlx_speech.export(PLAPRE / "lm", tmp_path / "PlaprePico.mlpackage")
    if suffix != package.suffix:
        compiled(package)
        shutil.rmtree(package)
    (tmp_path / f"Vocoder{suffix}").mkdir()
    for name in ("tokenizer.json", "speakers.json", "rope_cos.npy", "rope_sin.npy"):
        shutil.copy(PLAPRE / "lm" / name, tmp_path)
    model = mlx_speech.load(tmp_path, dtype="float32", **VOICE_PARTS)
    speech = model.speak("Hej, Søren købte 21 æbler på torvet i går.", temperature=0)
    assert list(speech.tokens) == load_file(PLAPRE / "expected.safetensors")["e2e.indices"].tolist()


def test_a_checkpoint_with_a_compiled_model_beside_it_is_still_a_checkpoint(tmp_path):
    folder = copy_of(LLAMA, tmp_path)
    mx.savez(folder / "weights.npz", **mx.load(str(folder / "model.safetensors")))
    for path in folder.glob("*.safetensors"):
        path.unlink()
    (folder / "encoder.mlmodelc").mkdir()
    assert mlx_speech.load_decoder(folder)._decoder.config.layers == 2


def test_the_command_reports_and_exits_by_the_verdict(cli, tmp_path):
    model = shutil.copytree(LLAMA, tmp_path / "<b>")
    arguments = "compare", model, PACKAGE, "--runtime", "reference"
    status, output, _ = cli(*arguments, "--json", "--report", tmp_path / "report.html")
    assert (status, len(json.loads(output)["steps"])) == (0, 16)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<svg" in page
    assert not any(part in page for part in ("<b>", "<script", "http"))
    edit_json(model / "config.json", rms_norm_eps=0.1)
    status, output, _ = cli(*arguments)
    assert (status, "Diverged" in output) == (1, True)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_calls_to_apples_runtime_fit_coremltools(tmp_path, monkeypatch, is_compiled):
    """Each call is bound to the real signature, and answered by the reference evaluation."""
    name = "CompiledMLModel" if is_compiled else "MLModel"
    real, graph = getattr(ct.models, name), graph_of(PACKAGE)

    class StandIn:
        _framework_error = None
        make_state = staticmethod(graph.make_state)

        def __init__(self, *arguments, **options):
            path, units = inspect.signature(real).bind(*arguments, **options).arguments.values()
            assert (type(path), units) == (str, ct.ComputeUnit.CPU_AND_NE)
            assert path != str(PACKAGE)

        def predict(self, *arguments, **options):
            given = inspect.signature(real.predict).bind(self, *arguments, **options).arguments
            assert {value.dtype.name for value in given["data"].values()} == {"int32", "float32"}
            return graph.predict(given["data"], given["state"])

    folder = compiled(PACKAGE, tmp_path)
    monkeypatch.setattr(ct.models, name, StandIn)
    monkeypatch.setattr(runtime, "sys", types.SimpleNamespace(platform="darwin"))
    result = mlx_speech.compare(
        LLAMA, folder if is_compiled else PACKAGE, compute_units="cpu_and_ne"
    )
    assert (result.passed, len(result.layers)) == (True, 3)
    assert result.runtime == "Core ML runtime (cpu_and_ne)"
    assert result.coreml_ms > 0
    assert "_framework_error" in inspect.getsource(ct.models.model)


@pytest.mark.skipif(not on_mac, reason="Apple's Core ML runtime needs macOS 15")
def test_apples_runtime_agrees_with_mlx(tmp_path):
    assert mlx_speech.compare(LLAMA, PACKAGE, compute_units="cpu_only").passed
    assert mlx_speech.compare(PLAPRE / "lm", exported(PLAPRE / "lm", tmp_path)).passed


@pytest.mark.skipif(on_mac, reason="this Mac has the runtime")
def test_apples_runtime_is_refused_elsewhere():
    with pytest.raises(OptionError, match="macOS"):
        mlx_speech.compare(LLAMA, PACKAGE, runtime="coreml")


@pytest.mark.slow
def test_real_weights_keep_their_top_token(tmp_path):
    text = "The quick brown fox jumps over the lazy dog, and then it runs back into the forest."
    package = exported(SMOLLM, tmp_path, context=64)
    for result in (compare(SMOLLM, package, text=text, steps=16), compare(SMOLLM, package)):
        assert (result.passed, len(result.steps)) == (True, 16)
        assert all(step.top1_agrees for step in result.steps)
