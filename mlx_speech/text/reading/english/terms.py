"""The English words for units, abbreviations and symbols. A slash sets off an irregular plural."""

from mlx_speech.text.reading import units

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
MONTHS = {
    **{name[:size]: n for size in (9, 3) for n, name in enumerate(MONTH_NAMES, 1)},
    "Sept": 9,
}
DAYS = {
    "Mon": "Monday", "Tue": "Tuesday", "Tues": "Tuesday", "Wed": "Wednesday", "Thu": "Thursday",
    "Thurs": "Thursday", "Fri": "Friday", "Sat": "Saturday", "Sun": "Sunday",
}  # fmt: skip
CURRENCIES = {
    "$": ("dollar", "cent"), "£": ("pound", "penny/pence"), "€": ("euro", "cent"),
    "¥": ("yen/yen", ""), "₹": ("rupee", ""), "¢": ("cent", ""),
}  # fmt: skip
SCALES = {
    **{name: name for name in ("thousand", "million", "billion", "trillion")},
    "k": "thousand", "K": "thousand", "m": "million", "M": "million", "bn": "billion",
    "B": "billion",
}  # fmt: skip
_PLURALS = {"hertz": "hertz", "foot": "feet", "percent": "percent"}
UNITS = {
    symbol: name
    + "".join(f"/{name[: -len(a)]}{b}" for a, b in _PLURALS.items() if name.endswith(a))
    for symbol, hyphenated in units.UNITS.items()
    for name in [hyphenated.replace("-", " ")]
} | {
    "°C": "degree Celsius/degrees Celsius", "°F": "degree Fahrenheit/degrees Fahrenheit",
    "x": "time", "mi": "mile", "yd": "yard", "ft": "foot/feet", "sq ft": "square foot/square feet",
    "lb": "pound", "lbs": "pound", "oz": "ounce", "gal": "gallon", "tsp": "teaspoon",
    "tbsp": "tablespoon", "hr": "hour", "hrs": "hour", "mins": "minute", "sec": "second",
    "s": "second", "mph": "mile per hour/miles per hour",
    **dict.fromkeys(("km/h", "kph"), "kilometer per hour/kilometers per hour"),
    "KB": "kilobyte", "kB": "kilobyte", "dB": "decibel",
    "Mbps": "megabit per second/megabits per second", "fps": "frame per second/frames per second",
    "mmHg": "millimeter of mercury/millimeters of mercury",
}  # fmt: skip
TITLES = {
    "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Prof": "Professor", "Rev": "Reverend",
    "Lt": "Lieutenant", "Col": "Colonel", "Capt": "Captain", "Sgt": "Sergeant", "Sen": "Senator",
    "Rep": "Representative", "Gov": "Governor", "Pres": "President", "Mt": "Mount", "Ft": "Fort",
    "Gen": "General", "Maj": "Major", "Adm": "Admiral", "Cpl": "Corporal",
}  # fmt: skip
BEFORE_FIGURES = {
    "No": "number", "no": "number", "p": "page", "pp": "pages", "Fig": "figure", "fig": "figure",
    "Vol": "volume", "vol": "volume", "Ch": "chapter", "ch": "chapter", "Apt": "apartment",
    "ca": "circa",
}  # fmt: skip
ABBREVIATIONS = {
    "etc": "et cetera", "e.g": "for example", "E.g": "For example", "i.e": "that is",
    "vs": "versus", "approx": "approximately", "Approx": "Approximately", "Jr": "Junior",
    "Sr": "Senior", "Inc": "Incorporated", "Ltd": "Limited", "Corp": "Corporation",
    "Dept": "Department", "dept": "department", "Ave": "Avenue", "Blvd": "Boulevard", "Rd": "Road",
    "Ph.D": "P\u2024H\u2024D\u2024", "w/o": "without",
    **{name: MONTH_NAMES[MONTHS[name] - 1] for name in ("Feb", "Aug", "Sept", "Oct", "Nov", "Dec")},
}  # fmt: skip
SYMBOLS = {
    r"(?:(?<=[\d%])[-–]|(?<=[ap]m)[-–])(?=[$£€]?\d)": "to",
    r"(?<![\w)])[-−](?=[$£€]?\.?\d)": "minus",
    r"#(?=\d)": "number", "°": "degrees", "§": "section",
    r"/(?=(?:hour|day|week|month|year|night)\b)": "per",
}  # fmt: skip
