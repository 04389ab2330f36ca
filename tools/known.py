"""How well known speakers are named, and how live labels compare with a file's.

python -m tools.known tune|readers|meetings|live|speed SPEECH
"""

import argparse
import itertools
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import mlx_speech
from mlx_speech import Segment, Transcript, Turn
from mlx_speech.api.companions import Companions
from mlx_speech.core.options import Options
from mlx_speech.pipeline.speakers import known
from tools import accuracy, campplus, corpus

RATE = 16_000
MEETINGS = (
    *(("ES2003a", "ES2003b"), ("EN2006a", "EN2006b")),
    *(("EN2001a", "EN2001e"), ("EN2005a", "EN2009b")),
)


def clips(speech: Path, kind: str) -> dict[str, list[np.ndarray]]:
    found = defaultdict(list)
    for file in sorted((speech / "en").glob(f"{kind}-*.flac")):
        found[file.name.split("-")[1]].append(mlx_speech.load_audio(file))
    return found


def reference_turns(file: Path) -> list[Turn]:
    rows = map(str.split, file.with_suffix(".rttm").read_text().splitlines())
    return [Turn(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows]


def shares(truth: list[Turn], found: list[Turn], names: set[str]) -> Counter[str]:
    """Hundredths of a second in which we hear someone, by who it is and what they are called."""
    counts = Counter[str]()
    for turn in truth:
        for moment in np.arange(turn.start, turn.end, 0.01):
            if sum(each.start <= moment < each.end for each in truth) > 1:
                continue
            if called := {each.speaker for each in found if each.start <= moment < each.end}:
                verdict = (
                    "right" if turn.speaker in called else "wrong" if called & names else "none"
                )
                counts[f"{'known' if turn.speaker in names else 'stranger'}, {verdict}"] += 1
    return counts


def tune(speech: Path) -> None:
    """Distances among people who are not scored: the clean readers, and the calls' speakers."""
    companions, options = Companions(), Options.parse({"speaker_model": campplus.weights()})

    def pieces(samples: np.ndarray) -> object:
        list((diarizer := companions.diarizer(options)).overhear([samples]))
        return diarizer.pieces

    pairs = {n: list(map(pieces, own)) for n, own in clips(speech, "clean").items() if own[1:]}
    for file in corpus.with_turns(speech):
        if file.name.startswith(("spokenwoz", "harper", "ami_ES2004a")):
            samples, truth = mlx_speech.load_audio(file), reference_turns(file)
            for name in {each.speaker for each in truth}:
                own = [
                    samples[int(t.start * RATE) : int(t.end * RATE)]
                    for t in truth
                    if t.speaker == name
                ]
                if len(joined := np.concatenate(own)) > 10 * RATE:
                    halves = np.array_split(joined[: 30 * RATE], 2)
                    pairs[f"{file.stem} {name}"] = list(map(pieces, halves))
    gallery = known.Gallery({name: own[:1] for name, own in pairs.items()})
    for count in (1, 2, 100):
        heard = [own[1][np.argsort(-own[1].seconds)[:count]] for own in pairs.values()]
        scales = (gallery.scale(own[1]) for own in pairs.values())
        rows = np.concatenate(
            [gallery.distances([known.Voice.of(h)], s) for h, s in zip(heard, scales, strict=True)]
        )
        same = np.eye(len(rows), dtype=bool)
        print(f"{count} pieces, farthest own:", np.sort(rows[same])[::-3].round(2))
        others = zip(rows[~same].round(2).tolist(), itertools.permutations(pairs, 2), strict=True)
        print("  nearest others:", *sorted(others)[:6], sep="\n    ")


def readers(speech: Path) -> Counter[str]:
    """Seven readers are known from 10 s. Two of them at a time talk with a stranger."""
    people, rest = {}, {}
    for name, own in clips(speech, "other").items():
        used = 1 + int(np.searchsorted(np.cumsum(list(map(len, own))), 10 * RATE))
        people[name], rest[name] = np.concatenate(own[:used])[: 10 * RATE], own[used:]
    names, counts = list(people), Counter[str]()
    for index, name in enumerate(names):
        # The stranger is one of the seven, who is then not known.
        cast = name, names[(index + 1) % 7], names[(index + 3) % 7]
        script = [(who, rest[who][(n + index) % len(rest[who])]) for n in range(2) for who in cast]
        edges = np.cumsum([0, *(len(clip) for _, clip in script)]) / RATE
        truth = [
            Turn(*span, who)
            for span, (who, _) in zip(itertools.pairwise(edges), script, strict=True)
        ]
        enrolled = {who: clip for who, clip in people.items() if who != cast[2]}
        audio = np.concatenate([clip for _, clip in script])
        found = mlx_speech.diarize(audio, known_speakers=enrolled, speaker_model=campplus.weights())
        counts += shares(truth, found, set(enrolled))
    return counts


def meetings(speech: Path) -> Counter[str]:
    """Enrolled from one excerpt of each pair, and heard in every excerpt of the other meetings."""
    files = {f.name.split("_")[1]: f for f in corpus.with_turns(speech) if "ami_" in f.name}
    counts = Counter[str]()
    for side in zip(*MEETINGS, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            names = set()
            for file in map(files.get, side):
                said = (
                    Segment(start=t.start, end=t.end, text=" x", speaker=t.speaker)
                    for t in reference_turns(file)
                )
                transcript = Transcript(segments=tuple(said), duration=30)
                names |= mlx_speech.enroll(transcript, file, folder).keys()
            for meeting in sorted(files.keys() - set(side)):
                how = {"known_speakers": folder, "speaker_model": campplus.weights()}
                truth, found = (
                    reference_turns(files[meeting]),
                    mlx_speech.diarize(files[meeting], **how),
                )
                counts += (own := shares(truth, found, names))
                given = {(turn.speaker, turn.score) for turn in found if turn.score}
                print(meeting, dict(own), given, {turn.speaker for turn in truth}, flush=True)
    return counts


def live(speech: Path) -> None:
    """Words move no label, so the recogniser is tiny and writes one token."""
    model, how = mlx_speech.load("tiny"), {"speaker_model": campplus.weights()}
    systems: list[dict] = [{}, {}]
    for file in (each for each in corpus.with_turns(speech) if each.parent.name == "calls"):
        samples = mlx_speech.load_audio(file)
        session = model.listen(update_seconds=10, language="en", max_tokens=1, **how)
        updates = [*map(session.feed, np.split(samples, range(1600, len(samples), 1600)))]
        turns = [turn for each in (*updates, session.finish()) if each for turn in each.turns]
        for system, found in zip(systems, (mlx_speech.diarize(file, **how), turns), strict=True):
            system[file] = [(turn.start, turn.end, turn.speaker) for turn in found]
    for title, score in zip(("File", "Live"), accuracy.der(systems), strict=True):
        print(title, round(score.der, 1), {n: round(g.der, 1) for n, g in score.groups.items()})


def speed(speech: Path) -> float:
    """The seconds that a hundred known people add to the longest call, once they are embedded."""
    options = Options.parse({"speaker_model": campplus.weights()})
    diarizer = Companions().diarizer(options)
    list(diarizer.overhear([mlx_speech.load_audio(speech / "calls/gecko_sales_call.mp3")]))
    pieces, seconds = diarizer.pieces, []
    people = {str(n): [pieces[np.arange(n, n + 8)]] for n in range(100)}
    for diarizer.gallery in (None, known.Gallery(people)):
        began = time.perf_counter()
        diarizer.turns(1, 100, 600)
        seconds.append(time.perf_counter() - began)
    return round(seconds[1] - seconds[0], 3)


def main() -> None:
    jobs = {job.__name__: job for job in (tune, readers, meetings, live, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("speech", type=Path)
    arguments = parser.parse_args()
    print(jobs[arguments.job](arguments.speech) or "")


if __name__ == "__main__":
    main()
