"""Reads tensors from a PyTorch `.pt` file without PyTorch, and without running its pickle.

A small interpreter knows the few opcodes and names that a state dict needs, and refuses the rest.
"""

import math
import pickletools
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.core.errors import ModelError

_LARGEST_PICKLE = 2**24
_MOST_COPIES = 4  # Of the file's bytes. Tied weights are read twice.
_DICT, _TENSOR = "collections OrderedDict", "torch._utils _rebuild_tensor_v2"
_STORAGES = {
    "torch FloatStorage": ("<u4", mx.float32),
    "torch HalfStorage": ("<u2", mx.float16),
    "torch BFloat16Storage": ("<u2", mx.bfloat16),
    "torch LongStorage": ("<u8", mx.int32),  # A batch norm counts its batches.
}
_LITERALS = {"BINUNICODE", "SHORT_BINUNICODE", "BININT", "BININT1", "BININT2", "LONG1", "NONE"}
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(frozen=True)
class _Name:
    name: str


@dataclass(frozen=True)
class _Storage:
    kind: str
    key: str


def read_torch_file(path: Path) -> dict[str, mx.array]:
    """The tensors by name. A file that holds one bare tensor gives it under the name ''."""
    with zipfile.ZipFile(path) as archive:
        pickles = [entry for entry in archive.infolist() if entry.filename.endswith("/data.pkl")]
        total = sum(entry.file_size for entry in archive.infolist())
        if len(pickles) != 1 or pickles[0].file_size > _LARGEST_PICKLE:
            raise ValueError("not one state dict")
        if total > _budget(path):
            raise ValueError("it unpacks to many times its size")
        machine = _Machine(archive, pickles[0].filename.removesuffix("data.pkl"), path)
        result = machine.run(archive.read(pickles[0]))
    tensors = result if isinstance(result, dict) else {"": result}
    if not all(isinstance(tensor, mx.array) for tensor in tensors.values()):
        raise ValueError("it holds something other than tensors")
    return tensors


def _budget(path: Path) -> int:
    return _MOST_COPIES * path.stat().st_size + _LARGEST_PICKLE


class _Machine:
    def __init__(self, archive: zipfile.ZipFile, root: str, path: Path) -> None:
        self._archive, self._root, self._path = archive, root, path
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._storages: dict[str, bytes] = {}
        self._bytes_left = 2 * _budget(path)

    def run(self, pickle: bytes) -> Any:
        for opcode, argument, _ in pickletools.genops(pickle):
            self._execute(opcode.name, argument)
        return self._stack.pop()

    def _execute(self, opcode: str, argument: Any) -> None:
        stack = self._stack
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case "NEWTRUE" | "NEWFALSE":
                stack.append(opcode == "NEWTRUE")
            case "EMPTY_DICT":
                stack.append({})
            case "MARK":
                self._marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "TUPLE":
                stack.append(self._pop_from(self._marks.pop()))
            case _ if opcode in _TUPLES:
                stack.append(self._pop_from(len(stack) - _TUPLES[opcode]))
            case "SETITEM" | "SETITEMS":
                items = self._pop_from(len(stack) - 2 if opcode == "SETITEM" else self._marks.pop())
                if not all(isinstance(key, str) for key in items[::2]):
                    raise ValueError("a key is not a string")
                dict.update(stack[-1], zip(items[::2], items[1::2], strict=True))
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(self._name(argument or " ".join(self._pop_from(len(stack) - 2))))
            case "BINPERSID":
                _, kind, key, _, _ = stack.pop()
                stack.append(_Storage(kind.name, self._root + "data/" + key))
            case "REDUCE":
                function, arguments = self._pop_from(len(stack) - 2)
                stack.append(self._call(function.name, arguments))
            case "BUILD":
                stack.pop()  # A state dict's `_metadata`, which nothing here needs.
            case _:
                raise self._refusal(f"the pickle opcode {opcode}")

    def _pop_from(self, index: int) -> tuple[Any, ...]:
        items = tuple(self._stack[index:])
        del self._stack[index:]
        return items

    def _name(self, name: str) -> _Name:
        if name not in (_DICT, _TENSOR, *_STORAGES):
            raise self._refusal(repr(name.replace(" ", ".")[:80]))
        return _Name(name)

    def _call(self, function: str, arguments: tuple[Any, ...]) -> Any:
        if function == _DICT and not arguments:
            return {}
        if function != _TENSOR:
            raise self._refusal(f"a call of {function}")
        return self._tensor(*arguments[:4])

    def _tensor(
        self, storage: _Storage, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> mx.array:
        bits, dtype = _STORAGES[storage.kind]
        width = np.dtype(bits).itemsize
        if storage.key not in self._storages:
            # Only the last is kept, or the whole model would be held twice.
            self._storages = {storage.key: self._archive.read(storage.key)}
            self._bytes_left -= len(self._storages[storage.key])
        numbers = (offset, *shape, *strides)
        if len(shape) > 8 or not all(isinstance(n, int) and 0 <= n < 2**31 for n in numbers):
            raise ValueError("a tensor has an impossible shape")
        data, size = self._storages[storage.key], math.prod(shape) * dtype.size
        self._bytes_left -= size
        if size > len(data) or self._bytes_left < 0:
            raise ValueError("a tensor is larger than its storage")
        # This constructor checks that offset, shape and strides stay inside the buffer.
        steps = [stride * width for stride in strides]
        view: np.ndarray = np.ndarray(shape, bits, data, offset * width, steps)
        return mx.array(view.astype(f"<u{dtype.size}", order="C")).view(dtype)

    def _refusal(self, what: str) -> ModelError:
        return ModelError(
            f"Refusing {self._path}: it uses {what}, and only tensors are allowed. "
            "Save a plain state dict, or use safetensors."
        )
