"""The English words for units, abbreviations and symbols. A slash sets off an irregular plural."""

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
UNITS = {
    "%": "percent/percent", "°": "degree", "°C": "degree Celsius/degrees Celsius",
    "°F": "degree Fahrenheit/degrees Fahrenheit", "x": "time",
    "km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter", "nm": "nanometer",
    "mi": "mile", "yd": "yard", "ft": "foot/feet", "sq ft": "square foot/square feet",
    "m2": "square meter", "km2": "square kilometer", "m3": "cubic meter",
    "kg": "kilogram", "g": "gram", "mg": "milligram", "lb": "pound", "lbs": "pound", "oz": "ounce",
    "L": "liter", "ml": "milliliter", "mL": "milliliter", "gal": "gallon", "tsp": "teaspoon",
    "tbsp": "tablespoon", "kcal": "kilocalorie",
    "h": "hour", "hr": "hour", "hrs": "hour", "min": "minute", "mins": "minute", "sec": "second",
    "s": "second", "ms": "millisecond",
    "mph": "mile per hour/miles per hour", "km/h": "kilometer per hour/kilometers per hour",
    "kph": "kilometer per hour/kilometers per hour", "m/s": "meter per second/meters per second",
    "KB": "kilobyte", "kB": "kilobyte", "MB": "megabyte", "GB": "gigabyte", "TB": "terabyte",
    "Mbps": "megabit per second/megabits per second", "fps": "frame per second/frames per second",
    "Hz": "hertz/hertz", "kHz": "kilohertz/kilohertz", "MHz": "megahertz/megahertz",
    "GHz": "gigahertz/gigahertz", "dB": "decibel",
    "V": "volt", "W": "watt", "kW": "kilowatt", "MW": "megawatt", "kWh": "kilowatt hour",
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
    r"#(?=\d)": "number", r"~(?=[$£€]?\d)": "about",
    r"<(?=\s?\d)": "less than", r"(?<!^)(?<!\n)>(?=\s?\d)": "more than",
    "&": "and", r"\+": "plus", "=(?<!==)(?!=)": "equals", "@": "at", "%": "percent", "×": "times",
    "÷": "divided by", "±": "plus or minus", "°": "degrees", "§": "section",
    r"/(?=(?:hour|day|week|month|year|night)\b)": "per",
}  # fmt: skip
