"""Chinese in one script throughout, with its own punctuation."""

import functools
import itertools
import re
from dataclasses import replace
from typing import Any

from mlx_speech.core.options import Options
from mlx_speech.core.results import Segment

_FULL_WIDTH = str.maketrans(",.?!:;", "，。？！：；")
_MARKS = re.compile(
    r"(?<=[\u3400-\u9fff”」』）])(?:[,?!:;]|\.(?![.a-zA-Z\d]))|,(?=[\u3400-\u9fff])"
)


def respelled(segment: Segment, options: Options) -> Segment:
    """Traditional if the caller's language is, or else their prompt or hotwords are."""
    if segment.language != "zh":
        return segment
    own = (options.prompt or "") + "".join(phrase for phrase, _ in options.hotwords.wanted)
    traditional = (
        options.script == "Hant" if options.script else _converter("t2s").convert(own) != own
    )

    def spelled(text: str) -> str:
        # Traditional text is simplified first: some of its characters are also Simplified ones.
        simplified = _converter("t2s").convert(text)
        text = _converter("s2tw").convert(simplified) if traditional else simplified
        return _MARKS.sub(lambda mark: mark[0].translate(_FULL_WIDTH), text)

    # A character's form depends on its neighbours, and each stays one character.
    letters = iter(text := spelled(segment.text))
    words = (
        replace(w, word="".join(itertools.islice(letters, len(w.word)))) for w in segment.words
    )
    alternatives = tuple(replace(each, text=spelled(each.text)) for each in segment.alternatives)
    return replace(segment, text=text, words=tuple(words), alternatives=alternatives)


@functools.cache
def _converter(name: str) -> Any:
    import opencc

    return opencc.OpenCC(name)
