"""The page as a user has it: keys, clicks, and what comes down as files."""

import base64
import contextlib
import json
import subprocess
import sys
import time

from selenium.webdriver import ActionChains, Keys

from mlx_speech import Segment, Transcript, Word

MARKUP = "</script><img/src=x/onerror=document.title='run'>&amp;<!--<script>"
# WebDriver cannot fetch a download, so the page's links are caught as they are clicked.
_WATCH = """
    window.faults = [];
    addEventListener("error", (event) => faults.push(event.message));
    addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
    const [blobs, address] = [new Map(), URL.createObjectURL];
    URL.createObjectURL = (blob) => { const a = address(blob); blobs.set(a, blob); return a; };
    HTMLAnchorElement.prototype.click = function () {
        const reader = new FileReader();
        reader.onload = () => { window.came = [this.download, reader.result.split(",")[1]]; };
        reader.readAsDataURL(blobs.get(this.href));
    };
"""
_STATE = """
    const {currentTime, paused, seeking, readyState} = document.querySelector("audio") ?? {};
    const said = [...document.querySelectorAll("#status, #notice")].map((e) => e.textContent);
    return {currentTime, paused, seeking, readyState, said};"""
_RANGE_OF = """function rangeOf(word) {
    const texts = document.createTreeWalker(document.getElementById("text"), NodeFilter.SHOW_TEXT);
    for (let node; (node = texts.nextNode()); ) {
        const at = ` ${node.data} `.replaceAll("\\n", " ").indexOf(` ${word} `);
        const range = new Range();
        if (at < 0 || !node.parentElement.closest("p")) continue;
        range.setStart(node, at);
        range.setEnd(node, at + word.length);
        return range;
    }
}"""


def segment(speaker, start, text, seconds=0.25):
    """Words that end in a tilde are doubtful."""
    words = tuple(
        Word(
            f" {w.replace('~', '')}",
            start + n * seconds,
            start + (n + 1) * seconds,
            0.9 - 0.7 * ("~" in w),
        )
        for n, w in enumerate(text.split())
    )
    text = "".join(word.word for word in words)
    return Segment(start=start, end=words[-1].end, text=text, words=words, speaker=speaker)


def transcript(*segments):
    return Transcript(segments=segments, duration=segments[-1].end, language="en")


INTERVIEW = transcript(
    segment("Ada", 0, "Thank you four~ coming."),
    segment("Ada", 1, "Sit down."),
    segment("Bo", 2, "It is a pleasure~."),
    segment("Ada", 4, "Good day."),
)
TEXTS = ["Thank you four coming. Sit down.", "It is a pleasure.", "Good day."]


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, address):
        self.driver.get(address)
        return self.ready()

    def reload(self):
        assert self.run("return faults") == []
        self.driver.refresh()
        return self.ready()

    def ready(self):
        self.until("return document.getElementById('text')?.isContentEditable")
        self.run(_WATCH)
        return self

    def until(self, script, *arguments):
        deadline = time.monotonic() + 30
        while not (found := self.run(script, *arguments)):
            assert time.monotonic() < deadline, f"{script}: {self.run(_STATE)}"
            time.sleep(0.02)
        return found

    def shows(self, selector, text):
        script = "return document.querySelector(arguments[0])?.textContent.includes(arguments[1])"
        return self.until(script, selector, text)

    def all(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    @property
    def texts(self):
        return self.all("#text p")

    @property
    def speakers(self):
        return self.all("#text .speaker")

    @property
    def time(self):
        return self.run("return document.getElementById('audio').currentTime")

    def find(self, selector, index=0):
        return self.driver.find_elements("css selector", selector)[index]

    def click(self, word, *, holding=None):
        x, y = self.run(
            f"""{_RANGE_OF} const box = rangeOf(arguments[0]).getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];""",
            word,
        )
        chain = ActionChains(self.driver, duration=0)
        chain.w3c_actions.pointer_action.move_to_location(round(x), round(y))
        chain.w3c_actions.key_action.pause()
        (chain.key_down(holding).click().key_up(holding) if holding else chain.click()).perform()

    def marks(self, word):
        script = 'return String([...CSS.highlights.get("current") ?? []]) === arguments[0]'
        return self.until(script, word)

    def type(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def press(self, *keys, times=1):
        """The last, with the others held."""
        chain = ActionChains(self.driver, duration=0)
        for key in keys[:-1]:
            chain.key_down(key)
        chain.send_keys(keys[-1] * times)
        for key in keys[:-1]:
            chain.key_up(key)
        chain.perform()

    def command(self, *keys, times=1):
        self.press(Keys.CONTROL, *keys, times=times)

    def select(self, first, last=None, *, edge=None):
        """Whole words, or with `edge` the caret before or after one."""
        self.run(
            f"""{_RANGE_OF} const [a, b] = [rangeOf(arguments[0]), rangeOf(arguments[1])];
            document.getElementById("text").focus({{preventScroll: true}});
            const ends = [a.startContainer, a.startOffset, b.endContainer, b.endOffset];
            getSelection().setBaseAndExtent(...ends);
            if (arguments[2]) getSelection()["collapseTo" + arguments[2]]();""",
            *(first, last or first, edge),
        )

    def menu(self, name):
        self.find("summary").click()
        self.find(f"#{name}").click()

    def discard(self):
        self.menu("revert")
        self.shows("#notice", "Discard all")
        self.find("#notice button").click()
        self.until("return !restore.hidden")

    def download(self, name):
        """Its file's name and content."""
        self.run("window.came = null")
        self.find("#save").click() if name == "save" else self.menu(name)
        name, content = self.until("return window.came")
        return name, base64.b64decode(content)

    def json(self):
        return json.loads(self.download("save")[1])

    def choose(self, name, path):
        """As the file dialog would."""
        self.run(
            """const [input, files] = [document.getElementById(arguments[0]), new DataTransfer()];
            const bytes = Uint8Array.from(atob(arguments[2]), (each) => each.charCodeAt(0));
            files.items.add(new File([bytes], arguments[1]));
            input.files = files.files;
            input.dispatchEvent(new Event("change"));""",
            *(name, path.name, base64.b64encode(path.read_bytes()).decode()),
        )

    def lasts(self, seconds):
        script = "return Math.abs(document.getElementById('audio').duration - arguments[0]) < 0.2"
        return self.until(script, seconds)


@contextlib.contextmanager
def editing(path, port=0):
    command = [sys.executable, "-m", "mlx_speech", "edit", path, "--no-open", "--port", str(port)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()
            assert "Traceback" not in server.stderr.read()


def correct(page, old, new):
    page.select(old)
    page.type(new)
