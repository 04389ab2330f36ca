"""Writes a package in the compiled form, since Apple's compiler exists only on a Mac.

The syntax follows the files that the compiler writes. The weight file is coremltools' own.
"""

import json
import shutil

import numpy as np

from tests.support import optional

ct = optional("coremltools")
OPSETS = {"CoreML5": "ios15", "CoreML6": "ios16", "CoreML7": "ios17", "CoreML8": "ios18"}


def compiled(package, folder=None):
    target = (folder or package.parent) / f"{package.stem}.mlmodelc"
    data = package / "Data" / "com.apple.CoreML"
    spec = ct.utils.load_spec(str(data / "model.mlmodel"))
    target.mkdir(parents=True)
    if (data / "weights").exists():
        shutil.copytree(data / "weights", target / "weights")
    (target / "model.mil").write_text(Printer(spec).program())
    description = {"userDefinedMetadata": dict(spec.description.metadata.userDefined)}
    if name := spec.description.defaultFunctionName:
        description["defaultFunctionName"] = name
    (target / "metadata.json").write_text(json.dumps([description]))
    return target


def joined(items):
    return ", ".join(map(str, items))


class Printer:
    def __init__(self, spec):
        self.spec = spec
        self.bare = spec.specificationVersion >= 9  # Scalars are no longer written as tensors.

    def program(self):
        string = self.scalar("string")
        lines = [f"program({1.3 if self.bare else 1.0})"]
        lines += [f'[buildInfo = dict<{string}, {string}>({{{{"coremlc-version", "0"}}}})]', "{"]
        for name, function in sorted(self.spec.mlProgram.functions.items()):
            inputs = joined(f"{self.type(each.type)} {each.name}" for each in function.inputs)
            lines += [f"    func {name}<{OPSETS[function.opset]}>({inputs}){self.shapes(name)} {{"]
            lines += [self.block(function.block_specializations[function.opset]) + ";"]
        return "\n".join([*lines, "}"])

    def block(self, block):
        return "\n".join(
            [*map(self.operation, block.operations), f"}} -> ({joined(block.outputs)})"]
        )

    def shapes(self, name):
        described = {each.name: each for each in self.spec.description.functions}
        inputs = described.get(name, self.spec.description).input
        arrays = {f'"{each.name}"': each.type.multiArrayType for each in inputs}
        string, sizes = self.scalar("string"), "tensor<int32, [?]>"
        ranged = [
            f"{{{name}, {[[r.lowerBound, r.upperBound] for r in array.shapeRange.sizeRanges]}}}"
            for name, array in arrays.items()
            if array.shapeRange.sizeRanges
        ]
        listed = [
            f'{{"shape{index}", {{{{{name}, {list(each.shape)}}}}}}}'
            for name, array in arrays.items()
            for index, each in enumerate(array.enumeratedShapes.shapes)
        ]
        if not (ranged or listed):
            return ""
        kind, entry = "RangeDims", "list<tensor<int32, [2]>, ?>"
        if listed:
            kind, entry = "EnumeratedShapes", f"dict<{string}, {sizes}>"
        types = joined(f"tuple<{string}, dict<{string}, {each}>>" for each in (sizes, entry))
        defaults = joined(f"{{{name}, {list(array.shape)}}}" for name, array in arrays.items())
        value = f'(("DefaultShapes", {{{defaults}}}), ("{kind}", {{{joined(ranged + listed)}}}))'
        return f" [FlexibleShapeInformation = tuple<{types}>({value})]"

    def operation(self, operation):
        def argument(given):
            items = [each.name or self.value(each.value) for each in given.arguments]
            return f"({joined(items)})" if items[1:] else items[0]

        outputs = joined(f"{self.type(each.type)} {each.name}" for each in operation.outputs)
        inputs = joined(f"{k} = {argument(v)}" for k, v in sorted(operation.inputs.items()))
        attributes = joined(
            f"{k} = {self.value(v)}" for k, v in sorted(operation.attributes.items())
        )
        blocks = "".join(
            f"\n({joined(f'{self.type(each.type)} {each.name}' for each in block.inputs)}) {{\n"
            + self.block(block)
            for block in operation.blocks
        )
        head = f"{outputs} = " if outputs else ""
        return f"            {head}{operation.type}({inputs})[{attributes}]{blocks};"

    def scalar(self, dtype):
        return dtype if self.bare else f"tensor<{dtype}, []>"

    def type(self, declared):
        if declared.HasField("stateType"):
            return f"state<{self.type(declared.stateType.wrappedType)}>"
        tensor = declared.tensorType
        dtype = ct.proto.MIL_pb2.DataType.Name(tensor.dataType).lower().replace("float", "fp")
        sizes = [d.constant.size if d.HasField("constant") else "?" for d in tensor.dimensions]
        return f"tensor<{dtype}, [{joined(sizes)}]>" if sizes else self.scalar(dtype)

    def value(self, value):
        from coremltools.converters.mil.frontend.milproto import load

        if value.HasField("blobFileValue"):
            path = f'{self.scalar("string")}("{value.blobFileValue.fileName}")'
            offset = f"{self.scalar('uint64')}({value.blobFileValue.offset})"
            return f"{self.type(value.type)}(BLOBFILE(path = {path}, offset = {offset}))"
        plain = np.asarray(load._load_value(load.TranscriptionContext(), value)).tolist()
        return f"{self.type(value.type)}({literal(plain)})"


def literal(value):
    if isinstance(value, list):
        return f"[{joined(map(literal, value))}]"
    return value.hex() if isinstance(value, float) else json.dumps(value)
