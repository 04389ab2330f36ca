"""The language of a text."""

import functools
from typing import Any


def language_odds(text: str) -> dict[str, float]:
    """Each language's probability, the likeliest first."""
    return dict(_identifier().rank(text))


@functools.cache
def _identifier() -> Any:
    from py3langid import langid

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
