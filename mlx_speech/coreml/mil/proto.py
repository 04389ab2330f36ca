"""The program of an `.mlpackage`, out of its protocol buffer."""

from pathlib import Path
from typing import Any

import numpy as np

from mlx_speech.coreml.mil.blob import Blobs
from mlx_speech.coreml.mil.program import DTYPES, Function, Variable, from_bytes, size_range


def read_functions(spec: Any, folder: Path) -> dict[str, Function]:
    """spec: a `Model` message. folder: where its file lies."""
    blobs, functions = Blobs(folder), {}
    described = {each.name: each for each in spec.description.functions}
    for name, message in sorted(spec.mlProgram.functions.items()):
        function = Function(name, [_variable(each.type, each.name) for each in message.inputs])
        block = message.block_specializations[message.opset]
        for operation in block.operations:
            _add(function, operation, blobs)
        function.outputs = [function[output] for output in block.outputs]
        for feature in described.get(name, spec.description).input:
            _note_shapes(function, feature.name, feature.type.multiArrayType)
        functions[name] = function
    return functions


def _add(function: Function, operation: Any, blobs: Blobs) -> None:
    arguments = {
        name: [
            function[each.name] if each.HasField("name") else _constant(each.value, blobs)
            for each in given.arguments
        ]
        for name, given in operation.inputs.items()
    }
    arguments |= {name: [_constant(value, blobs)] for name, value in operation.attributes.items()}
    outputs = [_variable(each.type, each.name) for each in operation.outputs]
    function.add(operation.type, arguments, outputs)


def _variable(declared: Any, name: str = "") -> Variable:
    if is_state := declared.HasField("stateType"):
        declared = declared.stateType.wrappedType
    if not declared.HasField("tensorType"):
        return Variable("list", (), name)
    tensor = declared.tensorType
    types = tensor.DESCRIPTOR.fields_by_name["dataType"].enum_type.values_by_number
    dtype = types[tensor.dataType].name.lower().replace("float", "fp")
    if dtype not in DTYPES:
        raise ValueError(f"{dtype!r} is no type that is read here")
    shape = (
        each.constant.size if each.HasField("constant") else None for each in tensor.dimensions
    )
    return Variable(dtype, tuple(shape), name, is_state)


def _constant(value: Any, blobs: Blobs) -> Variable:
    variable = _variable(value.type)
    if value.HasField("blobFileValue"):
        place = value.blobFileValue
        variable.stored = blobs.tensor(place.fileName, place.offset, variable)
    elif kind := value.immediateValue.tensor.WhichOneof("value"):
        values = getattr(value.immediateValue.tensor, kind).values
        if kind == "bytes":
            flat = from_bytes(np.frombuffer(values, np.uint8), variable.dtype, variable.size)
        else:
            flat = np.array(list(values), DTYPES[variable.dtype])
        array = flat.reshape([size or 0 for size in variable.shape])
        variable.stored = lambda: array
    return variable


def _note_shapes(function: Function, name: str, array: Any) -> None:
    if ranges := array.shapeRange.sizeRanges:
        function.flexible[name] = [tuple(size_range(r.lowerBound, r.upperBound) for r in ranges)]
    for each in array.enumeratedShapes.shapes:
        function.flexible.setdefault(name, []).append(tuple((size, size) for size in each.shape))
