"""The public surface as a set of facts. At a release, write them to data/surface.txt."""

import dataclasses
import importlib
import inspect
import sys
import typing

import mlx_speech
from mlx_speech import cli
from mlx_speech.cli.arguments import Parser


def _signature(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind == each.VAR_KEYWORD:
            yield f"{name} takes options"
            for options in typing.get_args(each.annotation):
                for key in options.__annotations__:  # For each, None means its default.
                    yield from (f"{name} takes {key}", f"{name} defaults {key} to None")
            continue
        yield f"{name} takes {each.name}"
        if each.kind != each.KEYWORD_ONLY:
            yield f"{name} takes {each.name} at {position}"
        if each.default is not each.empty:
            yield f"{name} defaults {each.name} to {each.default!r}"
        else:
            yield f"{name} requires {each.name}"


def _class(name, kind):
    if typing.is_typeddict(kind):
        yield from (f"{name} has {key}" for key in kind.__annotations__)
    elif issubclass(kind, Exception):
        yield from (f"{name} is {base.__name__}" for base in kind.__mro__[1:-2])
    else:
        if dataclasses.is_dataclass(kind):
            yield from _signature(name, kind)
        for member, value in inspect.getmembers(kind):
            if not member.startswith("_"):
                yield f"{name} has {member}"
                if inspect.isfunction(value):
                    yield from _signature(f"{name}.{member}", value)


def _command(name):
    parser = Parser(name, "")
    importlib.import_module(f"mlx_speech.cli.{name}").describe(parser)
    for action in parser._actions:
        for flag in action.option_strings or [action.metavar]:
            yield f"mlx-speech {name} takes {flag}"
        flag = (action.option_strings or [action.metavar])[0]
        yield from (f"mlx-speech {name} takes {flag} {choice}" for choice in action.choices or ())
        if action.required:
            yield f"mlx-speech {name} requires {flag}"
        elif action.default not in (None, False, "==SUPPRESS=="):
            yield f"mlx-speech {name} defaults {flag} to {action.default}"


def facts():
    found = set()
    for name in mlx_speech.__all__:
        value = getattr(mlx_speech, name)
        found |= {
            f"{name} exists",
            *(_class if inspect.isclass(value) else _signature)(name, value),
        }
    return found.union(*map(_command, cli._COMMANDS))


if __name__ == "__main__":
    sys.stdout.writelines(f"{fact}\n" for fact in sorted(facts()))
