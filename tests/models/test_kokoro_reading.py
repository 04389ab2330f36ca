"""What Kokoro reads for a text, and with which phonemes. No audio is made."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import OptionError
from mlx_speech.text.identify import language_to_speak
from mlx_speech.text.markdown import prose_of
from mlx_speech.text.passages import passages
from tests.support import DATA, needs_kokoro, rows_in
from tools import kokoro as files

pytestmark = needs_kokoro
VOICES = ["af_heart", "bf_emma", "ef_dora", "ff_siwis", "hf_alpha", "if_sara", "pf_dora"]
VOICES += "jf_alpha", "zf_xiaoxiao"


@pytest.fixture(scope="module")
def model(kokoro):
    return kokoro._model


def sentences(model, text, voice="af_heart", opening=False):
    return model.sentences(text, files.reading(model, voice), opening=opening)


def read(model, text, *how, **more):
    return [each.said(part) for each in sentences(model, text, *how, **more) for part in each.parts]


def sounds(model, text, voice="af_heart", **options):
    return " ".join(files.phonemes_of(model, text, voice, **options))


def by_word(model, text):
    """Each item's written words and phonemes."""
    voice = files.reading(model, "af_heart")
    for sentence in model.sentences(text, voice, opening=False):
        for part, symbols in zip(sentence.parts, model.phonemes(sentence, voice), strict=True):
            for owner, index in enumerate(part):
                own = "".join(symbol for symbol, whose in symbols if whose == owner)
                yield sentence.items[index].written.split(), own


def bare(phonemes):
    return re.sub('[ˈˌ ;:,.!?—…"()“”]', "", phonemes)


@pytest.mark.parametrize("row", rows_in("english.tsv"), ids=lambda row: row["written"][:30])
def test_text_is_read_as_a_person_would(model, row):
    assert read(model, row["written"]) == [row["read"]]


def test_running_english_has_misakis_phonemes(model):
    agreed = total = 0
    for block in (DATA / "misaki.tsv").read_text(encoding="utf-8").strip().split("\n\n"):
        rows = [line.split("\t") for line in block.split("\n")]
        total, theirs = total + len(rows), (sound for _, sound in rows)
        for words, ours in by_word(model, " ".join(word for word, _ in rows)):
            agreed += len(words) * (bare(ours) == bare("".join(next(theirs) for _ in words)))
    assert total >= 2000
    assert agreed / total >= 0.97


@pytest.mark.parametrize("half", ["tune", "check"])
def test_a_word_of_two_sounds_gets_the_right_one(model, half):
    rows = [row for row in rows_in("heteronyms.tsv") if row["half"] == half]
    right = sum(
        sound == row["sound"].replace("ɾ", "T")
        for row in rows
        for words, sound in by_word(model, row["sentence"])
        if re.search(rf"\b{row['word']}\b", " ".join(words))
    )
    assert right / len(rows) >= 0.85


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Ramesses II, John Smith III", ["Ramesses the second, John Smith the third"]),
        (
            "Apollo XI, Title IX, Super Bowl LVIII",
            ["Apollo eleven, Title nine, Super Bowl fifty-eight"],
        ),
        ("Henry VIII's son, Elizabeth I.", ["Henry the eighth's son, Elizabeth the first."]),
        ("See chapter XII. World War I ended.", ["See chapter twelve.", "World War one ended."]),
        (
            "Malcolm X and I saw the IV in Washington DC",
            ["Malcolm X and I saw the IV in Washington DC"],
        ),
        ("I told Mary I was in Parts I and II", ["I told Mary I was in Parts one and two"]),
        ("Charles I was in Act III, scene ii", ["Charles the first was in Act three, scene two"]),
        (
            "It was George V. He said no. 20 left.",
            ["It was George the fifth.", "He said no.", "twenty left."],
        ),
        ("Try plan B. Gen. Lee agreed.", ["Try plan B.", "General Lee agreed."]),
        ("At 2 Elm Dr. Open Mon.-Fri. only", ["At two Elm Drive.", "Open Monday to Friday only"]),
        ("He moved to the U.S. His wife stayed.", ["He moved to the U.S.", "His wife stayed."]),
        (
            "The U.S. Army left at 5 p.m. Rain fell.",
            ["The U.S. Army left at five P.M.", "Rain fell."],
        ),
        ("I met J. K. Lee at 5 p.m. Monday.", ["I met J. K. Lee at five P.M. Monday."]),
    ],
)
def test_numerals_and_abbreviations(model, written, expected):
    assert read(model, written) == expected


