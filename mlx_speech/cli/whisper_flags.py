"""The flags of `whisper` and `mlx_whisper` that have no twin here."""

import argparse
import logging

from mlx_speech.cli import arguments as shared
from mlx_speech.cli import console
from mlx_speech.core.checks import check_range

_CHECKED = "text is checked against the audio instead. `--vad off` keeps all of it"
_PUNCTUATION = "punctuation always joins the word that it opens or closes"
_WITHOUT_EFFECT = {
    "device": "MLX uses the GPU where there is one",
    "threads": "MLX chooses its own threads",
    "model-dir": "models are kept in the Hugging Face cache, which HF_HOME moves",
    "best-of": "one sample is drawn at each temperature",
    "condition-on-previous-text": "chunks are always decoded independently",
    "carry-initial-prompt": "every chunk always sees the prompt",
    "suppress-tokens": "Whisper's own list of symbols is always suppressed",
    "compression-ratio-threshold": _CHECKED,
    "logprob-threshold": _CHECKED,
    "no-speech-threshold": _CHECKED,
    "hallucination-silence-threshold": _CHECKED,
    "prepend-punctuations": _PUNCTUATION,
    "append-punctuations": _PUNCTUATION,
}
_WHISPERS_BEAM = 5


def describe(parser: shared.Parser) -> None:
    listing = ", ".join(f"--{flag}" for flag in _WITHOUT_EFFECT)
    add = parser.add_argument_group("as in whisper", f"Taken with a note: {listing}").add_argument
    add("--fp16", type=_truth, metavar="BOOL", help="False is --dtype float32")
    add("--verbose", type=_truth, metavar="BOOL", help="False leaves only warnings and errors")
    add("--clip-timestamps", metavar="S,E[,S,E...]", help="transcribe only these stretches")
    add(
        "--temperature-increment-on-fallback",
        type=float,
        metavar="X",
        help="from --temperature to 1",
    )
    for flag in _WITHOUT_EFFECT:
        add(f"--{flag}", help=argparse.SUPPRESS)


def apply(arguments: argparse.Namespace) -> None:
    """Turn them into our own options."""
    if arguments.verbose is False:
        console.quieten()
    notes = [
        f"--{flag} has no effect: {reason}."
        for flag, reason in _WITHOUT_EFFECT.items()
        if getattr(arguments, flag.replace("-", "_")) is not None
    ]
    if arguments.fp16 is False:
        arguments.dtype = arguments.dtype or "float32"
    elif arguments.fp16:
        notes.append(
            "--fp16 True has no effect: a GPU gets half precision unless --dtype says not."
        )
    if step := arguments.temperature_increment_on_fallback:
        check_range("temperature_increment_on_fallback", step, 0.01, 10)
        *earlier, first = arguments.temperature or (0.0,)
        check_range("temperature", first, 0, 10)
        later = (round(first + step * n, 6) for n in range(1, int((1 - first) / step + 1e-6) + 1))
        arguments.temperature = (*earlier, first, *later)
    samples = arguments.temperature and arguments.temperature[0] > 0
    if samples and (arguments.beam_size or 1) > 1:
        notes.append("--beam-size has no effect: above temperature 0, tokens are sampled.")
        arguments.beam_size = None
    searches = arguments.beam_size or arguments.hotwords or arguments.lm or arguments.n_best
    if not (searches or samples) and (arguments.patience, arguments.length_penalty) != (None, None):
        arguments.beam_size = _WHISPERS_BEAM
    for note in notes:
        logging.getLogger(__name__).info("note: %s", note)


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither True nor False")
    return text.lower() == "true"
