# ruff: noqa: E501
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from icu4py.messageformat import MessageFormat

from mlx_speech import Word
from mlx_speech.text.dictation.rewriter import Rewriter
from tests.text.test_rewriting import spoken, written


def rows(table):
    """Each line is `language: heard => written`, or has no arrow if the words stay."""
    for line in table.strip().splitlines():
        language, heard, expected = re.fullmatch(r"(?:(\w\w): )?(.*?)(?: => (.*))?", line).groups()
        expected = (expected or heard).replace("\\n", "\n")
        yield pytest.param({"no": None}.get(language, language or "en"), heard, expected, id=heard)


NUMBERS = """
between two hundred and three hundred people => between 200 and 300 people
between one hundred and five and one hundred and ten => between 105 and 110
between two and three hundred people
two to three thousand
ten or maybe twenty thousand
fr: vingt voire trente mille
de: von fünfzig auf zweihunderttausend
between one hundred and twenty thousand
five to ten million => 5 to 10 million
from one to five or six => from 1 to 5 or 6
one thousand, two hundred
eight hundred five five five zero one nine nine => 8005550199
call five five five oh one double nine => call 5550199
testing one two three
a thirty second clip, a five second delay => a 30 second clip, a 5 second delay
the thirty second president
the hundred and first
May fifth, twenty twenty-four => May 5th, 2024
on the twenty first of March nineteen oh five => on the 21st of March 1905
you may first check
eighteen sixty five => 1865
fifteen twenty people
fifty fifty and twenty four seven
it costs nineteen ninety nine
the nineteen nineties
three thirty pm, at ten oh five a.m. => 3:30 pm, at 10:05 a.m.
Meet at nine fifteen or at one o'clock. => Meet at 9:15 or at 1 o'clock.
port eighty eighty; four oh four => port 8080; 404
version two point three point one => version 2.3.1
zero point oh five and two point five million => 0.05 and 2.5 million
two point five thousand
At one point five people left.
Twenty five percent, and one of them. => 25 percent, and one of them.
two dollars and fifty cents => 2 dollars and 50 cents
a hundred and five, twenty, five point two => 105, 20, 5.2
two million three hundred thousand => 2,300,000
5 million, half a million or a few thousand
two thirds, three quarters and three and a half
Which one? Two of them.
this one or three others
a twenty five-year-old
We saw Ocean's Eleven.
es: mil y dos mil => 1000 y 2000
es: Mi cuarto es muy grande
es: diez por ciento y veinte por ciento => 10 por ciento y 20 por ciento
es: doscientas treinta y una personas => 231 personas
fr: dix pour cent => 10 pour cent
fr: un vélo neuf
fr: un chat et quatre-vingt-dix chiens, neuf euros => un chat et 90 chiens, 9 euros
fr: le vingt troisième jour
fr: cinquante et un million trois cents => 51 000 300
in the year eighteen o three => in the year 1803
it: Dove sei?
it: Sei a dieci chilometri, sei cento metri avanti
de: Wir achten auf die Kosten; eine Million Euro
de: Gib acht, ein paar hundert Euro
de: Eine Frau mit fünfundzwanzig Kühen => Eine Frau mit 25 Kühen
de: am dritten Mai neunzehnhundertvierundachtzig => am 3. Mai 1984
de: drei Komma fünf Millionen => 3,5 Millionen
de: zwei bis dreihundert
nl: een huis met honderdvijf ramen => een huis met 105 ramen
pt: um carro e vinte e uma casas => um carro e 21 casas
da: en mand med femogtyve heste => en mand med 25 heste
no: about twenty five => about 25
no: Dove sei?
no: Wir haben zwanzig Kühe => Wir haben 20 Kühe
no: Nie wiem, gdzie jest ten człowiek
pl: ten twenty
"""
COMMANDS = r"""
That is all for today, period. => That is all for today.
that is all period next one => that is all. Next one
Are you there. Question mark. => Are you there?
Dear Ann, comma. New paragraph. thanks for the help comma see you at the office period => Dear Ann,\n\nThanks for the help, see you at the office.
Hello, comma. How are you question mark Fine exclamation mark. => Hello, how are you? Fine!
Bring this colon milk semicolon eggs full stop new line bye => Bring this: milk; eggs.\nBye
He said, open quote, hello, close quote, and left. => He said, "hello", and left.
She said quote no thanks unquote period => She said "no thanks".
Go open bracket now close bracket. => Go (now).
Come at 5 p.m. comma please period => Come at 5 p.m., please.
Well done exclamation, mark I am running late period. => Well done! I am running late.
The notice period ends today.
The 30-day period starts in third period today.
Cancers of the breast, colon and lung.
Nike's new line sold out.
es: Hasta cierto punto es normal que el niño coma algo.
de: Er redet ohne Punkt und Komma.
Good question, Mark.
We are in the trial period.
It took a period of time, during that period.
The Oxford comma is a big question mark.
The tank is full. Stop the pump.
The car came to a full stop by a new line of shops.
He has colon cancer. Send me a quote, and quote the price.
Open config dot yaml period => Open config.yaml.
Write to Ann at example dot com. => Write to ann@example.com.
ann dot lee at example dot co dot uk => ann.lee@example.co.uk
Look at example dot com slash docs => Look at example.com/docs
Visit us at example.com, after the dot com bubble.
de: Liebe Anna Komma neue Zeile danke Punkt kommst du Fragezeichen => Liebe Anna,\ndanke. Kommst du?
de: Das ist ein wichtiger Punkt. Der Punkt ist drei Komma fünf, um Punkt acht.
de: Er sagt Doppelpunkt Anführungszeichen auf ja Anführungszeichen zu Punkt => Er sagt: „ja“.
fr: Bonjour virgule ça va ? Point d'interrogation. À la ligne. merci point => Bonjour, ça va ?\nMerci.
fr: il dit deux points ouvrez les guillemets oui fermez les guillemets => il dit : « oui »
fr: C'est mon point de vue, à deux points près, mis au point.
es: Hola coma, ¿qué tal? Punto y aparte. adiós punto => Hola, ¿qué tal.\n\nAdiós.
es: Está en coma, a punto de salir a las tres en punto.
es: escribe a ana arroba ejemplo punto es => escribe a ana@ejemplo.es
no: Danke Komma bis morgen Punkt => Danke, bis morgen.
no: That is the whole point.
"""