@pytest.mark.parametrize(
    ("written", "parts"),
    [
        ("IT WAS A COLD NIGHT AND ALL OF US WERE HOME.", "ɪt wʌz ɐ kOld|ʌv ʌs wɜɹ"),
        ("THE US ARMY CALLED THE FBI", "juɛs ɑɹmi|ði ɛfbiI"),
        ("Our IT staff are NOT in the US", "Iti stæf|nɑt|juɛs"),
        ("Say [Worcester](/wˈʊstəɹ/) twice.", "sA wʊstəɹ twIs"),
        ("I read it last year. The pipe is made of lead.", "ɹɛd|lɛd"),
        ("She wound the clock. Please record the record.", "wWnd|ɹəkɔɹd ðə ɹɛkəɹd"),
        ("I used to use it. It is used to cut.", "just tə juz|juzd"),
    ],
)
def test_capitals_markup_and_senses(model, written, parts):
    said = re.sub("[ˈˌ]", "", sounds(model, written))
    assert re.search(parts.replace("|", ".*"), said), said


@pytest.mark.parametrize(
    ("target", "said"),
    [("/about/", "hˈɪɹ"), ("/a/b/", "hˈɪɹ"), ("/kˈɑ/", "kˈɑ"), ("/k'i/", "kˈi"), ("/kO/", "kO")],
)
def test_text_and_markdown_tell_a_link_from_phonemes_alike(model, target, said):
    text = f"[here]({target})"
    assert sounds(model, text) == sounds(model, prose_of(text)) == said


def test_the_british_read_dates_and_hundreds_their_way(model):
    assert read(model, "On 7/4/1976, 105.", "bf_emma") == [
        "On the seventh of April, nineteen seventy-six, one hundred and five."
    ]
    assert [bare(sounds(model, "go far", v)) for v in ("am_adam", "bf_emma")] == ["ɡOfɑɹ", "ɡQfɑː"]
    assert sounds(model, "go far", None, language="en-GB") == sounds(model, "go far", "bf_emma")


def test_pronounce_takes_respellings_and_phonemes(model, tmp_path):
    entries = "Siobhan => shi-VAWN\nNice => /nˈis/\nsql => sequel\nnew york => /jˈɔk/\n"
    (path := tmp_path / "names.txt").write_text(entries, encoding="utf-8-sig", newline="\r\n")
    text = "Siobhan’s SQL, Nice, nice, New  York's"
    assert sounds(model, text, pronounce=path) == "ʃivˈɔnz sˈikwəl, nˈis, nˈIs, jˈɔks"
    assert sounds(model, "Hola Ana", "ef_dora", pronounce={"ana": "/ˈiː/"}) == "ˈola ˈiː"
    assert sounds(model, "[or](+2) [so](-2) [far](https://a.example)") == "ˈɔɹ sO fˈɑɹ"
    assert prose_of("*[a](/wˈɑ/)* [b](/docs/) [pause:1s]") == "[a](/wˈɑ/) b [pause:1s]"
    with pytest.raises(OptionError, match="no sound"):
        sounds(model, "a", pronounce={"a": " "})


