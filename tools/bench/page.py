"""How long the page of a three-hour interview takes to open, and to show a key."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from mlx_speech import Segment, Transcript, Word, format_transcript
from tools import browsers, random_models

ENGINES = browsers.ENGINES
HOURS, SECONDS_A_WORD = 3, 0.35
# A task that a frame's callback queues runs when that frame is drawn.
_DRAWN = "const drawn = () => new Promise((d) => requestAnimationFrame(() => setTimeout(d)));"
_OPENED = f"""{_DRAWN} return (async () => {{
    while (!document.getElementById("text").isContentEditable) await drawn();
    await drawn();
    return performance.now() / 1000;
}})()"""
_WATCH_KEYS = f"""{_DRAWN} window.delays = [];
    addEventListener("keydown", async () => {{
        const began = performance.now();
        await drawn();
        delays.push(performance.now() - began);
    }}, true);"""


def interview():
    texts = itertools.cycle((random_models.DATA / "story.txt").read_text().split())
    words = [
        Word(
            f" {next(texts)}", n * SECONDS_A_WORD, (n + 1) * SECONDS_A_WORD, 0.9 if n % 20 else 0.3
        )
        for n in range(round(3600 * HOURS / SECONDS_A_WORD))
    ]
    groups = (tuple(words[n : n + 14]) for n in range(0, len(words), 14))
    segments = tuple(
        Segment(
            start=own[0].start,
            end=own[-1].end,
            text="".join(word.word for word in own),
            words=own,
            speaker=("Interviewer", "Guest")[n % 8 > 1],
        )
        for n, own in enumerate(groups)
    )
    return Transcript(segments=segments, duration=3600 * HOURS, language="en")


def measures(engine):
    from selenium.webdriver import ActionChains

    with tempfile.TemporaryDirectory() as folder, browsers.started(engine) as driver:
        path = Path(folder, "interview.html")
        path.write_text(format_transcript(interview(), "html"), encoding="utf-8")
        time.sleep(3)  # The browser's own start is not the page's.
        driver.get(path.as_uri())
        opening = driver.execute_script(_OPENED)
        driver.execute_script("text.children[301].scrollIntoView({block: 'center'})")
        time.sleep(0.5)
        driver.find_element("css selector", "section:nth-child(302) p").click()
        driver.execute_script(_WATCH_KEYS)
        for key in "and so on\ue003\ue003 it goes.\ue007" * 3:  # With Backspace and Enter.
            ActionChains(driver).send_keys(key).perform()
            time.sleep(0.12)
        delays = driver.execute_script("return delays")
    slow = statistics.quantiles(delays, n=20)[-1]
    return {"opening": opening, "median": statistics.median(delays), "slow": slow}
