import dataclasses
import json

import numpy as np
import pytest
import soundfile

from mlx_speech import format_transcript
from tests.page.driving import INTERVIEW, Page


@pytest.fixture
def show(browser, tmp_path):
    """Opens a transcript's page. Each test's is another, since drafts go by their content."""
    page = Page(browser)

    def show(transcript=INTERVIEW, name="talk", seconds=30):
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(8000 * seconds), 8000)
        own = dataclasses.replace(transcript, model=str(tmp_path))
        html = format_transcript(own, "html", audio=f"{name}.wav")
        (path := tmp_path / f"{name}.html").write_text(html, encoding="utf-8")
        page.open(path.as_uri()).lasts(seconds)
        page.first = json.loads(format_transcript(own, "json"))
        return page

    yield show
    assert page.run("return window.faults ?? []") == []


@pytest.fixture
def page(show):
    return show()