@pytest.mark.parametrize(
    ("voice", "written", "expected"),
    [
        ("ef_dora", "1.234,50 €", "mil doscientos treinta y cuatro euros con cincuenta céntimos"),
        (
            "ef_dora",
            "El Sr. Díaz, el 1/3/2024",
            "El señor Díaz, el primero de marzo de dos mil veinticuatro",
        ),
        (
            "ef_dora",
            "21 años, 200 personas, 3,5 %",
            "veintiún años, doscientas personas, tres coma cinco por ciento",
        ),
        ("ef_dora", "2.000.000 € y $1", "dos millones de euros y un dólar"),
        ("ff_siwis", "1\u202f234,50\u00a0€", "mille deux cent trente-quatre euros cinquante"),
        ("ff_siwis", "le 1er mai à 21h30", "le premier mai à vingt-et-une heures trente"),
        (
            "ff_siwis",
            "M. Roy a 80 %, le XIXe",
            "monsieur Roy a quatre-vingts pour cent, le dix-neuvième",
        ),
        ("if_sara", "1,50 € l'8 marzo", "un euro e cinquanta centesimi l'otto marzo"),
        (
            "if_sara",
            "01/05/1984, 23 km",
            "primo maggio millenovecentottantaquattro, ventitré chilometri",
        ),
        (
            "pf_dora",
            "R$ 2,50, R$ 2 milhões",
            "dois reais e cinquenta centavos, dois milhões de reais",
        ),
        (
            "pf_dora",
            "2 pessoas em 3º lugar às 2h15",
            "duas pessoas em terceiro lugar às duas horas e quinze",
        ),
        ("hf_alpha", "₹1,25,000 है।", "एक लाख पच्चीस हज़ार रुपये है."),
        ("ff_siwis", "1 maison à 2 M€", "une maison à deux millions d'euros"),
        (
            "ef_dora",
            "$1,500, 3/4, Isabel II",
            "mil quinientos dólares, tres cuartos, Isabel segunda",
        ),
        ("if_sara", "alle 9.30, 1 mln €", "alle nove e trenta, un milione di euro"),
        ("zf_xiaoxiao", "1/2，13812345678", "二分之一,一三八一二三四五六七八"),
        ("jf_alpha", "9月、14:30、3本", "クガツ,十ヨジ三ジュップン,サンボン"),
        ("hf_alpha", "15/08/1947", "पन्द्रह अगस्त उन्नीस सौ सैंतालीस"),
        ("zf_xiaoxiao", "2024年涨了15%，有2个¥3.5。", "二零二四年涨了百分之十五,有两个三点五元."),
        ("jf_alpha", "2024年3月3日に¥1,200。", "二千二十ヨネン三月三日に千二百円."),
    ],
)
def test_each_language_reads_figures_its_own_way(model, voice, written, expected):
    assert read(model, written, voice) == [expected]


@pytest.mark.parametrize(
    ("voice", "text"),
    [
        ("ef_dora", "El niño come, y luego baila."),
        ("ff_siwis", "Les enfants ont un chat."),
        ("if_sara", "La ragazza passa, poi canta."),
        ("pf_dora", "O pão está quente hoje."),
        ("hf_alpha", "आज मौसम अच्छा है"),
    ],
)
def test_the_other_languages_have_the_makers_phonemes(model, voice, text):
    espeak = {"e": "es", "f": "fr-fr", "i": "it", "p": "pt-br", "h": "hi"}
    theirs = pytest.importorskip("misaki.espeak").EspeakG2P(espeak[voice[0]])
    assert sounds(model, text, voice) == "".join(c for c in theirs(text)[0] if c in model.ids)


@pytest.mark.parametrize("row", rows_in("misaki-unspaced.tsv"), ids=lambda row: row["text"])
def test_japanese_and_mandarin_have_the_makers_phonemes(model, row):
    """misaki 0.9.4's, for model-written sentences. Its own readers of these have no wheels."""
    expected = "".join(c for c in row["phonemes"] if c in model.ids)
    assert sounds(model, row["text"], row["voice"]) == expected


PARTS = [*"0123456789$£€%.,:/-–'\" \n½a😀é°ª中の[]()", "St", "May", "km", "pm", "War", "IV", "1999"]
PARTS += "12", "th", "h", "I", "US", "read", "年", "R$", "er"


