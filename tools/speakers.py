"""Scoring who said what. As a command: the share of words that get the right speaker.

python -m tools.speakers SPEECH [--speaker-model FILE] [--model base]
"""

import argparse
import difflib
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tools import campplus, corpus
from tools.bench import report

Spans = Iterable[tuple[float, float, str]]
GROUPS = {"All": "", "spokenwoz": "spokenwoz_", "AMI": "ami_", "Sales call": "gecko_"}
INTERVIEWS = ("talk/nasa_podcast_ep414.mp3", "talk/loc_fountain_hughes_1949.mp3")


def with_turns(folder: Path) -> list[Path]:
    files = (folder / row["file"] for row in corpus.rows(folder, "real.tsv"))
    return sorted(file for file in files if file.with_suffix(".rttm").exists())


def read_rttm(text: str) -> Spans:
    return [
        (float(f[3]), float(f[3]) + float(f[4]), f[7]) for f in map(str.split, text.splitlines())
    ]


def der(found: Mapping[Path, Spans], collar: float = 0.25) -> float:
    """In percent, by pyannote.metrics, whose collar is the whole width around an edge."""
    from pyannote.core import Annotation, Segment
    from pyannote.metrics.diarization import DiarizationErrorRate

    def annotation(spans: Spans) -> Annotation:
        marked = Annotation()
        for index, (start, end, speaker) in enumerate(spans):
            marked[Segment(start, end), index] = speaker
        return marked

    metric = DiarizationErrorRate(collar=collar, skip_overlap=False)
    with warnings.catch_warnings(action="ignore"):  # It says that it scores the whole recording.
        for file, spans in found.items():
            metric(annotation(read_rttm(file.with_suffix(".rttm").read_text())), annotation(spans))
    return 100 * abs(metric)


def der_table(runtimes: Mapping[str, Mapping[Path, Spans]]) -> str:
    rows = []
    for (name, found), collar in itertools.product(runtimes.items(), (0.25, 0.5)):
        groups = ({f: found[f] for f in found if f.name.startswith(p)} for p in GROUPS.values())
        rows.append([name, f"{collar} s", *(f"{der(group, collar):.1f}" for group in groups)])
    return report.table(["DER %", "Collar", *GROUPS], rows)


def words_right(file: Path, words: Sequence) -> float:
    """Per cent of the words that match `.turns.tsv` and have its speaker, under the best naming."""

    def plain(text: str) -> list[str]:
        return re.findall(r"[\w']+", text.lower().replace("’", "'"))

    rows = (row.split("\t") for row in file.with_suffix(".turns.tsv").read_text().splitlines())
    said = [(word, speaker) for speaker, text in rows for word in plain(text)]
    heard = [(word, each.speaker) for each in words for word in plain(each.word)]
    matcher = difflib.SequenceMatcher(None, *([w for w, _ in s] for s in (said, heard)), False)
    pairs = Counter(
        (said[a + i][1], heard[b + i][1])
        for a, b, size in matcher.get_matching_blocks()
        for i in range(size)
    )
    naming: dict[str, str] = {}
    for (true, label), _ in pairs.most_common():
        if true not in naming and label not in naming.values():
            naming[true] = label
    return 100 * sum(pairs[pair] for pair in naming.items()) / pairs.total()


def main() -> None:
    import mlx_speech

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--speaker-model")
    parser.add_argument("--model", default="base")
    arguments = parser.parse_args()
    options = {"speaker_model": arguments.speaker_model or campplus.weights()}
    model = mlx_speech.load(arguments.model)
    for file in (arguments.speech / name for name in INTERVIEWS):
        print(f"{file.name}: {words_right(file, model.transcribe(file, **options).words):.1f} %")


if __name__ == "__main__":
    main()
