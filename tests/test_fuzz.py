import subprocess
import sys

import pytest

from tests.fuzz import PARSERS
from tests.support import ROOT, optional

ROUNDS = {"config": 60, "journal": 40, "compiled_model": 100, "references": 150}  # Slow rounds.


@pytest.mark.parametrize("parser", PARSERS)
def test_a_damaged_file_gives_only_our_own_errors(parser):
    if parser == "compiled_model":
        optional("coremltools")  # It writes the good files.
    command = [sys.executable, "-m", "tests.fuzz", parser, str(ROUNDS.get(parser, 400))]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20:] + done.stderr
    assert {"read", "refused"} <= set(done.stdout.split())