@pytest.mark.parametrize("voice", VOICES)
@given(
    st.lists(st.sampled_from(PARTS) | st.characters(max_codepoint=0xFFFF), max_size=40).map("".join)
)
def test_any_text_keeps_its_words_and_leaves_no_figure(model, voice, written):
    from mlx_speech.models.kokoro import text

    reading = files.reading(model, voice)
    items = text.items(written, reading.language, reading.given)
    assert "".join(item.written for item in items).split() == written.split()
    assert not any(character.isdigit() for item in items for character in item.spoken)
    symbols = reading.language.sounds([item.spoken for item in items], reading.given)
    assert (owners := [owner for _, owner in symbols if owner is not None]) == sorted(owners)


@given(
    st.lists(st.sampled_from(["word", "end.", "so,", "$1,234.56", "x" * 300]), max_size=300),
    st.booleans(),
)
def test_long_text_is_cut_to_fit_and_loses_nothing(model, words, opening):
    found = sentences(model, " ".join(words), opening=opening)
    written = (each.items[index].written for each in found for part in each.parts for index in part)
    assert "".join(written).replace(" ", "") == "".join(words)
    assert all(len(each.said(part)) <= 251 for each in found for part in each.parts)


@pytest.mark.parametrize(
    ("start", "first"),
    [
        ("Well, when the rain had stopped, we left, and", "Well, when the rain had stopped,"),
        ("The old man walked down to the sea because", "The old man walked down to the sea"),
    ],
)
def test_a_long_first_sentence_is_cut_early(model, start, first):
    assert read(model, start + " the tide was low" * 9, opening=True)[0] == first


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Chapter 1\nThe Storm\nRain fell all night.",
            ["Chapter 1", "The Storm", "Rain fell all night."],
        ),
        ("1. A heading\n2. A hard\nwrap", ["1. A heading", "2. A hard\nwrap"]),
        ("eggs\nmilk\nbrown bread", ["eggs", "milk", "brown bread"]),
        (
            "We saw Mr.\nLee in New\nYork, an exam-\nple.",
            ["We saw Mr.\nLee in New\nYork, an example."],
        ),
        ("One.\nTwo.\n \nThree", ["One.\nTwo.", "Three"]),
        ("A [pause:1.5s] b[PAUSE: 250 ms]", ["A", 1.5, "b", 0.25]),
        (
            wrapped
            := "It was late in the evening when Mr\nSmith came home and took off his\ncoat.",
            [wrapped],
        ),
    ],
)
def test_where_a_text_pauses(text, expected):
    assert passages(text) == expected


@given(
    st.lists(st.sampled_from(["A", "b", ".", ",", " ", "\n", "- ", "中", "[pause:1s]"])).map(
        "".join
    )
)
def test_pauses_lose_no_text(text):
    found = "".join(each if isinstance(each, str) else "[pause:1s]" for each in passages(text))
    assert re.sub(r"[\s-]", "", found) == re.sub(r"[\s-]", "", text)


@pytest.mark.parametrize(
    ("language", "texts"),
    {
        "en": "Hello.|OK|42|Apollo XI|Siobhan|Dr. Lee is in.|Des Moines, Iowa|Zoë and Renée",
        "da": "Hej med dig.|Tak.|Godmorgen.|Det er en god dag.|Vi så The Wire i går.",
        "es": "Hola.|La casa es grande.",
        "fr": "Bonjour.|Il est 14h30.",
        "it": "Il gatto dorme.",
        "pt": "Olá.|Eu gosto de café.",
        "hi": "नमस्ते",
        "zh": "你好。",
        "ja": "こんにちは",
        "de": "Guten Tag.",
        "ru": "Привет, как дела?",
        "sv": "Jag heter Anna och bor i Stockholm.",
    }.items(),
)
def test_a_few_words_show_their_language(language, texts):
    assert {text: language_to_speak(text) for text in texts.split("|")} == dict.fromkeys(
        texts.split("|"), language
    )
