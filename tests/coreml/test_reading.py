"""Both forms of a model: compressed weights, flexible shapes, and damage."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import ModelError
from mlx_speech.coreml.mil.compression import bounds_of, value_of
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.mil.program import from_bytes
from mlx_speech.coreml.package import Package
from tests.coreml import networks
from tests.coreml.compiler import compiled
from tests.support import COREML, HELLO, ROOT, assert_close, copy_of
from tools import campplus

ct = networks.ct
mb, tools = ct.converters.mil.Builder, ct.optimize.coreml
WEIGHT = np.random.default_rng(0).standard_normal((64, 96)).astype(np.float16)
PRUNE = tools.OpMagnitudePrunerConfig(target_sparsity=0.6)


def palette(bits, mode="uniform", **options):
    return tools.OpPalettizerConfig(mode=mode, nbits=bits, **options)


def affine(dtype, **options):
    return tools.OpLinearQuantizerConfig(dtype=dtype, **options)


ENCODINGS = {
    **{f"iOS16 {bits}-bit palette": [palette(bits)] for bits in (1, 2, 4, 6, 8)},
    "iOS16 uint8": [affine("uint8", mode="linear")],
    "iOS16 pruned": [PRUNE],
    **{f"iOS18 {bits}-bit palette": [palette(bits)] for bits in (1, 2, 3, 4, 6, 8)},
    "iOS18 grouped palette": [palette(4, granularity="per_grouped_channel", group_size=16)],
    "iOS18 scaled palette": [palette(4, enable_per_channel_scale=True)],
    "iOS18 palette of int8": [palette(4), affine("int8", granularity="per_tensor")],
    "iOS18 int4 blocks": [affine("int4", granularity="per_block")],
    "iOS18 uint4 blocks": [affine("uint4", granularity="per_block", mode="linear")],
    "iOS18 pruned": [PRUNE],
    "iOS18 pruned int8": [PRUNE, affine("int8")],
    "iOS18 pruned palette": [PRUNE, palette(4)],
}


def saved(path, body, shape=(1, 96), target="iOS18", **options):
    target = getattr(ct.target, target)
    spec = mb.TensorSpec(shape, ct.converters.mil.mil.types.fp16)
    with networks.quietly():
        program = mb.program([spec], opset_version=target)(body)
        model = ct.convert(
            program, minimum_deployment_target=target, skip_model_load=True, **options
        )
    model.save(str(path))
    return path


def coremltools_weight(path):
    with networks.quietly():
        dense = tools.decompress_weights(ct.models.MLModel(str(path), skip_model_load=True))
        (weight,) = tools.get_weights_metadata(dense).values()
    return weight.val


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_compressed_weights_unpack_as_in_coremltools_and_bound_the_originals(tmp_path, encoding):
    target = encoding.split()[0]
    plain = saved(tmp_path / "a.mlpackage", lambda x: mb.linear(x=x, weight=WEIGHT), target=target)
    package = networks.compressed(plain, tmp_path / "b.mlpackage", *ENCODINGS[encoding])
    for form in (package, compiled(package)):
        weight = Package(form).functions()[0].operations[0]["weight"]
        assert weight.compressed
        assert_close(value_of(weight), coremltools_weight(package), 4e-3)
        low, high = bounds_of(weight)
        assert np.mean((low <= WEIGHT) & (high >= WEIGHT)) > 0.99
        assert np.mean((low <= -WEIGHT) & (high >= -WEIGHT)) < 0.7


def test_a_palette_of_vectors_unpacks(tmp_path):
    types = ct.converters.mil.mil.types
    indices = (np.arange(32 * 96) % 7 % 4).reshape(32, 96).astype(types.np_uint2_dtype)
    lut = WEIGHT[:4, :2].reshape(1, 1, 4, 2)

    def body(x):
        weight = mb.constexpr_lut_to_dense(indices=indices, lut=lut, vector_axis=0)
        return mb.linear(x=x, weight=weight)

    package = saved(tmp_path / "a.mlpackage", body)
    weight = Package(compiled(package)).functions()[0].operations[0]["weight"]
    assert_close(value_of(weight), coremltools_weight(package), 0)


@given(
    st.sampled_from(["uint1", "uint2", "uint3", "uint4", "uint6", "int4"]), st.binary(min_size=1)
)
def test_narrow_integers_unpack_bit_by_bit(dtype, data):
    bits, whole = int(dtype[-1]), int.from_bytes(data, "little")
    expected = [whole >> at & (2**bits - 1) for at in range(0, 8 * len(data) - bits + 1, bits)]
    expected = [n - 16 * (dtype == "int4" and n > 7) for n in expected]
    assert from_bytes(np.frombuffer(data, np.uint8), dtype, len(expected)).tolist() == expected


@pytest.mark.parametrize(
    ("shape", "allowed"),
    [
        (ct.Shape((ct.RangeDim(2, 9), 96)), [((2, 9), (96, 96))]),
        (ct.EnumeratedShapes([(3, 96), (5, 96)]), [((3, 3), (96, 96)), ((5, 5), (96, 96))]),
    ],
)
def test_flexible_shapes_are_read_and_run(tmp_path, shape, allowed):
    def body(x):
        return mb.reshape(x=x, shape=mb.reverse(x=mb.shape(x=x)), name="y")

    symbolic = (ct.converters.mil.mil.get_new_symbol(), 96)
    package = saved(tmp_path / "a.mlpackage", body, symbolic, inputs=[ct.TensorType("x", shape)])
    for form in (package, compiled(package)):
        (function,) = Package(form).functions()
        assert function.shapes("x") == allowed
        for rows in (3, 5):
            found = Graph(function, "a").predict({"x": WEIGHT[:rows]})["y"]
            assert_close(found, WEIGHT[:rows].reshape(96, rows), 0)


def test_lacking_operations_are_all_named_before_anything_runs(tmp_path):
    def body(x):
        grown = mb.upsample_bilinear(x=x, scale_factor_height=2)
        more = mb.greater(x=mb.reduce_sum(x=grown), y=np.float16(0))
        return mb.cond(pred=more, _true_fn=lambda: mb.abs(x=x), _false_fn=lambda: mb.exp(x=x))

    package = saved(tmp_path / "a.mlpackage", body, (1, 2, 4))
    for form in (package, compiled(package)):
        with pytest.raises(ModelError, match="a needs upsample_bilinear, cond, which MIL"):
            Graph(Package(form).functions()[0], "a")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (lambda x: mb.exp(x=mb.square(x=x, name="big")), "big (square)"),
        (lambda x: mb.softmax(x=mb.mul(x=x, y=np.float16(300), name="big")), "big (mul)"),
        (lambda x: mb.softmax(x=mb.add(x=x, y=np.float16([0, -65504, 0]))), None),
        (lambda x: mb.identity(x=mb.log(x=mb.softmax(x=x), epsilon=np.float16(0))), None),
    ],
    ids=["square", "scores", "mask", "log of nothing"],
)
def test_overflow_is_told_from_intended_infinities(tmp_path, body, named):
    graph = Graph(Package(saved(tmp_path / "a.mlpackage", body, (3,))).functions()[0], "a")
    graph.predict({"x": np.array([300, -300, 0])})
    assert graph.first_overflow == named


def cut(name, share):
    def damage(folder):
        data = (folder / name).read_bytes()
        (folder / name).write_bytes(data[: int(share * len(data))])

    return damage


def edit(old, new):
    def damage(folder):
        text = (folder / "model.mil").read_text()
        assert old in text
        (folder / "model.mil").write_text(text.replace(old, new, 1))

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (cut("weights/weight.bin", 0.5), "weight.bin is truncated"),
        (cut("weights/weight.bin", 0.99999), "weight.bin is truncated"),
        (cut("weights/weight.bin", 0), "weight.bin is missing or empty"),
        (lambda folder: shutil.rmtree(folder / "weights"), "weight.bin is missing"),
        (lambda folder: (folder / "model.mil").unlink(), "has no model.mil"),
        (
            lambda f: (f / "weights/weight.bin").write_text("version https://git-lfs.github.com/"),
            "Git LFS pointer",
        ),
        (lambda f: (f / "model.mil").rename(f / "model.espresso.net"), "older neural network"),
        (cut("model.mil", 0.5), "model.mil is malformed at line"),
        (cut("model.mil", 0), "model.mil is malformed at line 1"),
        (edit("x = audio)", "x = nothing)"), "line 9 (nothing is used and never defined)"),
        (edit("[0x1.44p-7]", "[0x1.44p-7, 0x1p+0]"), "line 6 (2 values where the type has 1)"),
        (edit("[]>(64)", "[]>(65)"), "has no tensor of the program's size at byte 65"),
        (edit("@model_path/", "@model_path/../"), "no weight file inside the model"),
        (edit("[1]>([10])", "[1]>([9])"), "fails at outputs_cast_fp16 (conv)"),
        (edit("= abs(", "= custom_layer("), "needs custom_layer"),
        (edit("abs(x =", "abs(z ="), "needs abs with z"),
    ],
)
def test_a_damaged_compiled_model_gets_one_line(cli, tmp_path, damage, cause):
    damage(folder := copy_of(campplus.extracted("pyannote_segmentation.mlmodelc"), tmp_path))
    status, output, message = cli(
        "compare", "pyannote", folder, "--audio", HELLO, "--runtime", "reference"
    )
    assert (status, output, message.count("\n")) == (1, "", 1)
    assert cause in message


@pytest.mark.parametrize("name", ["weights/weight.bin", "model.mlmodel"])
def test_a_truncated_package_gets_one_line(tmp_path, name):
    cut(f"Data/com.apple.CoreML/{name}", 0.5)(
        folder := copy_of(COREML / "decoder.mlpackage", tmp_path)
    )
    with pytest.raises(ModelError, match=r"^.*(truncated|incomplete).*$"):
        Package(folder)


def test_a_compiled_model_needs_no_coremltools(tmp_path):
    program = "import sys, mlx_speech; sys.modules['coremltools'] = None; "
    program += "mlx_speech.load_decoder(sys.argv[1], verify=True)"
    folder = compiled(COREML / "decoder.mlpackage", tmp_path)
    subprocess.run([sys.executable, "-c", program, folder], check=True)


def test_no_family_is_named_in_the_core_ml_code():
    families = [path.name for path in (ROOT / "mlx_speech/models").glob("[a-z]*/")]
    text = "".join(path.read_text() for path in (ROOT / "mlx_speech/coreml").rglob("*.py")).lower()
    assert "whisper" in families
    assert [name for name in (*families, "cam++", "kanade", "llama") if name in text] == []
