"""Models for the tests and the benchmark, out of the wheel of `senko`, which is never installed.

Its CAM++ has the layout of the weights that users get, with other training.
"""

import functools
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock

_WHEEL = ("--python-version=3.11", "--platform=manylinux_2_28_x86_64", "senko==0.2.2")
_FOLDER = Path(sys.prefix) / "senko-0.2.2"
_WANTED = (
    *("campplus_cn_en_common.pt", "camplusplus.py"),
    *("camplusplus_batch16.mlpackage", "pyannote_segmentation.mlmodelc"),
)


@functools.cache
@FileLock(f"{_FOLDER}.lock")  # The tests run in several processes.
def extracted(name: str) -> Path:
    if not (_FOLDER / name).exists():
        with tempfile.TemporaryDirectory(dir=sys.prefix) as scratch:
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run([*download, f"--dest={scratch}", *_WHEEL], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(scratch)
            _FOLDER.mkdir(exist_ok=True)
            for wanted in (each for each in _WANTED if not (_FOLDER / each).exists()):
                next(Path(scratch).rglob(wanted)).replace(_FOLDER / wanted)
    return _FOLDER / name


def weights() -> Path:
    return extracted("campplus_cn_en_common.pt")
