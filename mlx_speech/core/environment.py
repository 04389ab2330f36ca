"""Switches in the environment."""

import os
import sys


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")


def how_to_install(extra: str) -> str:
    if extra == "coreml" and sys.version_info >= (3, 14):
        return "It has no build for this Python: install '.[coreml]' under Python 3.13."
    return f"In the checkout, run `pip install '.[{extra}]'`."
