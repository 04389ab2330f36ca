"""The `model.mil` of a compiled model. Its grammar is in docs/coreml.md."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.mil.blob import Blobs
from mlx_speech.coreml.mil.program import DTYPES, Function, Variable, size_range

Item = TypeVar("Item")
_MOST_BYTES = 2**28
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"|->|-?\d[\w.+-]*|-?[\w@]+|\S')
_CLOSING = {"(": ")", "[": "]", "{": "}", "<": ">"}
_CONTAINERS = ("dict", "list", "tuple")
_WORDS = {"true": True, "false": False, "inf": np.inf, "-inf": -np.inf, "nan": np.nan}


def read_functions(path: Path) -> dict[str, Function]:
    if path.stat().st_size > _MOST_BYTES:
        raise ModelError(f"{path} is over {_MOST_BYTES >> 20} MB. Compile the model again.")
    parser = _Parser(path.read_text(encoding="utf-8-sig"), Blobs(path.parent))
    try:
        return parser.program()
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise ModelError(
            f"{path} is malformed at line {parser.line} ({cause[:120]}). "
            "Compile or download the model again."
        ) from error


class _Parser:
    def __init__(self, text: str, blobs: Blobs) -> None:
        self._text, self._blobs = text, blobs
        self._matches = _TOKEN.finditer(text)
        self._next, self._position = "the start", 0
        self._take()

    @property
    def line(self) -> int:
        return self._text.count("\n", 0, self._position) + 1

    def program(self) -> dict[str, Function]:
        self._expect("program")
        self._list("(", self._take)
        self._attributes()
        self._expect("{")
        functions = [self._function()]
        while not self._skip("}"):
            functions.append(self._function())
        if self._next:
            raise ValueError("there is text after the program")
        return {function.name: function for function in functions}

    def _function(self) -> Function:
        self._expect("func")
        name = self._name()
        self._list("<", self._name)
        function = Function(name, self._list("(", self._declaration))
        for kind, shapes in self._attributes().get("FlexibleShapeInformation", ()):
            _note_shapes(function, kind, shapes)
        self._expect("{")
        while not self._skip("}"):
            self._statement(function)
        self._expect("->")
        function.outputs = self._list("(", lambda: function[self._name()])
        self._expect(";")
        return function

    def _statement(self, function: Function) -> None:
        outputs = []
        if self._next != "write_state":
            outputs.append(self._declaration())
            while self._skip(","):
                outputs.append(self._declaration())
            self._expect("=")
        kind = self._name()
        arguments = dict(self._list("(", lambda: (self._key(), self._argument(function))))
        arguments |= {k: [v] for k, v in self._attributes().items() if isinstance(v, Variable)}
        # The bodies of loops and branches are passed over: evaluation refuses those operations.
        if self._next in ("{", "("):
            while self._next != ";":
                self._pass_over()
        function.add(kind, arguments, outputs)
        self._expect(";")

    def _argument(self, function: Function) -> list[Variable]:
        def one() -> Variable:
            # A variable may be named like a type, so the next token decides.
            word = self._name()
            return self._tensor(self._type(word)) if self._next in ("<", "(") else function[word]

        return self._list("(", one) if self._next == "(" else [one()]

    def _attributes(self) -> dict[str, Any]:
        def value() -> Any:
            declared = self._type(self._name())
            if declared.dtype in _CONTAINERS:
                return self._list("(", self._plain)[0]
            return self._tensor(declared)

        return dict(self._list("[", lambda: (self._key(), value()))) if self._next == "[" else {}

    def _declaration(self) -> Variable:
        variable = self._type(self._name())
        variable.name = self._name()
        return variable

    def _type(self, word: str) -> Variable:
        if word in _CONTAINERS:
            self._pass_over()
            return Variable(word, ())
        if word not in ("tensor", "state"):
            return Variable(_known(word), ())
        self._expect("<")
        if word == "state":
            variable = self._type(self._name())
            variable.is_state = True
        else:
            dtype = _known(self._name())
            self._expect(",")
            variable = Variable(dtype, tuple(self._list("[", self._size)))
        self._expect(">")
        return variable

    def _size(self) -> int | None:
        if (token := self._take()) != "?" and not token.isdecimal():
            raise ValueError(f"{token!r} is no size")
        return None if token == "?" else int(token)

    def _tensor(self, variable: Variable) -> Variable:
        self._expect("(")
        if self._skip("BLOBFILE"):
            place = dict(self._list("(", lambda: (self._key(), self._scalar())))
            variable.stored = self._blobs.tensor(place["path"], place["offset"], variable)
        else:
            with np.errstate(over="ignore"):
                value = np.array(self._plain(), DTYPES[variable.dtype])
            if None in variable.shape or value.size != variable.size:
                raise ValueError(f"{value.size} values where the type has {variable.size}")
            variable.stored = lambda: value.reshape([size or 0 for size in variable.shape])
        self._expect(")")
        return variable

    def _scalar(self) -> Any:
        self._type(self._name())
        return self._list("(", self._plain)[0]

    def _plain(self) -> Any:
        """A number, a string, or a list of them in any kind of brackets."""
        if self._next in ("(", "[", "{"):
            return self._list(self._next, self._plain)
        token = self._take()
        if token[0] == '"':
            return token[1:-1]
        if token in _WORDS:
            return _WORDS[token]
        if "x" in token:
            return float.fromhex(token)
        return int(token) if token.removeprefix("-").isdecimal() else float(token)

    def _list(self, opening: str, item: Callable[[], Item]) -> list[Item]:
        self._expect(opening)
        items: list[Item] = []
        while not self._skip(_CLOSING[opening]):
            if items:
                self._expect(",")
            items.append(item())
        return items

    def _pass_over(self) -> None:
        """One token, or everything up to the bracket that closes it."""
        if closing := _CLOSING.get(self._take()):
            while not self._skip(closing):
                self._pass_over()

    def _key(self) -> str:
        name = self._name()
        self._expect("=")
        return name

    def _name(self) -> str:
        if not (token := self._take()).replace("@", "_").isidentifier():
            raise ValueError(f"{token[:30]!r} stands where a name belongs")
        return token

    def _expect(self, token: str) -> None:
        if not self._skip(token):
            found = repr(self._next[:30]) if self._next else "the end of the file"
            raise ValueError(f"{found} stands where {token!r} belongs")

    def _skip(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _take(self) -> str:
        if not (token := self._next):
            raise ValueError("the file ends early")
        match = next(self._matches, None)
        self._next, self._position = (match[0], match.start()) if match else ("", self._position)
        return token


def _known(dtype: str) -> str:
    if dtype not in DTYPES:
        raise ValueError(f"{dtype[:30]!r} is no type that is read here")
    return dtype


def _note_shapes(function: Function, kind: str, entries: list[Any]) -> None:
    if kind == "RangeDims":
        for name, ranges in entries:
            function.flexible[name] = [tuple(size_range(*map(int, each)) for each in ranges)]
    elif kind == "EnumeratedShapes":
        for _, shapes in entries:
            for name, shape in shapes:
                ranges = tuple((int(size), int(size)) for size in shape)
                function.flexible.setdefault(name, []).append(ranges)
