"""Units by their symbols, under ICU's names. Those are the English words, joined by hyphens."""

import re

_PREFIXES = {
    "n": "nano",
    "μ": "micro",
    "u": "micro",
    "m": "milli",
    "k": "kilo",
    "M": "mega",
    "G": "giga",
}
_BASES = {
    "g": "gram", "m": "meter", "l": "liter", "L": "liter", "s": "second", "A": "ampere",
    "V": "volt", "W": "watt", "Hz": "hertz", "Ω": "ohm", "J": "joule", "Pa": "pascal",
    "mol": "mole", "N": "newton",
}  # fmt: skip
_LENGTHS = {"mm": "millimeter", "cm": "centimeter", "m": "meter", "km": "kilometer", "ft": "foot"}
_POWERS = {"2": "square", "^2": "square", "3": "cubic", "^3": "cubic"}
UNITS = {
    symbol: name
    for symbol, name in {
        **{p + b: prefix + base for p, prefix in _PREFIXES.items() for b, base in _BASES.items()},
        **{symbol: name for symbol, name in _BASES.items() if symbol not in "sAN"},
        **{u + p: f"{kind}-{name}" for u, name in _LENGTHS.items() for p, kind in _POWERS.items()},
        "%": "percent", "km/h": "kilometer-per-hour", "cm": "centimeter", "°C": "celsius",
        "°F": "fahrenheit", "°": "degree", "min": "minute", "h": "hour", "kWh": "kilowatt-hour",
        "MB": "megabyte", "GB": "gigabyte", "TB": "terabyte", "dl": "deciliter", "dL": "deciliter",
        "cl": "centiliter", "mcg": "microgram", "hPa": "hectopascal", "kcal": "kilocalorie",
        "mmHg": "millimeter-ofhg",
    }.items()
    if symbol not in ("us", "um", "ul", "Ms", "Mm", "Ml", "ks")  # Words, or likelier slips.
}  # fmt: skip
DIVISORS = UNITS | {"s": "second", "s^2": "square-second", "d": "day", "hr": "hour", "lb": "pound"}


def any_of(symbols: dict[str, str]) -> str:
    """A pattern, with the longest first."""
    return "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))
