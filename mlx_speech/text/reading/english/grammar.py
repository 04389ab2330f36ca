"""The part that a word plays in its clause, judged by the words around it.

Only words with two sounds are asked about. The names are the keys of misaki's dictionary.
"""

from collections.abc import Sequence
from typing import Literal

from mlx_speech.core.wordlists import word_set

Role = Literal["VERB", "VBD", "NOUN", "ADJ", "ADV"]

ARTICLES = word_set("a an the my your his our their its every no another whose")
POINTERS = word_set(
    "this that these those her some any each all both many much more most few fewer several such "
    "other what which enough either neither less"
)
NUMBERS = word_set(
    "one two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty "
    "fifty sixty hundred thousand million"
)
SINGULAR_SUBJECTS = word_set("he she it who nobody somebody someone everyone everybody anyone")
SUBJECTS = SINGULAR_SUBJECTS | word_set("i we they you")
OBJECTS = word_set(
    "me him them us it you myself yourself himself herself itself ourselves themselves "
    "everything anything something nothing"
)
MODALS = word_set(
    "can cannot could will would shall should may might must do does did can't couldn't won't "
    "wouldn't shan't shouldn't mustn't don't doesn't didn't let's"
)
HAVE = word_set("have has had having haven't hasn't hadn't")
BE = word_set(
    "am is are was were be been being isn't aren't wasn't weren't i'm it's he's she's that's "
    "there's what's"
)
PREPOSITIONS = word_set(
    "of in on at by for with from into onto about over under through between among against "
    "without within during toward towards upon per across behind near like than despite around "
    "along beyond beside inside outside above below via"
)
CONJUNCTIONS = word_set(
    "and or but nor if when while because although though unless until since as so where whether "
    "whenever once before after how why yet"
)
ADVERBS = word_set(
    "not never always also just often still ever already then sometimes usually seldom even now "
    "soon only please first next again therefore however instead almost later rather today"
)
NAMED_BY_A_LETTER = word_set(
    "plan vitamin type grade class option exhibit appendix section part point group series "
    "hepatitis letter model team figure table an"
)
OPENERS = (
    ARTICLES | POINTERS | SUBJECTS | MODALS | HAVE | BE | PREPOSITIONS | CONJUNCTIONS | ADVERBS
) | word_set("there here nothing everything meanwhile yes to last let")
"""Words that show a new sentence after an abbreviation's full stop, as a name would not."""

_SUBORDINATING = CONJUNCTIONS - {"and", "or"}
_PARTICLES = word_set("up down out off away back apart together open aloud")
_FUNCTION_WORDS = OPENERS | OBJECTS | _PARTICLES
_LINKS = word_set(
    "very too quite so how feel feels felt seem seems seemed stay stays stayed remain remains "
    "remained look looks looked become becomes became get gets got getting go goes went going gone "
    "come comes came coming keep kept stand stood sit sat pretty"
)
_CAUSATIVES = word_set("let lets make makes made help helps helped watch watched saw heard")
_TAKE_TO_AS_A_PREPOSITION = word_set(
    "listen listens listened listening next close due prior access according exposed exposure "
    "moved reduced relating related similar damage thanks addition"
)
_PASTS = word_set(
    "said took gave got made went came saw found told thought knew felt left kept held brought "
    "bought caught sold sent spent built lost won paid met ran sat stood wrote spoke broke chose "
    "drove ate fell grew threw drew flew blew wore tore rose began became slid shook struck swept "
    "slept heard led hung"
)
_VERBS = word_set(
    "take give get make need want see find keep put check add buy sell bring send show provide "
    "include contain offer require remove avoid create play wear hold save watch enjoy like love "
    "eat grow write build rinse reduce"
)
_ADJECTIVES = word_set(
    "new old good bad big small large little long short high low great real main own same whole "
    "last best worst strong heavy light cold hot warm fresh deep wide poor rich fair full free "
    "early late single rough sharp red white black dark dry wet fine perfect common public prime "
    "simple huge tiny daily lovely second third human"
)
_ADJECTIVE_ENDINGS = ("ous", "ful", "ive", "ical", "ial", "able", "ible", "less", "tic", "ary")
_PLURALS = word_set("people children men women police staff")
_NOT_ADVERBS = word_set("family supply july italy reply ally assembly daily early lovely friendly")
_OF_THE_PAST = word_set("yesterday ago last once earlier recently just never already then was were")
_OF_THE_PRESENT = word_set(
    "every usually often always daily whenever sometimes nowadays now rarely seldom generally if "
    "is are am do don't can will"
)


