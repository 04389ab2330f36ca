"""`mlx-speech doctor`."""

import argparse
import importlib.metadata
import importlib.util
import itertools
import platform
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from mlx_speech import __version__
from mlx_speech.cli import arguments as shared
from mlx_speech.cli import config, warm
from mlx_speech.core.environment import how_to_install
from mlx_speech.core.errors import OptionError

_EXTRAS = {
    "coreml": "coremltools",
    "kokoro": "phonemizer",
    "server": "fastapi",
    "mic": "sounddevice",
}
_DEFAULT_MODELS_GB = 5.5

Finding = tuple[str, str, str | None]
"""A subject, what was found, and the remedy if that is a problem."""


def describe(parser: shared.Parser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="also hold each family here against float32 on the CPU"
    )
    parser.add_argument(
        "--benchmark",
        nargs="?",
        const="parakeet",
        metavar="MODEL",
        help="also time a short clip, a long one and live text (default: parakeet)",
    )
    parser.epilog = "Exits with 1 if it finds a problem."


def run(arguments: argparse.Namespace) -> int:
    from mlx_speech.backend import diagnosis

    problems = 0
    checks = _checks() if arguments.check else ()
    timings = _timings(arguments.benchmark) if arguments.benchmark else ()
    usual = () if arguments.no_config else _configuration(arguments.parsers)
    for subject, found, remedy in itertools.chain(
        _software(), diagnosis.findings(), _model_cache(), usual, _warm(), checks, timings
    ):
        print(f"{subject:10}{found}", flush=True)
        if remedy:
            print(f"{'':10}problem: {remedy}")
            problems += 1
    return 1 if problems else 0


def _configuration(parsers: config.Parsers) -> Iterator[Finding]:
    path = config.path()
    try:
        usual = {command: config.options(command, parsers) for command in parsers}
    except OptionError as error:
        yield "config", str(path), str(error).removeprefix(f"{path}: ")
        return
    yield "config", f"{path}{'' if path.exists() else ' does not exist'}", None
    for command, options in usual.items():
        shown = options | {"api_key": "(hidden)"} if "api_key" in options else options
        if listing := ", ".join(f"{k.replace('_', '-')} = {v}" for k, v in shown.items()):
            yield "", f"{command}: {listing}", None


def _warm() -> Iterator[Finding]:
    try:
        for description in list(warm.descriptions()) or ["nothing"]:
            yield "warm", description, None
    except OptionError as error:
        yield "warm", "nothing", str(error)


def _checks() -> Iterator[Finding]:
    from mlx_speech.api.selfcheck import verdicts

    yield "check", f"{'random weights':18}{'dtype':10}{'error':>8}{'here':>11}{'CPU':>11}", None
    for each in verdicts():
        times = "".join(f"{1000 * s:8.1f} ms" for s in (each.seconds, each.cpu_seconds))
        remedy = f"{each.family} is wrong here. Try --dtype float32, and report this output."
        found = f"{each.family:18}{each.dtype:10}{each.error:8.2%}{times}"
        yield "", f"{found}  {'agrees' * each.agrees}", None if each.agrees else remedy


def _timings(name: str) -> Iterator[Finding]:
    from mlx_speech import load_transcriber
    from mlx_speech.api.benchmark import timings

    model = load_transcriber(name)
    yield "benchmark", f"{name:18}{'audio':>8}{'here':>12}  M4 Pro, estimated", None
    for job, audio, seconds, estimate in timings(model, name):
        expected = f"{1000 * estimate:.0f} ms" if estimate else "none"
        yield "", f"{job:18}{audio:6.0f} s{1000 * seconds:9.0f} ms{expected:>19}", None


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _software() -> Iterator[Finding]:
    clash = "The unrelated package mlx-speech is installed too. Use an environment without it."
    yield "version", f"mlx-speech-runtime {__version__}", clash if _version("mlx-speech") else None
    intel = sys.platform == "darwin" and platform.machine() != "arm64"
    remedy = "MLX needs Apple silicon. Install an arm64 Python." if intel else None
    yield (
        "python",
        f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        remedy,
    )
    names = ("mlx", "numpy", "av", "tokenizers", "huggingface_hub")
    yield "libraries", ", ".join(f"{name} {_version(name)}" for name in names), None
    for extra, module in _EXTRAS.items():
        missing = f"not installed. {how_to_install(extra)}"
        yield extra, "installed" if importlib.util.find_spec(module) else missing, None


def _model_cache() -> Iterator[Finding]:
    from huggingface_hub import constants

    cache = Path(constants.HF_HUB_CACHE)
    existing = next(folder for folder in (cache, *cache.parents) if folder.exists())
    free = shutil.disk_usage(existing).free / 1e9
    remedy = f"The default models need {_DEFAULT_MODELS_GB} GB. Free space, or move HF_HOME."
    offline = ", offline (HF_HUB_OFFLINE)" if constants.HF_HUB_OFFLINE else ""
    yield (
        "cache",
        f"{cache}, {free:.0f} GB free{offline}",
        remedy if free < _DEFAULT_MODELS_GB else None,
    )
    for folder in sorted(cache.glob("models--*")):
        size = sum(file.stat().st_size for file in folder.glob("snapshots/*/*") if file.is_file())
        if size > 1e6:
            name = folder.name.removeprefix("models--").replace("--", "/")
            yield "", f"{name}, {size / 1e6:.0f} MB", None
