"""The accuracy tables of docs/performance.md, from `evaluate`.

python -m tools.accuracy voices|rooms SPEECH FOLDER [--write]

FOLDER keeps each system's transcripts, so a stopped run goes on. tools.peers puts the peers' there.
"""

import argparse
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import mlx_speech
from tools import corpus
from tools.bench import report

PEERS = {"base": "mlx-whisper", "parakeet": "parakeet-mlx"}
TITLES = {"base": "Whisper base", "parakeet": "Parakeet"}
SETTINGS = {"default": {}, "single pass": {"single_pass": True}}


def transcripts(model: str, setting: str, rows: list[corpus.Row], speech: Path, kept: Path) -> Path:
    """The folder of what this model writes with this setting, given each row's language."""
    folder, options = kept / f"{model}, {setting}", SETTINGS[setting]
    targets = {(folder / row["file"]).with_suffix(".txt"): row for row in rows}
    if missing := {target: row for target, row in targets.items() if not target.exists()}:
        loaded = mlx_speech.load_transcriber(model)
        jobs = (
            loaded.start(speech / row["file"], language=row.get("language"), **options)
            for row in missing.values()
        )
        for target, job in zip(missing, loaded.finish(jobs), strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(job.result().text, encoding="utf-8")
    return folder


def scored(
    model: str, settings: Iterable[str], rows: list[corpus.Row], speech: Path, kept: Path
) -> dict:
    """By title: the model with each setting, and then its peer."""
    rows = [row for row in rows if corpus.can_read(model, row)]
    folders = {
        f"{TITLES[model]}, {setting}": transcripts(model, setting, rows, speech, kept)
        for setting in settings
    } | {PEERS[model]: kept / PEERS[model]}
    references = corpus.write_table(speech, rows, kept / "references.csv")
    found = mlx_speech.evaluate(references, hypotheses=folders.values(), by="group")
    return dict(zip(folders, found.systems, strict=True))


def cell(score) -> str:
    """The rate and its interval. Bold if it really differs from the first system's."""
    if score.rate is None:
        return f"{score.invented} of {score.silences}"
    text = f"{score.rate:.1f}" + (
        " ({:.1f} to {:.1f})".format(*score.interval) if score.interval else ""
    )
    return f"**{text}**" if score.difference and score.difference.significant else text


def voices(speech: Path, kept: Path) -> str:
    rows = [row for row in corpus.voices(speech) if row["half"] == "check"]
    lines = [
        [
            title,
            *(cell(system.groups[g]) for g in ("sentences", "learners", "words")),
            f"{system.empty} of {system.clips}",
        ]
        for model in PEERS
        for title, system in scored(model, SETTINGS, rows, speech, kept).items()
    ]
    return report.table(["WER %", "Sentences", "Learners", "Words", "Clips left empty"], lines)


def rooms(speech: Path, kept: Path) -> str:
    lines = [
        [title, *(cell(system.groups[g]) for g in ("meetings", "talk", "song", "sounds"))]
        for model in PEERS
        for title, system in scored(model, ["default"], corpus.rooms(speech), speech, kept).items()
    ]
    return report.table(["WER %", "Meetings", "Other talk", "Song", "Sounds with words"], lines)


def wer(reference: str, text: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = corpus.write_table(folder, [{"file": "a", "text": reference}], folder / "a.csv")
        (folder / "a.txt").write_text(text, encoding="utf-8")
        return mlx_speech.evaluate(table, hypotheses=folder / "a.txt").systems[0].wer


def der(systems: Iterable[Mapping[Path, Iterable]], collar: float = 0.25) -> list:
    """Each system gives the (start, end, speaker) turns of recordings that have an `.rttm`."""
    with tempfile.TemporaryDirectory() as name:
        files = []
        for index, found in enumerate(systems):
            lines = (
                f"SPEAKER {file.stem} 1 {start} {end - start} <NA> <NA> {speaker} <NA> <NA>\n"
                for file, turns in found.items()
                for start, end, speaker, *_ in turns
            )
            files.append(Path(name, f"{index}.rttm"))
            files[-1].write_text("".join(lines), encoding="utf-8")
        rows = ({"file": str(file), "group": file.name.split("_")[0]} for file in found)
        table = corpus.write_table(Path(), rows, Path(name, "references.csv"))
        return mlx_speech.evaluate(table, hypotheses=files, by="group", collar=collar).systems


def main() -> None:
    tables = {table.__name__: table for table in (voices, rooms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("speech", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="put the table in docs/")
    arguments = parser.parse_args()
    print(text := tables[arguments.table](arguments.speech, arguments.folder))
    if arguments.write:
        report.write_section(arguments.table, text)


if __name__ == "__main__":
    main()
