"""The `grammar` and `choices` options, as the text of one grammar."""

import os
from collections.abc import Iterable
from typing import Any

from mlx_speech.core import gbnf
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import names_a_file, read_text

Choices = str | os.PathLike[str] | Iterable[str]
_LARGEST = 2**20


def is_text(grammar: object) -> bool:
    """As against a path."""
    return isinstance(grammar, str) and "::=" in grammar


def parse_grammar(grammar: Any, choices: Any) -> str | None:
    if grammar is not None and choices is not None:
        raise OptionError("Got both grammar and choices. Give one of them.")
    name = "The grammar"
    if choices is not None:
        grammar = "root ::= " + " | ".join(map(gbnf.quoted, _phrases(choices)))
    elif grammar is None:
        return None
    elif not isinstance(grammar, str | os.PathLike):
        raise OptionError(f"grammar must be GBNF or a file of it, not {grammar!r:.60}.")
    elif not is_text(grammar):
        if isinstance(grammar, str) and not os.path.lexists(grammar) and set('"\n') & set(grammar):
            raise OptionError("The grammar, line 1, column 1: a rule is written `root ::= …`.")
        name, grammar = str(grammar), read_text(grammar)
    if len(grammar) > _LARGEST:
        raise OptionError(f"{name} is too large, at over {_LARGEST} characters. Shorten it.")
    gbnf.parse(grammar, name)
    return str(grammar)


def _phrases(choices: Any) -> list[str]:
    if isinstance(choices, os.PathLike) or (isinstance(choices, str) and names_a_file(choices)):
        choices = read_text(choices).splitlines()
    elif isinstance(choices, str):
        choices = choices.replace("，", ",").split(",")
    listed = list(choices) if isinstance(choices, Iterable) else [choices]
    if not all(isinstance(each, str) for each in listed):
        raise OptionError("choices must be a list of phrases. Put a number in quotes.")
    if not (phrases := [" ".join(e.split()) for e in listed if any(map(str.isalnum, e))]):
        raise OptionError("choices has no phrase. Give at least one.")
    return phrases
