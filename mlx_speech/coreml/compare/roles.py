"""What each input and output of a decoder is for, told by its shape, type and use."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.coreml.compare.case import Place, shown
from mlx_speech.coreml.compare.flow import PRODUCTS, Flow
from mlx_speech.coreml.mil.program import Operation, Variable
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.models.parts import DecoderTwin

ROLES = (
    *("tokens", "embeddings", "speaker", "switch", "features", "position", "length"),
    *("cos", "sin", "mask", "keep", "update", "cache", "unused"),
)
_SPARE_ROWS = 0.005  # A vocabulary may be padded, or have its padding cut.
_INDEXING = (
    *("gather.indices", "gather_nd.indices", "one_hot", "range_1d", "cos.", "sin."),
    *("scatter.indices", "scatter_nd.indices", "scatter_along_axis.indices"),
    *("slice_update.begin", "slice_by_index.begin", "slice_by_size.begin"),
)
_NORMS = ("reduce_", "layer_norm", "l2_norm")
_SOFTMAXES = ("softmax", "scaled_dot_product_attention.attn_mask")


class Cache(NamedTuple):
    """One that the caller keeps."""

    input: Variable
    output: Variable
    axis: int | None
    """Where the output's last entries are to be stored. None if it is the whole new cache."""


@dataclass(frozen=True)
class Roles:
    inputs: dict[Variable, str]
    caches: list[Cache]
    logits: dict[Variable, int]
    """Each with its share of the vocabulary, in order."""
    heads: list[Operation]
    """The products that give them."""

    def of(self, *roles: str) -> list[Variable]:
        return [given for role in roles for given, own in self.inputs.items() if own == role]


def find_roles(place: Place, twin: DecoderTwin, named: Mapping[str, str]) -> Roles | None:
    """None if the function is no decoder of this vocabulary. named: roles by input's name."""
    function, flow = place.function, Flow(place.function)
    if not (logits := _logits(function.outputs, flow, len(twin.network.embed_tokens.weight))):
        return None
    if strangers := named.keys() - function.inputs.keys():
        known = ", ".join(function.inputs)
        raise OptionError(f"{place.package.path} has no input {min(strangers)}. It has {known}.")
    inputs = {v: named.get(name) or _role(v, flow, twin) for name, v in function.inputs.items()}
    if not {"tokens", "embeddings"} & set(inputs.values()):
        return None
    _tell_cos_from_sin(inputs, flow)
    others = [each for each in function.outputs if each.is_float and each not in logits]
    caches = []
    for given in [each for each, role in inputs.items() if role == "cache"]:
        if cache := _cache(given, others, flow):
            caches.append(cache)
            others.remove(cache.output)
        else:
            inputs[given] = "unknown"
    if unclear := [each for each, role in inputs.items() if role not in ROLES]:
        raise ModelError(
            f"Cannot tell what {place.package.path} takes as {shown(unclear)}. Say it with "
            f"--input ROLE=NAME, from {', '.join(ROLES)}. A cache needs an output that updates it."
        )
    heads = dict.fromkeys(product for each in logits for product in flow.products(each))
    return Roles(inputs, caches, logits, sorted(heads, key=function.operations.index))


def _is_vocabulary(size: int | None, vocabulary: int) -> bool:
    return abs((size or 0) - vocabulary) <= _SPARE_ROWS * vocabulary


def _logits(outputs: list[Variable], flow: Flow, vocabulary: int) -> dict[Variable, int]:
    """One output, or several in a row, from products that feed no other."""
    last = {
        each: max(size or 1 for size in each.shape)
        for each in outputs
        if each.is_float and each.shape and flow.products(each)
        if not any(flow.reaches(product, *PRODUCTS) for product in flow.products(each))
    }
    for first, stop in itertools.combinations(range(len(last) + 1), 2):
        run = list(last)[first:stop]
        for sizes in ([each.shape[-1] or 1 for each in run], [last[each] for each in run]):
            if _is_vocabulary(sum(sizes), vocabulary):
                return dict(zip(run, sizes, strict=True))
    return {}


def _role(given: Variable, flow: Flow, twin: DecoderTwin) -> str:
    vocabulary, width = twin.network.embed_tokens.weight.shape
    single = given.size == 1 and None not in given.shape
    if any(_is_vocabulary(t.shape[0], vocabulary) and width in t.shape for t in flow.tables(given)):
        return "tokens"
    if not flow.uses[given]:
        return "mask" if None in given.shape else "unused"  # Its length alone can be the position.
    if twin.features and all(size in given.shape for size in twin.features):
        return "features"
    if flow.reaches(given, *_INDEXING) and not flow.reaches(given, "cumsum"):
        return "position"
    if single:
        return "switch" if flow.reaches(given, *_NORMS) else "position"
    if flow.reaches(given, *_SOFTMAXES):
        turned = len(given.shape) < 4 and flow.reaches(given, "sub", "equal", "select", "greater")
        return "mask" if given.is_float and not turned else "keep"
    if not given.is_float:
        return "position"
    if flow.reaches(given, *_NORMS):
        return "embeddings" if width in given.shape else "unknown"
    factors = [other for _, other in flow.factors(given)]
    if any(map(flow.products, factors)):
        head_dim = twin.network.cache_shape.head_dim
        turns = isinstance(twin.network, RotaryDecoder) and all(map(flow.products, factors))
        return "rope" if turns and {head_dim, head_dim // 2} & set(given.shape) else "update"
    products = [each for each, _ in flow.uses[given] if each.kind in PRODUCTS]
    projected = all(any(v.constant and len(v.shape) > 1 for v in each.inputs) for each in products)
    return "speaker" if products and projected else "cache"


def _tell_cos_from_sin(inputs: dict[Variable, str], flow: Flow) -> None:
    """The sine's term is the one that is subtracted, or whose other factor is turned first."""

    def depth(value: Variable) -> int:
        source = value.source
        if source is None or source.kind in PRODUCTS or not flow.products(value):
            return 0
        return 1 + max(map(depth, source.inputs))

    def turning(given: Variable) -> tuple[bool, int]:
        terms = flow.factors(given)[:1]
        subtracted = any(each.kind == "sub" and name == "y" for each, name in flow.uses[given][:99])
        return subtracted, max(depth(other) for _, other in terms)

    tables = sorted((each for each, role in inputs.items() if role == "rope"), key=turning)
    open_roles = [role for role in ("cos", "sin") if role not in inputs.values()]
    if len(set(map(turning, tables))) == len(tables) == len(open_roles):
        inputs |= zip(tables, open_roles, strict=True)


def _cache(given: Variable, outputs: list[Variable], flow: Flow) -> Cache | None:
    """The output that comes from this input, or from the products that are written into it."""
    mixed = (operation for operation, _ in flow.uses[given] if operation.outputs)
    written = {
        p for each in mixed if each.kind not in PRODUCTS for p in flow.products(each.outputs[0])
    }
    alike = [each for each in outputs if len(each.shape) == len(given.shape)]
    if not alike:
        return None
    output = max(alike, key=lambda each: len(flow.origins[each] & {given, *written}))
    pairs = enumerate(zip(given.shape, output.shape, strict=True))
    differing = [axis for axis, (old, new) in pairs if old != new or (old is None and axis)]
    return None if differing[1:] else Cache(given, output, differing[0] if differing else None)