@pytest.mark.parametrize(("language", "heard", "expected"), list(rows(NUMBERS)))
def test_numbers_become_digits_unless_there_is_doubt(language, heard, expected):
    assert written(heard, language=language, digits=True) == expected


@pytest.mark.parametrize(("language", "heard", "expected"), list(rows(COMMANDS)))
def test_commands_become_marks_and_nouns_stay(language, heard, expected):
    assert written(heard, language=language, spoken_punctuation=True) == expected


def test_a_number_across_two_cues_makes_no_overlap():
    srt = written("He was twenty", "five years old.", output_format="tsv", digits=True)
    assert srt.split("\n")[1:] == ["0\t1000\tHe was 25", "1000\t2000\tyears old."]


def test_a_mark_may_be_dictated_after_a_pause():
    rewriter, text = Rewriter((), False, True), ""
    for n, turn in enumerate(["Hello there.", "Comma.", "How are you?", "Fine."]):
        words = [Word(w.word, w.start + 9 * n, w.end + 9 * n, 1) for w in spoken(turn)]
        text += "".join(w.word for w in rewriter.words(words, "en", last=True, resumes=True))
    text += "".join(w.word for w in rewriter.words([], "en", last=True))
    assert text == " Hello there, how are you? Fine."


FRAMES = {
    "en": ("we saw {} birds", "between {} and {} birds", "{} to {} birds"),
    "de": ("wir sahen {} Vögel", "zwischen {} und {} Vögel", "{} bis {} Vögel"),
    "es": ("vimos {} aves", "entre {} y {} aves", "de {} a {} aves"),
    "fr": ("voici {} oiseaux", "entre {} et {} oiseaux", "de {} à {} oiseaux"),
    "it": ("ecco {} uccelli", "tra {} e {} uccelli", "da {} a {} uccelli"),
    "nl": ("we zagen {} vogels", "tussen {} en {} vogels", "van {} tot {} vogels"),
    "pt": ("vimos {} aves", "entre {} e {} aves", "de {} a {} aves"),
    "da": ("vi så {} fugle", "mellem {} og {} fugle", "fra {} til {} fugle"),
}
VALUES = st.builds(lambda n, zeros: n * 10**zeros, st.integers(0, 999), st.integers(0, 3))
VALUES |= st.integers(0, 999_999)


def in_words(value, language):
    return MessageFormat("{n,spellout}", language).format({"n": value}).replace("\xad", "")


@settings(max_examples=1000)
@given(st.sampled_from(list(FRAMES)), st.integers(0, 2), VALUES, VALUES)
def test_a_number_comes_back_with_its_value_or_stays(language, frame, first, second):
    frame, values = FRAMES[language][frame], sorted([first, second])
    heard = frame.format(*(in_words(each, language) for each in values))
    found = written(heard, language=language, digits=True)
    assert found == heard or re.sub(r"(?<=\d)\W(?=\d)", "", found) == frame.format(*values)


@pytest.mark.parametrize("language", FRAMES)
def test_plain_numbers_do_not_stay(language):
    frame = FRAMES[language][0]
    for value in (*range(21, 100), *range(102, 1000, 37), *range(2001, 10_000, 331)):
        heard = frame.format(in_words(value, language))
        assert written(heard, language=language, digits=True) == frame.format(value)


SAID = """one two five twenty thirty hundred thousand million a and to oh point first second May at
between percent port pm the of comma period new line quote unquote dot com cat One five, two."""


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(SAID.split()), max_size=9))
def test_rewriting_twice_is_rewriting_once(words):
    options = {"digits": True, "spoken_punctuation": True}
    once = written(" ".join(words), **options)
    assert written(once, **options).strip() == once.strip()
