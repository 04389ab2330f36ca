""" "Config dot yaml" and "ann at example dot com", as what they name."""

import re

from mlx_speech.text.dictation.items import Item, rewritten, touch
from mlx_speech.text.dictation.window import Step, Window

_SIGNS = {"dot": ".", "at": "@", "at_sign": "@", "slash": "/", "underscore": "_", "dash": "-"}
_NAME = re.compile(r"[\w.@/-]+")
_LONGEST = 31  # Words.


def addresses(window: Window) -> Step | None:
    """The longest run of names, with a spoken sign between each two, that is one."""
    table, heard, parts, found = window.table, list[Item](), list[str](), None
    for item in window.ahead():
        # A model may take a name's end for a clause's.
        if heard and not (touch(heard[-1], item) or (heard[-1].closing == "," and len(heard) % 2)):
            break
        if len(heard) % 2:
            part = next((s for kind, s in _SIGNS.items() if table.has(kind, item.letters)), "")
        else:
            part = item.core if _NAME.fullmatch(item.letters) else ""
        if not part or len(heard) == _LONGEST:
            break
        heard, parts = [*heard, item], [*parts, part]
        if len(heard) % 2 and heard[1:] and (text := _address(window, heard, "".join(parts))):
            found = len(heard), rewritten(heard, text)
        if item.ends_sentence:
            break
    return found


def _address(window: Window, heard: list[Item], text: str) -> str | None:
    table = window.table
    found = re.fullmatch(r"(?:([^@/]+)@)?([^@/]+)\.(\w+)(/[^@]+)?", text)
    if not found or table.has("determiner", heard[0].letters):
        return None
    mailbox, name, ending, path = found.groups("")
    context, is_domain = window.around(len(heard)), table.has("domain", ending.lower())
    if table.shows("no_address", context):
        return None
    if table.has("word_too", ending.lower()) and not (mailbox or path or "." in name):
        return None
    if not is_domain:
        is_file = table.has("extension", ending.lower()) and not (mailbox or path)
        return f"{name.lower() if name.istitle() else name}.{ending.lower()}" if is_file else None
    if any(table.has("at", each.letters) for each in heard[1::2]):
        # "Look at example dot com" has no mailbox.
        named = mailbox.istitle() and not window.opens_sentence
        likely = named or not mailbox.isalpha() or table.shows("mailbox", context)
        if not likely or table.has("no_mailbox", mailbox.lower()) or name.lower()[:4] == "www.":
            return None
    return text.lower()
