"""One spoken figure in digits: an amount, a decimal, a version, a code, a time or a year."""

import itertools
import re
from collections.abc import Sequence

from mlx_speech.text.dictation.tables import Table
from mlx_speech.text.dictation.values import cardinal, in_digits, ordinal, spelled

_REPEATS = {"double": 2, "triple": 3}
_LONGEST_GROUP = 4  # Words, of a number under 100.

Words = Sequence[str]


class Figures:
    """Each method gives None where the words are not surely of its kind."""

    def __init__(self, table: Table, context: str) -> None:
        self._table, self._context = table, context

    def any(self, words: Words) -> str | None:
        kinds = (self._millions, self._whole, self._pointed, self._in_groups, self._date)
        return next(filter(None, (kind(words) for kind in kinds)), None)

    def value(self, words: Words) -> int | None:
        value = cardinal(" ".join(words), self._table)
        # Italian "sei cento" can be "you are a hundred", since six hundred is one word.
        if value and words[1:] and self._table.has("homograph", words[0]):
            return value if spelled(value, self._table).split()[0] == words[0] else None
        return value

    def _shows(self, cue: str) -> bool:
        return self._table.shows(cue, self._context)

    def _whole(self, words: Words) -> str | None:
        value = self.value(words)
        if value is None or self._table.has("million", words[-1]):
            return None
        return str(value) if self._shows("label") else in_digits(value, self._table)

    def _millions(self, words: Words) -> str | None:
        """The last word stays, as in "2.5 million"."""
        *count, scale = words
        if not (count and self._table.has("million", scale)):
            return None
        small = (self.value(count) or 0) < 1000 and not self._table.has("article", " ".join(count))
        digits = small and (self._whole(count) or self._pointed(count))
        return f"{digits} {scale}" if digits else None

    def _pointed(self, words: Words) -> str | None:
        """A decimal, or a version."""
        table = self._table
        signs = {"point": ".", "comma": ","}
        marks = [next((signs[k] for k in signs if table.has(k, word)), "") for word in words]
        cuts = [index for index, mark in enumerate(marks) if mark]
        if not cuts or (cuts[1:] and "," in marks):
            return None
        if self._shows("no_decimal") and self.value(words[: cuts[0]]) == 1:
            return None
        first = "0" if words[: cuts[0]] == ["oh"] else self.value(words[: cuts[0]])
        rest = [self._places(words[a + 1 : b]) for a, b in itertools.pairwise([*cuts, len(words)])]
        if first is None or not all(rest):
            return None
        return marks[cuts[0]].join(map(str, [first, *rest]))

    def _places(self, words: Words) -> str | None:
        if digits := self._digit_by_digit(words):
            return digits
        zeros = len(list(itertools.takewhile(lambda word: self._digit(word) == "0", words)))
        value = self.value(words[zeros:])
        # In "two point five thousand", the last word counts for all.
        if value is None or value >= 1000 or (value % 100 == 0 and value):
            return None
        return "0" * zeros + str(value)

    def _digit(self, word: str) -> str | None:
        value = 0 if self._table.has("zero", word) else cardinal(word, self._table)
        return str(value) if value is not None and value < 10 else None

    def _digit_by_digit(self, words: Words) -> str | None:
        digits = ""
        for before, word in itertools.pairwise(["", *words]):
            if word not in _REPEATS:
                digits += (self._digit(word) or "?") * _REPEATS.get(before, 1)
        return digits if digits.isdigit() and words[-1] not in _REPEATS else None

    def _groups(self, words: Words) -> list[str] | None:
        """As numbers under 100, each as long as it can be."""
        groups: list[str] = []
        while words:
            sizes = range(min(len(words), _LONGEST_GROUP), 1, -1)
            size = next((n for n in sizes if (self.value(words[:n]) or 100) < 100), 1)
            value = 0 if self._table.has("zero", words[0]) else self.value(words[:size])
            if value is None or value >= 100:
                return None
            groups.append(str(value))
            words = words[size:]
        return groups

    def _in_groups(self, words: Words) -> str | None:
        if not words[1:]:
            return None
        groups = self._groups(words) or []
        timed = re.fullmatch(r"([1-9]|1\d|2[0-3]) (0 [1-9]|[1-5]\d)", " ".join(groups))
        if timed and self._table.code == "en":
            hour, minutes = int(timed[1]), timed[2].replace(" ", "")
            likely = hour <= 12 and minutes[1] in "05" and self._shows("hour")
            if self._shows("clock") or (likely and not self._shows("price")):
                return f"{hour}:{minutes}"
        if groups and self._shows("label") and not self._shows("unit"):
            return "".join(groups)
        return self._code(words) or self._year(groups)

    def _code(self, words: Words) -> str | None:
        """Digit by digit, as a telephone number is."""
        if "hundred" in words[:3]:
            split = words.index("hundred")
            area, rest = (
                self._digit_by_digit(words[:split]),
                self._digit_by_digit(words[split + 1 :]),
            )
            return f"{area}00{rest}" if area and rest and len(rest) == 7 else None
        digits = self._digit_by_digit(words) or ""
        counting = digits in "0123456789" or digits in "9876543210"
        # The first may be an article, or a cry of "oh".
        doubtful = any(self._table.has(kind, words[0]) for kind in ("article", "homograph", "zero"))
        enough = len(digits) >= (5 if doubtful else 3) and not self._shows("unit")
        return digits if enough and (not counting or self._shows("code")) else None

    def _year(self, groups: list[str]) -> str | None:
        found = re.fullmatch(r"(1\d|20) (0 [1-9]|\d\d)", " ".join(groups))
        if not found or self._table.code not in ("en", "nl") or self._shows("unit"):
            return None
        century, year = int(found[1]), found[2].replace(" ", "")
        # "Fifteen twenty people" are about so many, and "ten thirty" is a time.
        rough = int(year) - century in (1, 5, 10) and (year[1] in "05" or century < 20)
        if self._shows("year") and century > 12:
            return f"{century}{year}"
        doubtful = rough or century < 15 or self._shows("price") or self._shows("hour")
        return None if doubtful and not self._shows("era") else f"{century}{year}"

    def _date(self, words: Words) -> str | None:
        """The only ordinals that are written in digits."""
        day = ordinal(" ".join(words), self._table) if self._shows("date") else None
        return day if day and 1 <= int(re.sub(r"\D", "", day)) <= 31 else None
