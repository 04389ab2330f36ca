"""What a reader says aloud of a Markdown document."""

import re

from mlx_speech.core.speaking import WORD_MARKUP, is_link

_FRONT_MATTER = re.compile(r"\A---\n(?:\w+:.*\n|[ -].*\n)+?---\n")


def prose_of(document: str) -> str:
    """A paragraph for each block. Addresses, images and blocks of code are left out."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt().enable(["table", "strikethrough"])
    # Phonemes are written as a link is, and stay.
    document = WORD_MARKUP.sub(lambda m: m[0] if is_link(m[2]) else f"\\{m[0]}", document)
    blocks = [each.children for each in parser.parse(_FRONT_MATTER.sub("", document))]
    return "\n\n".join(
        "".join(
            each.content if each.type in ("text", "code_inline") else " " * ("break" in each.type)
            for each in block
        )
        for block in blocks
        if block
    )
