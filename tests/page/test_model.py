"""The page's document model under random edits, in Node, against Python's readers and writers."""

import json
import random
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from mlx_speech import format_transcript, read_transcript
from mlx_speech.formats.page import RULES
from mlx_speech.formats.prose import passages
from tests.page.driving import segment, transcript

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


def talk(count, change=0.4, **more):
    """No two words are alike, and no edit makes one of another."""
    rng, segments, start, speaker = random.Random(count), [], 0.5, "A"
    for n in range(count):
        words = [
            f"<{chr(0x100 + 2 * n)}{m}{chr(0x500 + 2 * n)}{m}>" for m in range(rng.randint(1, 9))
        ]
        speaker = rng.choice("AB") if rng.random() < change else speaker
        text = " ".join(words) + rng.choice([".", ".", "", " Dr."])
        segments.append(replace(segment(speaker, start, text), id=n, **more))
        start = segments[-1].end + rng.choice(
            [0, 0, 0, 0.25, 0.25, 2, 5] if change else [0] * 30 + [2]
        )
    return transcript(*segments)


def edited(given, seeds, steps):
    request = {"transcript": given.to_dict(), "rules": RULES, "seeds": seeds, "steps": steps}
    command = ["node", Path(__file__).with_name("random_edits.mjs")]
    return json.loads(subprocess.check_output(command, input=json.dumps(request).encode()))


@pytest.mark.parametrize("more", [{}, {"cue": True}, {"words": ()}], ids=["words", "cues", "bare"])
def test_any_edits_give_a_sound_transcript_and_can_be_undone(more):
    given = talk(8, **more)
    spans = {word.word.strip(): (word.start, word.end) for word in given.words if "<" in word.word}
    for run in edited(given, seeds=40, steps=20):
        assert run["undone"] == given.to_dict()
        for version in run["versions"]:
            saved = read_transcript(version["transcript"])
            letters = "".join("".join(version["paragraphs"]).split())
            assert "".join(saved.text.split()) == letters
            for timed in (saved.words, saved.segments):
                assert (starts := [each.start for each in timed]) == sorted(starts)
            for word in saved.words:
                assert spans.get(word.word.strip(), own := (word.start, word.end)) == own
            if not more:
                shown = [re.sub(r"\s", "", text) for text in version["paragraphs"] if text.strip()]
                assert [re.sub(r"\s", "", each.text) for each in passages(saved)] == shown
        assert all(format_transcript(saved, kind) for kind in ("srt", "ass", "md"))


@pytest.mark.parametrize("change", [0, 0.1])
def test_the_page_and_markdown_have_the_same_paragraphs(change):
    given = talk(200, change)
    (run,) = edited(given, seeds=1, steps=0)
    assert run["paragraphs"] == [each.text for each in passages(given)]