def role_of(words: Sequence[str], index: int) -> Role:
    """words: a sentence in lower case, with each mark as a word of its own."""
    first = max((n + 1 for n in range(index) if not words[n][0].isalpha()), default=0)
    stop = next((n for n in range(index, len(words)) if not words[n][0].isalpha()), len(words))
    before, after = list(words[first:index]), list(words[index + 1 : stop])
    adverb = False
    while before and _is_adverb(before[-1]) and not ARTICLES & {*before[-2:-1]}:
        adverb |= before.pop() not in ("first", "next", "only", "later")
    role = _role(before, words[index], after, adverb)
    return "VBD" if role == "VERB" and _is_past(before, after, words) else role


def _role(before: list[str], word: str, after: list[str], adverb: bool) -> Role:
    earlier, last = ["", "", *before][-2:]
    following = after[0] if after else ""
    nominal: Role = "ADJ" if _is_content(following) and not _is_finite(following) else "NOUN"
    has_object = following in ARTICLES or following in OBJECTS
    inflected = _ends_in_s(word)
    if (last, word) == ("long", "live"):
        return "VERB"
    if last in ARTICLES or (last.endswith("'s") and last not in BE | MODALS):
        return nominal
    if last in BE or last in _LINKS or last.endswith("'re"):
        return "NOUN" if inflected else "VBD" if word == "read" else "ADV"
    if last in HAVE or last.endswith("'ve"):
        return "VBD" if has_object or word == "read" or adverb else nominal
    if last in MODALS or last.endswith(("'ll", "'d")) or last in SUBJECTS:
        given = last in ("it", "you") and earlier and _takes_an_object(earlier)
        return nominal if given and not has_object else "VERB"
    if last == "to":
        is_preposition = inflected or earlier in _TAKE_TO_AS_A_PREPOSITION or following == "of"
        return nominal if is_preposition and not has_object else "VERB"
    if last in PREPOSITIONS or last in NUMBERS:
        return nominal
    if last in ("that", "which") and before[1:] and earlier not in PREPOSITIONS:
        is_relative = _is_content(earlier) and not _takes_an_object(earlier)
        return "VERB" if is_relative and not _is_auxiliary(following) else nominal
    if last in ("this", "that") and inflected:
        return "VERB"
    if inflected and not last:
        return "NOUN"
    if last in POINTERS or _is_adjective(last):
        return "VERB" if has_object and not _is_adjective(last) else nominal
    if _is_auxiliary(following) or following == "of":
        return "NOUN"
    opened = max((n for n, each in enumerate(before[:-1]) if each in _SUBORDINATING), default=-1)
    before = before[opened + 1 :]
    if has_object or following in ("her", "that", "these", "those", "all", "how", "what"):
        return "VERB" if has_object or not _has_a_verb(before) else "NOUN"
    if not last or last in CONJUNCTIONS:
        return _opening(before, word, after, adverb) or nominal
    if _awaits_a_verb(before) or (adverb and not _has_a_verb(before)):
        return "VERB"
    if _takes_an_object(last) or _has_a_verb(before) or _has_a_verb(after):
        return nominal
    # Nothing else in the clause is a verb, so this is, if it agrees with what could be a subject.
    plural = any(_ends_in_s(each) or each in _PLURALS or each == "and" for each in before)
    agrees = not _ends_in_s(last) if inflected else plural
    return "VERB" if agrees or word in ("read", "wound", "dove") else nominal


