"""Each operation against coremltools' own definition or, where it has none, against PyTorch."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech.coreml.mil.graph import OPERATIONS, rounded_to_half
from tests.support import optional, reference

ct = optional("coremltools")
mb = ct.converters.mil.Builder
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


X, Y, CHANNELS = normal(2, 3, 4), normal(2, 3, 4), normal(3)
UNIT = np.abs(np.tanh(X))
PLACES = RANDOM.integers(0, 3, (2, 3, 4), dtype=np.int32)
FLAGS = {"begin_mask": [False, True, False], "end_mask": [True, False, False]}
SLICE = {"begin": [1, 2, -1], "end": [0, 2, 0], "stride": [1, 1, -2], **FLAGS}


def each(names, *cases):
    return [(name, case) for name in names.split() for case in cases]


DEFINED = [
    *each("abs atan ceil cos cosh erf exp exp2 floor identity relu round shape sigmoid", {"x": X}),
    *each("sign sin sinh softplus softsign square tan tanh gelu relu6 flatten2d", {"x": 4 * X}),
    *each("acos asin atanh sqrt log rsqrt inverse", {"x": UNIT}),
    *each("log rsqrt inverse l2_norm", {"x": UNIT, "epsilon": 0.1}),
    *each("add sub mul real_div floor_div mod maximum minimum", {"x": X, "y": Y[0]}),
    *each("equal not_equal less less_equal greater greater_equal", {"x": PLACES, "y": 1}),
    *each("logical_and logical_or logical_xor", {"x": X > 0, "y": Y > 0}),
    ("logical_not", {"x": X > 0}),
    ("pow", {"x": UNIT, "y": Y}),
    ("select", {"cond": X > 0, "a": X, "b": Y}),
    *each("leaky_relu elu threshold thresholded_relu", {"x": X, "alpha": 0.3}),
    *each("clip clamped_relu sigmoid_hard scaled_tanh", {"x": X, "alpha": 0.3, "beta": 0.7}),
    ("linear_activation", {"x": X, "alpha": 0.3, "beta": 0.7}),
    ("prelu", {"x": X[..., None], "alpha": CHANNELS}),
    ("softplus_parametric", {"x": X, "alpha": CHANNELS, "beta": -CHANNELS}),
    *each("gelu", *({"x": X, "mode": f"{m}_APPROXIMATION"} for m in ("TANH", "SIGMOID"))),
    *each("softmax argsort cumsum", {"x": X}, {"x": X, "axis": 1}),
    ("cumsum", {"x": X, "axis": -1, "reverse": True}),
    ("topk", {"x": X, "k": 2, "axis": 1, "ascending": True}),
    ("topk", {"x": X, "k": 2}),
    *each(
        "reduce_max reduce_mean reduce_min reduce_prod reduce_sum reduce_l1_norm reduce_l2_norm "
        "reduce_sum_square reduce_log_sum reduce_log_sum_exp",
        {"x": UNIT, "axes": [0, -1], "keep_dims": True},
        {"x": UNIT, "axes": [1]},
    ),
    *each("reduce_argmax reduce_argmin", {"x": X, "axis": 1, "keep_dims": True}),
    ("quantize", {"input": X, "scale": UNIT[0, :, 0] / 50, "axis": 1, "output_dtype": "int8"}),
    *each("reshape", {"x": X, "shape": [0, -1, 2]}, {"x": X, "shape": [-1, 0]}),
    *each("squeeze", {"x": X[:1, :1]}, {"x": X[:1, :1], "axes": [1]}),
    ("expand_dims", {"x": X, "axes": [-1, 1]}),
    ("transpose", {"x": X, "perm": [-1, 0, 1]}),
    *each("reverse", {"x": X}, {"x": X, "axes": [1]}),
    ("tile", {"x": X, "reps": [1, 2, 3]}),
    *each("pad", *({"x": X, "pad": [0, 1, 2, 1], "mode": m} for m in ("reflect", "replicate"))),
    ("pad", {"x": X, "pad": [2, 1], "constant_val": 3.0}),
    *each("concat stack", {"values": [X, Y], "axis": -2}),
    *each(
        "split", {"x": X, "axis": 2, "num_splits": 2}, {"x": X, "axis": 1, "split_sizes": [1, 2]}
    ),
    *each("slice_by_index", {"x": X, **SLICE}, {"x": X, "begin": [0, 1, 1], "end": [2, 3, -1]}),
    ("slice_by_index", {"x": X, **SLICE, "squeeze_mask": [True, False, False]}),
    ("slice_update", {"x": X, "update": Y[:1, :2, :2], **SLICE}),
    ("slice_by_size", {"x": X, "begin": [1, 0, -3], "size": [-1, 2, 2]}),
    ("gather", {"x": X, "indices": PLACES[0], "axis": 1}),
    ("gather", {"x": X, "indices": PLACES[:, 0], "axis": 2, "batch_dims": 1}),
    ("gather_along_axis", {"x": X, "indices": PLACES, "axis": 1}),
    (
        "scatter_along_axis",
        {"data": X, "indices": PLACES, "updates": Y, "mode": "update", "axis": 1},
    ),
    ("fill", {"shape": [2, 3], "value": 1.5}),
    ("fill_like", {"ref_tensor": X, "value": 1.5}),
    ("range_1d", {"start": 7, "end": 0, "step": -2}),
    *each("band_part", {"x": X[0], "lower": 0, "upper": -1}, {"x": X[0], "lower": 1, "upper": 1}),
    ("non_zero", {"x": PLACES}),
    ("linear", {"x": X, "weight": Y[0], "bias": CHANNELS}),
    *each("matmul", *({"x": X, "y": Y, f"transpose_{side}": True} for side in "xy")),
    ("einsum", {"values": [normal(1, 2, 3, 4), normal(1, 4, 3, 5)], "equation": "nchw,nwhu->nchu"}),
    *each(
        "layer_norm",
        {"x": X, "axes": [1, 2]},
        {"x": X, "axes": [1], "gamma": CHANNELS, "beta": -CHANNELS},
    ),
    *each(
        "scaled_dot_product_attention",
        *({"query": X, "key": Y, "value": X, **m} for m in ({}, {"attn_mask": normal(3, 3)})),
    ),
]


def ours(name, **arguments):
    arrays = {k: v if k == "values" else np.asarray(v) for k, v in arguments.items()}
    return OPERATIONS[name](**arrays)


def assert_same(found, expected):
    found, expected = (x if isinstance(x, tuple | list) else [x] for x in (found, expected))
    for one, other in zip(found, expected, strict=True):
        assert np.shape(one) == tuple(np.shape(other))
        np.testing.assert_allclose(np.asarray(one, float), np.asarray(other, float), 1e-4, 1e-5)


@pytest.mark.parametrize(("name", "arguments"), DEFINED, ids=[name for name, _ in DEFINED])
def test_it_agrees_with_coremltools(name, arguments):
    with ct.converters.mil.mil.Function({}, opset_version=ct.target.iOS18):
        results = getattr(mb, name)(**copy.deepcopy(arguments))  # Some write to their inputs.
    expected = [each.val for each in (results if isinstance(results, tuple | list) else [results])]
    assert_same(ours(name, **arguments), expected)


def test_rounding_is_numpys_at_and_around_every_tie():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    finite = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    for x in (finite, -finite, np.float32([1.0001, 65520, -1e9, np.nan]), np.array(0.1, "f4")):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(rounded_to_half(x), x.astype(np.float16))


@pytest.fixture(scope="module")
def torch():
    return reference("torch")


def per_axis(draw, rank, least, most):
    return draw.draw(st.lists(st.integers(least, most), min_size=rank, max_size=rank))


@given(st.data(), st.integers(1, 3), st.sampled_from([1, 2, 4]))
def test_convolutions_agree_with_pytorch(torch, data, rank, groups):
    kernel, strides, dilations = (per_axis(data, rank, 1, 3) for _ in range(3))
    pad, x = per_axis(data, rank, 0, 1), normal(2, 4, *per_axis(data, rank, 7, 9))
    how = {"strides": strides, "dilations": dilations, "groups": groups, "pad_type": "custom"}
    theirs = {"stride": strides, "dilation": dilations, "groups": groups, "padding": pad}
    for name, shape in (("conv", (8, 4 // groups)), ("conv_transpose", (4, 8 // groups))):
        weight, bias = normal(*shape, *kernel), normal(8)
        function = getattr(torch.nn.functional, f"{name}{rank}d")
        expected = function(*map(torch.tensor, (x, weight, bias)), **theirs)
        assert_same(
            ours(name, x=x, weight=weight, bias=bias, pad=np.repeat(pad, 2), **how), expected
        )


@pytest.mark.parametrize(("pad_type", "pad"), [("same", (1, 2)), ("same_lower", (2, 1))])
def test_same_padding_puts_the_odd_one_where_mil_says(torch, pad_type, pad):
    x, weight = normal(1, 2, 9), normal(3, 2, 4)
    padded = torch.nn.functional.pad(torch.tensor(x), pad)
    expected = torch.nn.functional.conv1d(padded, torch.tensor(weight), stride=2)
    assert_same(ours("conv", x=x, weight=weight, strides=[2], pad_type=pad_type), expected)


@given(st.data(), st.integers(1, 2), st.booleans(), st.booleans())
def test_pools_agree_with_pytorch(torch, data, rank, ceil_mode, exclude):
    kernel, strides = per_axis(data, rank, 2, 4), per_axis(data, rank, 1, 4)
    pad, x = per_axis(data, rank, 0, 1), normal(2, 3, *per_axis(data, rank, 5, 9))
    how = {"x": x, "kernel_sizes": kernel, "strides": strides, "ceil_mode": ceil_mode}
    how |= {"pad_type": "custom", "pad": np.repeat(pad, 2)}
    theirs, functional = (torch.tensor(x), kernel, strides, pad), torch.nn.functional
    greatest = getattr(functional, f"max_pool{rank}d")(*theirs, ceil_mode=ceil_mode)
    assert_same(ours("max_pool", **how), greatest)
    mean = getattr(functional, f"avg_pool{rank}d")(*theirs, ceil_mode, not exclude)
    assert_same(ours("avg_pool", **how, exclude_padding_from_average=exclude), mean)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_the_lstm_agrees_with_pytorch(torch, direction):
    both = direction == "bidirectional"
    lstm = torch.nn.LSTM(4, 5, bidirectional=both).requires_grad_(False)
    state = normal(2, 1 + both, 3, 5)
    order = -1 if direction == "reverse" else 1
    expected, last = lstm(torch.tensor(X[::order].copy()), tuple(torch.tensor(state)))
    weights = {}
    for mil, own in (("", "l0"), ("_back", "l0_reverse"))[: 1 + both]:
        kinds = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        gates = (getattr(lstm, f"{k}_{own}").numpy()[np.r_[:10, 15:20, 10:15]] for k in kinds)
        inputs, recurrent, *biases = gates
        weights |= {f"weight_ih{mil}": inputs, f"weight_hh{mil}": recurrent}
        weights |= {f"bias{mil}": sum(biases)}
    h, c = (np.concatenate(each, axis=1) for each in state)
    found = ours(
        "lstm", x=X, initial_h=h, initial_c=c, direction=direction, output_sequence=True, **weights
    )
    assert_same(found, [expected.numpy()[::order], *(torch.cat(list(each), 1) for each in last)])


def cases_for_pytorch(torch):
    f, x, y = torch.nn.functional, torch.tensor(X), torch.tensor(Y)
    places, channels = torch.tensor(PLACES).long(), torch.tensor(CHANNELS)
    affine = {"x": X, "gamma": CHANNELS, "beta": -CHANNELS}
    visible = np.tril(np.ones((3, 3), bool), -1)
    pairs = np.array([[1, 2], [0, 1], [1, 2]])
    index = tuple(torch.tensor(pairs.T))
    return [
        ("silu", {"x": X}, f.silu(x)),
        (
            "concat",
            {"values": [X, Y], "axis": 1, "interleave": True},
            torch.cat([x, y], 1)[:, [0, 3, 1, 4, 2, 5]],
        ),
        ("cumsum", {"x": X, "axis": 1, "exclusive": True}, f.pad(x.cumsum(1), (0, 0, 1, -1))),
        ("instance_norm", affine, f.instance_norm(x, weight=channels, bias=-channels)),
        (
            "batch_norm",
            affine | {"mean": 2 * CHANNELS, "variance": CHANNELS**2},
            f.batch_norm(x, 2 * channels, channels**2, channels, -channels),
        ),
        ("l2_pool", {"x": X, "kernel_sizes": [2], "strides": [2]}, f.lp_pool1d(x, 2, 2)),
        ("one_hot", {"indices": PLACES, "one_hot_vector_size": 4}, f.one_hot(places, 4)),
        ("sliding_windows", {"x": X, "axis": 1, "size": 2}, x.unfold(1, 2, 1).transpose(2, 3)),
        (
            "upsample_nearest_neighbor",
            {"x": X, "scale_factor_height": 2, "scale_factor_width": 1.5},
            f.interpolate(x[None], scale_factor=(2, 1.5))[0],
        ),
        ("gather_nd", {"x": X, "indices": pairs}, x[index]),
        (
            "scatter_nd",
            {"data": X, "indices": pairs, "updates": Y[0]},
            x.index_put(index, y[0], True),
        ),
        (
            "scatter",
            {"data": X, "indices": PLACES[0, 0, :3], "updates": Y, "axis": 1},
            x.index_add(1, places[0, 0, :3], y),
        ),
        (
            "dequantize",
            {"input": PLACES, "scale": CHANNELS, "zero_point": [1, 1, 1], "axis": 1},
            (places - 1) * channels[:, None],
        ),
        (
            "scaled_dot_product_attention",
            {"query": X, "key": Y, "value": X, "attn_mask": visible},
            f.scaled_dot_product_attention(x, y, x, torch.tensor(visible)),
        ),
    ]


def test_the_rest_agree_with_pytorch_and_none_is_left_untested(torch):
    cases = cases_for_pytorch(torch)
    for name, arguments, expected in cases:
        assert_same(ours(name, **arguments), expected)
    above = {"conv", "conv_transpose", "max_pool", "avg_pool", "lstm"}
    in_every_decoder = {"cast", "read_state", "write_state"}
    assert {case[0] for case in DEFINED + cases} | above | in_every_decoder == set(OPERATIONS)
