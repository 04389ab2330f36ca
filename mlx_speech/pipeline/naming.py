"""Where a reading has a near miss of a hotword or of an earlier name, the audio decides."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mlx_speech.core.hotwords import Hotlist
from mlx_speech.core.results import Segment
from mlx_speech.core.weights import log_odds, probability_of
from mlx_speech.models.protocols import Edit, Heard, Scorer
from mlx_speech.pipeline.lexicon import Lexicon, Match
from mlx_speech.pipeline.spelled import Spelled
from mlx_speech.text.frequency import EVERYDAY, has_list, zipf
from mlx_speech.text.identify import language_of
from mlx_speech.text.words import WORD, spelling

_FITTED_SIZE, _SMALLEST_SIZE = 1000, 10  # Of a list. In a shorter one each phrase is likelier.
_LEAST_ODDS = -0.5  # A little under even, since a false match often replaces a wrong word.
_MOST_GAINED = 4.5  # By how much the audio can raise the log odds.
_RAREST = 1.5  # On the Zipf scale. A phrase that no list has is no likelier for it.
_PLAIN_NATS = 9.0  # A model so sure of its words is not asked again, whatever the phrase.
_MOST_A_WORD = 0.25  # Near misses that are scored, for each word of a reading.
_LISTED = 0.97  # How often a listed phrase is right where the model wrote it unasked.
_CASE_NATS = 3.0  # What a listed capital on an everyday word may cost.
_ONE_NAME_NATS, _ONE_NAME_LIKENESS, _KNOWN_NAME = 6.0, 0.8, 2.5


class Candidate(NamedTuple):
    segment: int
    match: Match
    features: dict[str, float]
    odds: float
    """Its logarithm, by the text alone until the audio is asked."""
    text: str = ""
    """The phrase as it would be written."""
    cost: float = 0.0
    """By how many nats the model prefers its own words."""


class Naming:
    """For one clip's segments."""

    def __init__(self, scorer: Scorer, heard: Heard, segments: Sequence[Segment]) -> None:
        self._scorer, self._heard = scorer, heard
        self._spelled = [Spelled(each, scorer) for each in segments]

    @property
    def segments(self) -> list[Segment]:
        return [each.segment for each in self._spelled]

    @functools.cached_property
    def _language(self) -> str | None:
        return _language_of(self.segments)

    def take_hotwords(self, hotwords: Hotlist) -> None:
        lexicon = _lexicon(hotwords)
        listed = list(self._listed(lexicon))
        share = max(len(lexicon.phrases), _SMALLEST_SIZE) / _FITTED_SIZE
        needed = _LEAST_ODDS + math.log(share) / (1 if share > 1 else 2)
        near = self.scored(self.hopeful(self.near_misses(lexicon), needed))
        asked = self.scored([each for each in listed if not each.text])
        self._write(
            [each._replace(odds=each.odds - needed) for each in near if each.odds > needed]
            + [each for each in listed if each.text]
            + [each._replace(odds=0.0) for each in asked if each.cost < _CASE_NATS]
        )

    def take_names(self, earlier: Sequence[str], hotwords: Hotlist) -> list[str]:
        """A rare name takes its first spelling, if the audio allows. Returns all so far."""
        own = names_in(self.segments)
        if not own:
            return list(earlier)
        order = {name: rank for rank, name in enumerate(dict.fromkeys([*earlier, *own]))}
        lexicon, found = Lexicon(list(order)), []
        for index, spelled in enumerate(self._spelled):
            kept = {each.start for each in _lexicon(hotwords).listed(spelled.text)}
            words = (each for each in WORD.finditer(spelled.text) if each[0] in own)
            places = [each.span() for each in words if each.start() not in kept]
            for match in lexicon.near(spelled.text, places):
                word = spelled.text[match.start : match.stop]
                if (
                    match.likeness >= _ONE_NAME_LIKENESS
                    and order[match.phrase] < order.get(word, len(order))
                    and zipf(word, self._language) <= zipf(match.phrase, self._language) + 0.5
                    # One may be the other with an ending.
                    and not (word.startswith(match.phrase) or match.phrase.startswith(word))
                ):
                    found.append(self._candidate(index, match))
        supported = (each for each in self.scored(found) if each.cost < _ONE_NAME_NATS)
        self._write(each._replace(odds=0.0) for each in supported)
        return list(dict.fromkeys([*earlier, *names_in(self.segments)]))

    def _listed(self, lexicon: Lexicon) -> Iterator[Candidate]:
        """With its text, unless that would change everyday words."""
        for index, spelled in enumerate(self._spelled):
            for match in lexicon.listed(spelled.text):
                own, phrase = spelled.text[match.start : match.stop], match.phrase
                if own.lower() == phrase or spelled.text.startswith(phrase, match.start):
                    text = own
                else:
                    rare = min(self._commonness(own)) < EVERYDAY and len(spelling(own)) > 3
                    text = _cased(phrase, own)[0] if rare else ""
                yield Candidate(index, match, {}, math.log(_LISTED / (1 - _LISTED)), text)

    def near_misses(self, lexicon: Lexicon) -> Iterator[Candidate]:
        for index, spelled in enumerate(self._spelled):
            listed = list(lexicon.listed(spelled.text))
            places = [
                (start, stop)
                for start, stop in lexicon.places(spelled.text)
                if not any(m.start <= start and stop <= m.stop + len("'s") for m in listed)
                and spelled.logprob(start, stop) < -math.exp(-_PLAIN_NATS)
            ]
            for match in lexicon.near(spelled.text, places):
                # A listed phrase gives way only to one that holds it.
                under = (m.phrase for m in listed if m.start < match.stop and match.start < m.stop)
                if all(spelling(each) in spelling(match.phrase) for each in under):
                    yield self._candidate(index, match)

    def hopeful(self, candidates: Iterable[Candidate], needed: float) -> list[Candidate]:
        """The best of those whose log odds could come to `needed`."""
        found = [each for each in candidates if each.odds > needed - _MOST_GAINED]
        words = sum(len(each.text.split()) for each in self._spelled)
        return sorted(found, key=lambda c: -c.odds)[: 3 + int(_MOST_A_WORD * words)]

    def _commonness(self, text: str) -> list[float]:
        words = WORD.findall(text)
        if not has_list(self._language):
            return [max(EVERYDAY, zipf(each, None)) for each in words]
        return [zipf(each, self._language) for each in words] or [0.0]

    def _candidate(self, index: int, match: Match) -> Candidate:
        spelled = self._spelled[index]
        own = spelled.text[match.start : match.stop]
        whole = own + "s" * spelled.text.startswith("s", match.stop)
        logprob = min(spelled.logprob(match.start, match.stop), -1e-6)
        features = {
            "unlikeness": 1 - match.likeness,
            "letters": math.log(len(spelling(match.phrase))),
            "rarest heard": min(self._commonness(whole)),
            "phrase": max(_RAREST, min(self._commonness(match.phrase))),
            "sureness": max(0.0, logprob - math.log(-math.expm1(logprob))),
            "stem": float(whole != own),
        }
        return Candidate(
            index, match, features, log_odds(f"misses by {self._scorer.kind}", features)
        )

    def _costing(self, candidate: Candidate, nats: float) -> Candidate:
        if not candidate.match.listed:
            features = candidate.features | {"root of cost": math.sqrt(max(0.0, nats + 3))}
            odds = log_odds(f"names by {self._scorer.kind}", features)
            candidate = candidate._replace(features=features, odds=odds)
        return candidate._replace(cost=nats)

    def scored(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """With their text and their real odds. A model may know a name in another case."""
        asked: list[tuple[Candidate, list[tuple[str, Edit]], Edit]] = []
        for each in candidates:
            spelled, (start, stop, phrase, *_) = self._spelled[each.segment], each.match
            before = sum(len(s.segment.tokens) for s in self._spelled[: each.segment])
            texts = _cased(phrase, spelled.text[start:stop])[: 1 if each.match.listed else None]
            edits = ((text, spelled.edit(start, stop, text)) for text in texts)
            if ways := [(text, edit.after(before)) for text, edit in edits if edit]:
                tokens = spelled.segment.tokens[spelled.tokens_under(start, stop)]
                asked.append((each, ways, ways[0][1]._replace(tokens=tokens)))
        if not asked:
            return []
        every = list({e: 0 for _, ways, own in asked for e in (own, *(e for _, e in ways))})
        scores = dict(
            zip(every, self._scorer.edited(self._heard, self.segments, every), strict=True)
        )
        found = []
        for each, ways, own in asked:
            text, best = max(ways, key=lambda way: scores[way[1]])
            written = text if each.match.phrase.islower() else each.match.phrase
            found.append(self._costing(each, scores[own] - scores[best])._replace(text=written))
        return found

    def _write(self, candidates: Iterable[Candidate]) -> None:
        """Of those that overlap, the likeliest. A longer phrase beats one that is written in it."""
        taken: list[Candidate] = []
        ranked = sorted(candidates, key=lambda c: (c.match.listed, -c.odds, -len(c.match.phrase)))
        for new in ranked:
            rivals = (old.match for old in taken if old.segment == new.segment)
            if all(m.stop <= new.match.start or new.match.stop <= m.start for m in rivals):
                taken.append(new)
        for index, match, _, odds, text, _ in sorted(taken, key=lambda c: -c.match.start):
            sure = probability_of(odds)
            segment = self._spelled[index].with_text(match.start, match.stop, text, sure)
            self._spelled[index] = Spelled(segment, self._scorer)


def names_in(segments: Sequence[Segment]) -> list[str]:
    """The rare words with a capital."""
    words = (word for each in segments for word in WORD.findall(each.text))
    long = [word for word in words if word[0].isupper() and len(word) > 3]
    language = _language_of(segments) if long else None
    return [word for word in long if has_list(language) and zipf(word, language) < _KNOWN_NAME]


def _language_of(segments: Sequence[Segment]) -> str:
    return segments[0].language or language_of("".join(each.text for each in segments))


@functools.lru_cache(4)
def _lexicon(hotwords: Hotlist) -> Lexicon:
    return Lexicon([phrase for phrase, _ in hotwords.wanted])


def _cased(phrase: str, heard: str) -> list[str]:
    """The ways to ask for it, the likeliest first. Without capitals it follows what was heard."""
    capital = " ".join(word.capitalize() for word in phrase.split())
    if not phrase.islower():
        return list(dict.fromkeys([phrase, capital if heard[0].isupper() else phrase.lower()]))
    return [phrase[0].upper() + phrase[1:]] if heard[0].isupper() else [phrase, capital]
