"""A transcript as a Word document: a paragraph for each turn, under its speaker and time."""

import io
import re
import unicodedata
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from mlx_speech.core.languages import code_of
from mlx_speech.core.results import Transcript
from mlx_speech.formats.prose import passages

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LONGEST_TITLE = 255
_LEFTWARDS, _EAST_ASIAN = ("ar", "fa", "he", "ps", "sd", "ur", "yi"), ("ja", "ko", "zh")


def write_docx(transcript: Transcript, title: str) -> bytes:
    import docx
    from docx.enum.style import WD_STYLE_TYPE
    from docx.oxml.ns import qn

    document, title = docx.Document(), _NOT_IN_XML.sub("", title)
    about, now = document.core_properties, datetime.now(UTC)
    about.title, about.author, about.comments = title[:_LONGEST_TITLE], "", ""
    about.created = about.modified = now
    heading = document.styles.add_style("Speaker", WD_STYLE_TYPE.PARAGRAPH)
    heading.font.bold = heading.paragraph_format.keep_with_next = True
    heading.paragraph_format.space_after = 0
    document.add_heading(title, 1)
    if language := code_of(transcript.language):  # Word checks the spelling by it.
        about.language = language = _NOT_IN_XML.sub("", language)[:35]
        for default in document.styles.element.xpath("w:docDefaults//w:lang"):
            kind = (
                "bidi"
                if language in _LEFTWARDS
                else "eastAsia"
                if language in _EAST_ASIAN
                else "val"
            )
            default.set(qn(f"w:{kind}"), language)
    for speaker, clock, text in passages(transcript):
        # By its id, since a style by name is looked up among all the others each time.
        document.add_paragraph(
            _NOT_IN_XML.sub("", f"{speaker} ({clock})".strip())
        )._p.style = heading.style_id
        _set_direction(document.add_paragraph(_NOT_IN_XML.sub("", text)), text, language)
    document.save(file := io.BytesIO())
    return file.getvalue()


def _set_direction(paragraph: Any, text: str, language: str | None) -> None:
    """Word does not tell it from the text, and would put an Arabic full stop at the wrong end."""
    from docx.oxml import OxmlElement

    kinds = Counter(map(unicodedata.bidirectional, text))
    if kinds["R"] + kinds["AL"] > (0 if language in _LEFTWARDS else kinds["L"]):
        paragraph._p.get_or_add_pPr().append(OxmlElement("w:bidi"))
        for run in paragraph.runs:
            run.font.rtl = True
