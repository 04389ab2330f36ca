"""A subtitle file keeps its ways through a save: its line ends, encoding, clocks and spacing."""

import codecs
import contextlib
import re

from mlx_speech.editor.merging import stretches

_CLOCK = re.compile(r"(\d+(?::\d+){1,2}(?:[.,]\d+)?)")
_MARKED = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def in_its_layout(text: str, before: str, after: str) -> str:
    """text: the file's. before: how we would write that. after: how we would write it now."""
    lines: list[str] = []
    usual, changed, stored = (each.split("\n") for each in (before, after, text))
    for old, new, own in stretches(usual, changed, stored, key=_gist):
        if len(old) == len(new) == len(own):
            lines += map(_line, old, new, own)
        else:
            lines += own if new == old else new
    return "\n".join(lines)


def _gist(line: str) -> str:
    """Without its spaces, and the zeros that a clock may open or end with."""
    bare = _CLOCK.sub(lambda clock: clock[0].replace(",", ".").lstrip("0:").rstrip("0"), line)
    return "".join(bare.split())


def _line(old: str, new: str, own: str) -> str:
    """Only those of its clocks change that have to."""
    parts = [_CLOCK.split(each) for each in (old, new, own)]
    if new == old or len(set(map(len, parts))) > 1:
        return own if new == old else new
    return "".join(c if a == b else _like(b, c) for a, b, c in zip(*parts, strict=True))


def _like(new: str, own: str) -> str:
    if _CLOCK.fullmatch(new) and _CLOCK.fullmatch(own) and own.count(":") == 1:
        return new.removeprefix("00:") if new.count(":") == 2 else new
    return new


def in_its_encoding(text: str, stored: bytes, named: str | None) -> bytes:
    """UTF-8, if its own cannot hold what was typed."""
    mark = next((each for each in _MARKED if stored.startswith(each)), b"")
    for encoding in [_MARKED[mark]] if mark else ["utf-8", named or "cp1252"]:
        with contextlib.suppress(UnicodeError):
            line_end = re.search(r"\r\n?|\n", stored.decode(encoding))
            return mark + text.replace("\n", line_end[0] if line_end else "\n").encode(encoding)
    return text.encode(errors="replace")
