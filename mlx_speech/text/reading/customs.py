"""How the languages other than English write and read figures, beyond what ICU knows of them."""

from dataclasses import dataclass, field

CURRENCY_SIGNS = ("R$", "US$", "$", "€", "£", "¥", "₹")
FRACTIONS = ("1/2", "1/3", "2/3", "1/4", "3/4")


@dataclass(frozen=True, kw_only=True)
class Customs:
    """In a name, a slash sets off the plural, and a star marks the feminine."""

    decimal_mark: str
    point: str
    minus: str
    currencies: str
    """For the `CURRENCY_SIGNS`."""
    cent: str = ""
    with_cents: str = "{0} {1}"
    millions: str = ""
    """A pattern for the words that take `of` before what they count."""
    of: str = ""
    scales: dict[str, str] = field(default_factory=dict)
    """Abbreviations in sums of money."""
    fraction: str
    fractions: str = ""
    """For the `FRACTIONS`, which have names."""
    date: str
    first_day: str = ""
    hour: str
    time: str
    whole_hour: str = "{0}"
    feminine: str = "(?!)"
    """A pattern for the nouns that most likely are."""
    words: dict[str, str] = field(default_factory=dict)
    """By pattern: abbreviations."""


CUSTOMS = {
    "es": Customs(
        decimal_mark=",", point="coma", minus="menos",
        currencies="real/reales,dólar/dólares,dólar/dólares,euro/euros,*libra/libras,yen/yenes,"
        "*rupia/rupias",
        cent="céntimo/céntimos", with_cents="{0} con {1}", millions="ll(ón|ones)$", of="de ",
        scales={"k": "mil", "M": "millón/millones"}, fraction="{0} sobre {1}",
        fractions="medio,un tercio,dos tercios,un cuarto,tres cuartos",
        date="{day} de {month} de {year}", first_day="primero", hour="*", time="{0} y {1}",
        feminine=r"(?!d[ií]as?$|\w*(ema|ama|oma|apa)s?$)\w*(as?|ión|iones|dad|dades)|vez|veces"
        "|noches?|mujer(es)?|partes?",
        words={
            r"Sr\.": "señor", r"Sra\.": "señora", r"Srta\.": "señorita", r"Dr\.": "doctor",
            r"Dra\.": "doctora", r"[UV]d\.": "usted", r"[UV]ds\.": "ustedes", r"etc\b": "etcétera",
            r"EE\. ?UU\b\.?(?= [a-z])|EE\. ?UU\b": "Estados Unidos", r"p\. ?ej\.": "por ejemplo",
            r"[Nn]\.?°|núm\.": "número", r"pág\.": "página", r"Av(da)?\.": "avenida",
        },
    ),
    "fr": Customs(
        decimal_mark=",", point="virgule", minus="moins",
        currencies="réal/réals,dollar/dollars,dollar/dollars,euro/euros,*livre/livres,yen/yens,"
        "*roupie/roupies",
        millions="illi(on|ard)s?$", of="de ",
        scales={"k": "mille", "M": "million/millions", "Md": "milliard/milliards"},
        fraction="{0} sur {1}", fractions="un demi,un tiers,deux tiers,un quart,trois quarts",
        date="{day} {month} {year}", first_day="premier", hour="*heure/heures", time="{0} {1}",
        feminine=r"\w*(tion|sion|té|ée|ure|ette|elle|ille|ine|ance|ence|ie|nne|mme)s?|fois|nuits?"
        "|pages?|places?|secondes?|minutes?|maisons?",
        words={
            r"M\.(?= [A-ZÉ])": "monsieur", r"MM\.": "messieurs", r"Mme\b\.?": "madame",
            r"Mlle\b\.?": "mademoiselle", r"Dr\b\.?": "docteur", r"etc\b": "et cetera",
            r"[Nn]°": "numéro", r"St\b\.?": "saint", r"Ste\b\.?": "sainte",
            r"p\. ?ex\.": "par exemple", r"av\. J\.-C\b": "avant Jésus-Christ",
            r"apr?\. J\.-C\b": "après Jésus-Christ",
        },
    ),
    "it": Customs(
        decimal_mark=",", point="virgola", minus="meno",
        currencies="real,dollaro/dollari,dollaro/dollari,euro,*sterlina/sterline,yen,*rupia/rupie",
        cent="centesimo/centesimi", with_cents="{0} e {1}", millions="ili(on[ei]|ard[oi])$",
        of="di ",
        scales={"k": "mila", "M": "milione/milioni", "mln": "milione/milioni",
                "mld": "miliardo/miliardi"},
        fraction="{0} su {1}", fractions="mezzo,un terzo,due terzi,un quarto,tre quarti",
        date="{day} {month} {year}", first_day="primo", hour="*", time="{0} e {1}",
        feminine=r"(?!\w*ma$)\w*(a|à|zione)|notte",
        words={
            r"[Ss]ig\.ra\b": "signora", r"[Ss]ig\.": "signor", r"[Dd]ott\.ssa\b": "dottoressa",
            r"[Dd]ott\.": "dottor", r"[Pp]rof\.ssa\b": "professoressa", r"[Pp]rof\.": "professor",
            r"[Aa]vv\.": "avvocato", r"[Ii]ng\.": "ingegner", r"ecc\b": "eccetera",
            r"[Nn][.°](?= ?\d)": "numero", r"pag\.": "pagina",
        },
    ),
    "pt": Customs(
        decimal_mark=",", point="vírgula", minus="menos",
        currencies="real/reais,dólar/dólares,dólar/dólares,euro/euros,*libra/libras,iene/ienes,"
        "*rupia/rupias",
        cent="centavo/centavos", with_cents="{0} e {1}", millions="ilh(ão|ões)$", of="de ",
        scales={"k": "mil", "M": "milhão/milhões", "mi": "milhão/milhões", "bi": "bilhão/bilhões"},
        fraction="{0} sobre {1}", fractions="meio,um terço,dois terços,um quarto,três quartos",
        date="{day} de {month} de {year}", first_day="primeiro", hour="*hora/horas",
        time="{0} e {1}",
        feminine=r"(?!dias?$|\w*(ema|ama|oma|apa)s?$)\w*(as?|ção|ções|dades?|agem|agens)|vez(es)?"
        "|noites?|mulher(es)?|partes?",
        words={
            r"Sr\.": "senhor", r"Sra\.": "senhora", r"Dr\.": "doutor", r"Dra\.": "doutora",
            r"Prof\.": "professor", r"Av\.": "avenida", r"etc\b": "etcétera", r"[Nn]\.?°": "número",
            r"pág\.": "página",
        },
    ),
    "hi": Customs(
        decimal_mark=".", point="दशमलव", minus="माइनस",
        currencies="रियाल,डॉलर,डॉलर,यूरो,पाउंड,येन,रुपया/रुपये", cent="पैसा/पैसे",
        fraction="{0} बटा {1}", fractions="आधा,एक तिहाई,दो तिहाई,एक चौथाई,तीन चौथाई",
        date="{day} {month} {year}", hour="", time="{0} बजकर {1} मिनट", whole_hour="{0} बजे",
        words={r"डॉ\.": "डॉक्टर", r"कि\. ?मी\.": "किलोमीटर"},
    ),
    "zh": Customs(
        decimal_mark=".", point="点", minus="负",
        currencies="雷亚尔,美元,美元,欧元,英镑,元,卢比", fraction="{1}分之{0}",
        date="{year}年{month}{day}日", hour="点", time="{0}{1}分",
    ),
    "ja": Customs(
        decimal_mark=".", point="点", minus="マイナス",
        currencies="レアル,ドル,ドル,ユーロ,ポンド,円,ルピー", fraction="{1}ブンノ{0}",
        date="{year}年{month}{day}日", hour="時", time="{0}{1}分",
    ),
}  # fmt: skip
