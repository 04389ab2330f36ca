"""The tags and escapes of SubRip, WebVTT and ASS: a cue's markup to text and tags, and back."""

import html
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mlx_speech.text.breaks import single_spaced

_HTML_TAG = r"</?(?:[bius]|font|span|ruby|c)(?:\.[^\s<>]*)?(?:\s+[\w-]+\s*=[^<>\n]*)?\s*>"
_READINGS = r"<r[tp]\b[^<>]*>[^<>]*(?:</r[tp]>)?"  # A ruby's, which are not said twice.
CLOCK_TAG = r"<[\d:]+\.\d+>"
VOICE = re.compile(r"<v(?:\.[^\s<>]*)?[^\S\n]+([^<>\n]+)>")
_DRAWING = r"\{(?=[^{}]*\\p[1-9])[^{}]*\}[^{]*"
_BREAK, _WINDOWS_PATH = re.compile(r"<br\s*/?>", re.I), re.compile(r"\b[A-Za-z]:\\")
# SubRip has no escapes. An invisible word joiner stops a tag, entity or arrow from forming.
_JOINER = "\u2060"
_SRT_MARKUP = re.compile(r"(<(?=[A-Za-z/!])|\{(?=\\|/?[biuBIU]\})|--(?=>)|&(?=#?\w+;)|\\(?=[Nnh]))")
_SRT_ESCAPE = re.compile(rf"(<|\{{|--|&|\\){_JOINER}")
_ASS_ESCAPES = {"N": "\n", "n": " ", "h": "\u00a0", _JOINER: "\\"}


class Tag(NamedTuple):
    offset: int
    """In the text without its tags."""
    markup: str


@dataclass(frozen=True)
class Dialect:
    name: str
    tag: re.Pattern[str]
    unescape: Callable[[str], str]
    escape: Callable[[str], str]
    switch: Callable[[str, bool], str]
    """The tag that turns `i`, `b` or `u` on or off."""

    def parse(self, markup: str) -> tuple[str, list[Tag]]:
        opening, *rest = self.tag.split(markup)
        texts = [self.unescape(each) for each in (opening, *rest[1::2])]
        offsets = itertools.accumulate(map(len, texts))
        return "".join(texts), list(map(Tag, offsets, rest[::2]))

    def plain(self, markup: str) -> str:
        return tidied(self.parse(markup)[0])

    def write(self, text: str, tags: Iterable[Tag]) -> str:
        parts, done = list[str](), 0
        for offset, markup in tags:
            parts += self.escape(text[done:offset]), markup
            done = offset
        return "".join([*parts, self.escape(text[done:])])


def tidied(text: str) -> str:
    return "\n".join(filter(None, map(single_spaced, text.splitlines())))


def voice_in(markup: str) -> str | None:
    found = VOICE.search(markup)
    return (" ".join(html.unescape(found[1]).split()) or None) if found else None


def _from_srt(text: str) -> str:
    text = _BREAK.sub("\n", text)
    if not _WINDOWS_PATH.search(text):
        text = text.replace("\\N", "\n").replace("\\h", "\u00a0")
    return _SRT_ESCAPE.sub(r"\1", text)


def _from_ass(text: str) -> str:
    return re.sub(rf"\\([Nnh{{}}{_JOINER}])", lambda m: _ASS_ESCAPES.get(m[1], m[1]), text)


def _to_ass(text: str) -> str:
    """Braces as libass escapes them. A backslash has no escape, so it gets the joiner."""
    return re.sub("[{}]", r"\\\g<0>", text.replace("\\", f"\\{_JOINER}")).replace("\n", "\\N")


def _html_switch(kind: str, on: bool) -> str:
    return f"<{kind}>" if on else f"</{kind}>"


SRT = Dialect(
    "srt",
    re.compile(rf"({_HTML_TAG}|{_READINGS}|\{{\\[^{{}}\n]*\}}|\{{/?[biu]\}})", re.I),
    _from_srt,
    lambda text: _SRT_MARKUP.sub(rf"\1{_JOINER}", text),
    _html_switch,
)
VTT = Dialect(
    "vtt",
    re.compile(rf"({_HTML_TAG}|{_READINGS}|{CLOCK_TAG}|</?(?:v|lang)\b[^<>\n]*>)", re.I),
    lambda text: html.unescape(_BREAK.sub("\n", text)),
    lambda text: html.escape(text, quote=False),
    _html_switch,
)
ASS = Dialect(
    "ass",
    re.compile(rf"((?<!\\)(?:{_DRAWING}|\{{[^{{}}]*\}}))"),
    _from_ass,
    _to_ass,
    lambda kind, on: f"{{\\{kind}{on:d}}}",
)
DIALECTS = {each.name: each for each in (SRT, VTT, ASS)}
