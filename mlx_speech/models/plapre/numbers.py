"""Danish number words, spelled as in Plapre's training text, oddities included."""

_SMALL = (
    *("nul", "et", "to", "tre", "fire", "fem", "seks", "syv", "otte", "ni", "ti", "elleve", "tolv"),
    *("tretten", "fjorten", "femten", "seksten", "sytten", "atten", "nitten"),
)
_TENS = ("tyve", "tredive", "fyrre", "halvtreds", "treds", "halvfjerds", "firs", "halvfems")
_LARGE = ((10**12, "billioner"), (10**9, "milliarder"), (10**6, "millioner"))
_ORDINALS = (
    *("første", "anden", "tredje", "fjerde", "femte", "sjette", "syvende", "ottende", "niende"),
    *("tiende", "ellevte", "tolvte", "trettende", "fjortende", "femtende", "sekstende"),
    *("syttende", "attende", "nittende"),
)
_MOST_DIGITS = 15


def cardinal(n: int) -> str:
    for size, name in _LARGE:
        if n >= size:
            count, rest = divmod(n, size)
            words = f"{'en' if count == 1 else cardinal(count)} {name}"
            return f"{words} {cardinal(rest)}" if rest else words
    if n >= 1000:
        count, rest = divmod(n, 1000)
        tail = ("e og " if count <= 100 else "") + cardinal(rest) if rest else ""
        return f"{cardinal(count)}tusind{tail}"
    if n >= 100:
        count, rest = divmod(n, 100)
        return f"{_SMALL[count]}hundrede" + (f" og {cardinal(rest)}" if rest else "")
    if n >= 20:
        tens, unit = divmod(n, 10)
        return (f"{'en' if unit == 1 else _SMALL[unit]}og" if unit else "") + _TENS[tens - 2]
    return _SMALL[n]


def ordinal(n: int) -> str:
    """For 1 to 31, which covers dates."""
    return (
        _ORDINALS[n - 1] if n < 20 else cardinal(n) + "nde" if n < 30 else cardinal(n)[:-1] + "te"
    )


def digit_by_digit(digits: str) -> str:
    return " ".join(_SMALL[int(digit)] for digit in digits)


def number(whole: str, fraction: str = "") -> str:
    """The digits before and after the decimal mark."""
    words = cardinal(int(whole)) if len(whole) <= _MOST_DIGITS else digit_by_digit(whole)
    fraction = fraction.rstrip("0")
    return f"{words} komma {digit_by_digit(fraction)}" if fraction else words