def _opening(before: list[str], word: str, after: list[str], adverb: bool) -> Role | None:
    """At the start of a clause, or after a conjunction."""
    following = after[0] if after else ""
    if before and before[-1] in ("and", "or", "but") and before[1:]:
        joined = before[:-1]
        if following in _PARTICLES or (word == "read" and _has_a_verb(joined)):
            return "VERB"
        if {*joined[-3:-1]} & (MODALS | SUBJECTS | {"to"}) and not {*joined[-1:]} & BE:
            return None if BE & {*joined[-2:]} else "VERB"
        return "VERB" if adverb or following in POINTERS else None
    if _ends_in_s(word) or _has_a_verb(after):
        return None
    if word == "live" and _is_content(following) and following not in ("well", "long", "life"):
        return None  # It takes no object.
    return "VERB" if after or adverb or word == "read" else None


def _awaits_a_verb(before: list[str]) -> bool:
    """As after "can the students" or "let the water"."""
    for index, word in reversed(list(enumerate(before))):
        asks = word in MODALS | HAVE and (not index or before[index - 1] in CONJUNCTIONS | POINTERS)
        if asks or word in _CAUSATIVES:
            return index < len(before) - 1 and (asks or word.startswith(("let", "help")))
        if _takes_an_object(word) or _is_auxiliary(word):
            break
    return False


def _is_past(before: list[str], after: list[str], sentence: Sequence[str]) -> bool:
    """Of a verb whose spelling does not show it."""
    governors = (w for w in reversed(before) if _is_auxiliary(w) or w == "to" or _is_finite(w))
    governor, last = next(governors, ""), before[-1] if before else ""
    near = last in ("and", "or", "but") or governor == last or _awaits_a_verb(before)
    near |= before[-2:-1] == [governor] and last in SUBJECTS
    if governor and near:
        return governor in HAVE or _is_past_tense(governor)
    if not last or last in CONJUNCTIONS or last.endswith(("'ll", "'d")):
        return False
    if last in SINGULAR_SUBJECTS - {"who"}:
        return True
    past = sum(word in _OF_THE_PAST or _is_past_tense(word) for word in sentence)
    present = sum(word in _OF_THE_PRESENT for word in sentence)
    is_singular = _is_content(last) and not (_ends_in_s(last) or last in _PLURALS)
    return is_singular or past > present or (past == present and last != "you")


def _has_a_verb(words: list[str]) -> bool:
    """In this clause: a conjunction or a relative pronoun begins another."""
    clause: list[str] = []
    for word in words:
        if word in _SUBORDINATING or word in ("that", "which", "who"):
            break
        clause.append(word)
    pairs = zip(["", *clause], clause, strict=False)
    return any(
        (a in SUBJECTS and _is_content(b)) or (_is_finite(b) and a not in ARTICLES | PREPOSITIONS)
        for a, b in pairs
        if a != "to"
    )


def _is_auxiliary(word: str) -> bool:
    return word in MODALS or word in BE or word in HAVE


def _is_past_tense(word: str) -> bool:
    is_regular = word.endswith("ed") and len(word) > 3 and not word.endswith(("eed", "hundred"))
    return word in _PASTS or is_regular


def _is_finite(word: str) -> bool:
    return _is_auxiliary(word) or _is_past_tense(word) or word.removesuffix("s") in _VERBS


def _takes_an_object(word: str) -> bool:
    is_verb = _is_finite(word) or (word.endswith("ing") and len(word) > 5)
    return word in PREPOSITIONS or (is_verb and not _is_auxiliary(word))


def _is_content(word: str) -> bool:
    return bool(word) and word not in _FUNCTION_WORDS and not _is_adverb(word)


def _is_adverb(word: str) -> bool:
    return word in ADVERBS or (word.endswith("ly") and len(word) > 4 and word not in _NOT_ADVERBS)


def _is_adjective(word: str) -> bool:
    return word in _ADJECTIVES or (word.endswith(_ADJECTIVE_ENDINGS) and len(word) > 6)


def _ends_in_s(word: str) -> bool:
    return word.endswith("s") and len(word) > 3 and not word.endswith(("ss", "us", "is", "'s"))
