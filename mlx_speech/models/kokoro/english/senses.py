"""Which of its two sounds a word has: by its part in the clause, or by the sentence's subject."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mlx_speech.core.wordlists import word_set
from mlx_speech.text.reading.english import grammar
from mlx_speech.text.reading.english.grammar import Role

Entry = Mapping[str, str | None]


class Sense(NamedTuple):
    """A meaning that grammar does not show."""

    american: str
    british: str
    cue: str
    """Searched for in the sentence, where `@` stands for the word."""
    as_verb: bool = False


_METAL = (
    r"(made|levels?|traces?|lumps?|tons?|pounds?|amounts?|block|sheets?|free) of @|(with|like|to|"
    r"heavy as|molten|pencil|contains?|contained|containing|tested for) @|@ (pipes?|paint|"
    r"poison\w*|pencils?|weights?|shot|bullets?|acid|ore|exposure|levels?|content|free|based|"
    r"lined|balloon|contamination|solder|crystal|mines?|roof)\b|"
    r"(?<!the )(?<!a )@(?! to ).*\b(ELEMENT)\b|\b(ELEMENT)\b.*(?<!the )(?<! a )@"
).replace("ELEMENT", r"metals?|zinc|copper|mercury|tin|iron|arsenic|cadmium|toxic|gasoline|blood")
_RIP = (
    r"wear and @|@ (in|along|across|on) (?!(\w+ )?eyes?\b)|(muscle|ligament|tendon|acl|rotator cuff"
    r"|meniscus|retinal|mend\w*( \w+)?|repair\w*( \w+)?|patch\w*( \w+)?) @"
)
_BENDING = (
    r"(take|takes|took|taking|gave|made|with)( \w+)? a (\w+ )?@(?! (and|tie))|(deep|low|final|"
    r"polite|slight|ship's|port|starboard) @|"
    r"\b(ship|boat|stern|deck|vessel|yacht|canoe|audience|stage)\b"
)
_SENSES = {
    "lead": Sense("lˈɛd", "lˈɛd", _METAL),
    "tear": Sense("tˈɛɹ", "tˈɛː", _RIP),
    "bow": Sense("bˈW", "bˈW", _BENDING),
    "bass": Sense(
        "bˈæs",
        "bˈas",
        r"\b(fish\w*|caught|catch\w*|lakes?|rivers?|pond|trout|bait|anglers?|grill\w*|fillets?|"
        r"reeled|hooked)\b|(sea|striped|\w+mouth) @",
    ),
    "row": Sense(
        "ɹˈW",
        "ɹˈW",
        r"(furious|blazing|bitter|heated|huge|terrible|political|diplomatic|family|almighty) @"
        r"|(?<!in a )@ (over|about|erupted|broke out)|(had|having|have|after) a (\w+ )?@ with",
    ),
    "minute": Sense(
        "mInˈut",
        "mInjˈuːt",
        r"@ (amounts?|details?|quantit\w+|traces?|particles?|differences?|fractions?|variations?|"
        r"cracks?|organisms?|specks?|doses?)\b|(so|too|very|most|is|are|were) @",
    ),
    "resume": Sense("ɹˈɛzəmˌA", "ɹˈɛzjuːmA", r"(a|my|your|his|her|their|the|updated) @"),
    "wound": Sense("wˈund", "wˈuːnd", r"(to|can|could|will|would|may|might|not) @", as_verb=True),
}
# The dictionary's other sound of these is rare, or is that of a sense above.
_USUAL_KEY = {"bass": "ADJ", "minute": "DEFAULT", "arithmetic": "DEFAULT", "arsenic": "DEFAULT"}
_USUAL_KEY |= dict.fromkeys(("lunged", "cleanly", "invalid", "closer", "incorporate"), "DEFAULT")
_ADJECTIVES = word_set("close content")
"""Nouns of another sound that are as often adjectives."""
_ACCUSTOMED = grammar.ARTICLES | grammar.OBJECTS | grammar.POINTERS
_SELDOM_NOUNS = word_set("read live")


def keyed(entry: Entry, words: Sequence[str], index: int, stem: str) -> str:
    """The entry's sound for this word of a sentence. stem: the word that it is filed under."""
    role, word = grammar.role_of(words, index), words[index]
    if word != stem and word.endswith(("ed", "ing")):
        role = "VERB"
    keys = [_USUAL_KEY[stem]] if stem in _USUAL_KEY else _keys(role, words, index)
    return next(filter(None, map(entry.get, [*keys, "DEFAULT"])))


def _keys(role: Role, words: Sequence[str], index: int) -> list[str]:
    word, (last, following) = words[index], (["", *words][index], [*words, ""][index + 1])
    if word == "used":  # "I used to", but "it is used to cut".
        is_passive = role == "ADV" and [*words, "", ""][index + 2] not in _ACCUSTOMED
        is_passive &= not [*words, "", ""][index + 2].endswith("ing")
        return ["VBD"] * (following == "to" and not is_passive and role not in ("NOUN", "ADJ"))
    if word == "that":
        return ["DT"] * (last in grammar.PREPOSITIONS or not following.isalpha() or not index)
    if word == "learned":
        return ["ADJ"] * (last in grammar.ARTICLES or last == "very")
    if word == "close" and role != "ADV":
        if following in ("to", "by", "enough", "behind", "together") and role != "VERB":
            return []
        if role in ("NOUN", "ADJ"):
            return ["NOUN"] * (role == "NOUN" and last in ("the", "a", "at", "its"))
    if word == "content" and following in ("with", "to") and last not in grammar.ARTICLES:
        return []
    match role:
        case "VERB":
            return ["VERB", "VBD"] if word == "wound" else ["VERB"]
        case "VBD":
            return ["VBD", "VERB"]
        case "ADV":  # After "is" and its like.
            return ["ADV", "ADJ"] + ["NOUN"] * (word not in _ADJECTIVES)
        case _:
            return [] if word in _SELDOM_NOUNS else [role, "NOUN", "ADJ"]


def by_sense(words: Sequence[str], index: int, stem: str, *, british: bool) -> str | None:
    if not (sense := _SENSES.get(stem)):
        return None
    is_plain = stem == "lead" and [*words, ""][index + 1].startswith(("poison", "paint", "pipe"))
    if not (sense.as_verb or is_plain) and grammar.role_of(words, index) in ("VERB", "VBD"):
        return None
    sentence = " ".join([*words[:index], "@", *words[index + 1 :]])
    if not re.search(rf"(?:^|(?<= ))(?:{sense.cue})", sentence):
        return None
    return sense.british if british else sense.american
