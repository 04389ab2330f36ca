"""Our spelling of whisper.cpp's flags. Read as ours, `-osrt` would name a folder."""

import itertools
from collections.abc import Container, Sequence
from pathlib import PurePath

from mlx_speech.core.errors import OptionError
from mlx_speech.core.formats import MEDIA_SUFFIXES

_OURS = {
    "-otxt --output-txt": "-f txt -o DIR",
    "-osrt --output-srt": "-f srt -o DIR",
    "-ovtt --output-vtt": "-f vtt -o DIR",
    "-ocsv --output-csv": "-f tsv -o DIR",
    "-olrc --output-lrc": "-f srt -o DIR, the nearest",
    "-oj --output-json": "-f json -o DIR",
    "-ojf --output-json-full": "-f json --word-timestamps -o DIR",
    "-owts --output-words": "-f ass --highlight-words -o DIR",
    "-of --output-file": "--output-name NAME",
    "-ot --offset-t": "--start SECONDS",
    "-d --duration": "--end SECONDS",
    "-tr --translate": "--task translate",
    "-bs": "--beam-size N",
    "-tp": "--temperature T",
    "-tpi --temperature-inc": "--temperature-increment-on-fallback X",
    "-ml --max-len": "--max-line-width N",
    "-di": "--split-channels",
    "-tdrz --tinydiarize": "--diarize",
    "-dtw --dtw": "--word-timestamps",
    "-nf --no-fallback": "--temperature 0",
    "-np --no-prints": "--verbose False",
    "-dl --detect-language": "-f json, which has the language",
    "-vm --vad-model": "--vad MODEL",
    "--file": "the file's name alone",
    "-t -p -bo -mc -on -ac -wt -et -lpt -nth -nt -pp -pc -ps -ls -ng -fa -nfa -sow -sns -oved": "",
    "--no-timestamps --print-progress --print-colors --no-gpu --flash-attn --split-on-word": "",
    "--max-context --processors --suppress-nst": "",
}
_BY_FLAG = {flag: ours for flags, ours in _OURS.items() for flag in flags.split()}


def refuse(argv: Sequence[str], own: Container[str]) -> None:
    given = list(itertools.takewhile("--".__ne__, argv))
    found = {flag: _BY_FLAG[flag] for flag in given if flag in _BY_FLAG and flag not in own}
    for flag, value in itertools.pairwise(given):
        if flag == "-f" and PurePath(value).suffix.lower() in MEDIA_SUFFIXES:
            found["-f FILE"] = _BY_FLAG["--file"]
    if found and "--language" in own:
        advice = (f"for {f} give {ours}" if ours else f"leave out {f}" for f, ours in found.items())
        raise OptionError(f"This is spelled as for whisper.cpp: {'; '.join(advice)}.")
