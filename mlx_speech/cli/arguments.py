"""The argument parser, and the options that several commands share."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from mlx_speech.cli import whisper_cpp
from mlx_speech.core.errors import OptionError
from mlx_speech.core.options import TranscribeOptions

# `whisper` gives its switches a value, and takes None for an option's default.
_SWITCHES = {"--word-timestamps", "--highlight-words"}
_NONE_IS_DEFAULT = {
    *("--language", "--beam-size", "--patience", "--length-penalty"),
    *("--max-line-width", "--max-line-count", "--max-words-per-line"),
    "--temperature-increment-on-fallback",
}
# Where the command line has one of these, it wins over the configuration's others too.
_RIVALS = (
    {"language", "languages"},
    {"diarize", "split_channels"},
    {"known_speakers", "split_channels"},
    {"speakers", "min_speakers"},
    {"speakers", "max_speakers"},
    {"dtype", "fp16"},
    {"grammar", "choices"},
    {"vad", "single_pass"},
)
MODEL_FILES = (
    *("model", "checkpoint", "adapter_path", "codec", "vocoder", "voice"),
    *("lm", "vad", "speaker_model", "known_speakers"),
)
"""The options that may be paths, and that a model reads."""


class _Once(argparse.Action):
    """A second value would silently take the place of the first."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if flag and parser.values.setdefault(self.dest, value) != value:
            how = "Join its values with commas" if "LIST" in str(self.metavar) else "Give it once"
            raise OptionError(f"{flag} is given twice. {how}.")
        setattr(namespace, self.dest, value)


class _Several(argparse._AppendAction):  # noqa: SLF001
    """The first value takes the place of the default."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [*earlier, value] if isinstance(earlier, list) else [value])


class Parser(argparse.ArgumentParser):
    """Reports misuse in one line, and takes options as OpenAI's `whisper` command spells them."""

    def __init__(self, prog: str, description: str, usage: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, usage, description, formatter_class=formatter, allow_abbrev=False)
        self.values: dict[str, object] = {}
        self.register("action", None, _Once)
        self.register("action", "several", _Several)

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def option(self, name: str) -> argparse.Action | None:
        """One that a configuration may set."""
        found = self._option_string_actions.get(f"--{name.replace('_', '-')}")
        hidden = not found or found.help == argparse.SUPPRESS or found.dest in ("help", "no_config")
        return None if hidden else found

    @staticmethod
    def value_of(option: argparse.Action, value: object) -> object:
        """What the option would be, had this value of a configuration been typed."""
        if option.nargs == 0:
            if not isinstance(value, bool):
                raise ValueError("must be true or false")
            return value
        listed = value if isinstance(value, list) else [value]
        repeats = isinstance(option, argparse._AppendAction)  # noqa: SLF001
        convert = option.type if callable(option.type) else str
        if any(
            isinstance(e, dict | list) or (isinstance(e, bool) and convert is str) for e in listed
        ):
            raise ValueError("must be text or a number")
        try:
            values = [
                convert(str(e)) for e in (listed if repeats else [",".join(map(str, listed))])
            ]
        except (ValueError, argparse.ArgumentTypeError):
            raise ValueError(f"cannot be {value!r}") from None
        if option.choices and any(each not in option.choices for each in values):
            raise ValueError(f"must be one of {', '.join(map(str, option.choices))}")
        return values if repeats else values[0]

    def parse(self, argv: Sequence[str], usual: Mapping[str, object]) -> argparse.Namespace:
        """usual: the configuration's options. `configured` names those that were taken."""
        whisper_cpp.refuse(argv, self._option_string_actions)
        spelled, cleared = self._respelled(argv)
        defaults = {each.dest: each.default for each in self._actions if each.dest in usual}
        for each in (each for each in self._actions if each.dest in usual):
            each.default, each.required = None, False
        arguments = self.parse_intermixed_args(spelled)
        named = {name for name, value in vars(arguments).items() if value is not None}
        named = cleared | {
            n for n in named if n in usual or getattr(arguments, n) != self.get_default(n)
        }
        beaten = named.union(*(pair for pair in _RIVALS if pair & named))
        arguments.configured = [name for name in usual if name not in beaten]
        for name in usual:
            if getattr(arguments, name) is None:
                setattr(arguments, name, defaults[name] if name in beaten else usual[name])
        return arguments

    @staticmethod
    def _respelled(argv: Sequence[str]) -> tuple[list[str], set[str]]:
        """In our spelling, and the options that were given their defaults as `whisper` does it."""
        spelled: list[str] = []
        cleared = set()
        for argument in argv:
            if argument.startswith("--") and " " not in argument.partition("=")[0]:
                name, equals, value = argument.partition("=")
                name = name.replace("_", "-")
                if not (equals and name in _SWITCHES | _NONE_IS_DEFAULT):
                    spelled.append(name + equals + value)
                    continue
                spelled, argument = [*spelled, name], value
            flag = spelled[-1] if spelled else None
            is_switch = flag in _SWITCHES and argument.lower() in ("true", "false")
            if not (is_switch or (flag in _NONE_IS_DEFAULT and argument == "None")):
                spelled.append(argument)
            elif argument.lower() != "true":
                cleared.add(spelled.pop()[2:].replace("-", "_"))
        return spelled, cleared


def add_recordings(parser: Parser, nargs: str = "+") -> None:
    about = "recordings, folders, or - for standard input"
    parser.add_argument("inputs", nargs=nargs, metavar="FILE|DIR", help=about)


def add_track(parser: Parser) -> None:
    parser.add_argument(
        "--audio-track", metavar="N|LANGUAGE", help="default: the file's own choice"
    )


def add_span(parser: Parser) -> None:
    add_track(parser)
    parser.add_argument("--start", metavar="TIME", help="skip to here: seconds, or as 1:30")
    parser.add_argument("--end", metavar="TIME", help="stop here")


def add_speakers(parser: Parser, *, optional: bool = False) -> None:
    add = parser.add_argument_group("speakers").add_argument
    if optional:
        add("--diarize", action="store_true", help="tell the speakers apart by their voices")
    add("--speakers", type=int, metavar="N", help="how many there are (default: find out)")
    add("--min-speakers", type=int, metavar="N")
    add("--max-speakers", type=int, metavar="N")
    add("--speaker-names", metavar="LIST", help="comma-separated, in order of first appearance")
    add("--speaker-model", metavar="MODEL", help="CAM++ as a hub id, folder or file")
    add_known_speakers(add)
    add("--split-channels", action="store_true", help="take each channel for a speaker")


def add_known_speakers(add: Callable[..., object]) -> None:
    add("--known-speakers", metavar="FOLDER", help="name people by their recordings in this folder")


def add_model(parser: Parser, default: str) -> None:
    parser.add_argument(
        "-m", "--model", default=default, help=f"alias, hub id or folder (default: {default})"
    )
    add_precision(parser)


def add_precision(parser: Parser) -> None:
    parser.add_argument("--dtype", choices=("float32", "float16", "bfloat16"))
    parser.add_argument("--quantize", type=int, choices=(4, 8), help="bits per weight")


def add_checkpoint(parser: Parser) -> None:
    parser.add_argument("--checkpoint", help="the Audio8 checkpoint that goes with an asset bundle")


def add_adapter(parser: Parser) -> None:
    parser.add_argument("--adapter-path", metavar="FOLDER", help="a PEFT LoRA to merge in")


def add_rope_base(parser: Parser) -> None:
    parser.add_argument("--rope-theta", type=float, metavar="BASE", help="override the model's own")


def add_voice_parts(parser: Parser) -> None:
    parser.add_argument("--codec", help="Kanade folder or hub id")
    parser.add_argument("--vocoder", help="HiFT folder or hub id")


def add_decoding(parser: Parser) -> None:
    add = parser.add_argument_group("decoding").add_argument
    add("-l", "--language", help="code or English name (default: detect)")
    add("--languages", metavar="LIST", help="detect among these only")
    add("--task", choices=("transcribe", "translate"), help="translate gives English")
    add(
        "--prompt",
        "--initial-prompt",
        help="text that sets vocabulary and style (Whisper, Qwen3-ASR)",
    )
    add_hotwords(add)
    add("--grammar", metavar="FILE", help="GBNF; other speech is written as it is heard")
    add("--choices", metavar="LIST|FILE", help="as --grammar, for one of these phrases")
    add("--beam-size", type=int, metavar="N", help="default: 1, or 4 with a boost, lm or n-best")
    add("--patience", type=float, metavar="X", help="search until X times the beam has finished")
    add("--length-penalty", type=float, metavar="X", help="Whisper's alpha for ranking beams")
    add("--lm", metavar="MODEL", help="rescore the beam with a Llama or Qwen model")
    add("--lm-weight", type=float, metavar="X", help="default: 0.1")
    add("--temperature", type=_numbers, metavar="T[,T...]", help="several: tried in turn")
    add("--max-tokens", type=int, metavar="N", help="per chunk")
    add_sampling(parser)
    add_detector(parser)
    add_rewriting(parser)


def add_hotwords(add: Callable[..., object]) -> None:
    add("--hotwords", metavar="LIST|FILE", help="comma-separated phrases, or a file of one a line")


def add_rewriting(parser: Parser) -> None:
    add = parser.add_argument_group("your own words").add_argument
    add(
        "--replace", action="append", metavar="FILE", help="lines of `heard => written`, or a table"
    )
    add("--digits", action="store_true", help="write spoken numbers as digits")
    add("--spoken-punctuation", action="store_true", help='write "comma" and its like as marks')


def add_detector(parser: Parser) -> None:
    parser.add_argument(
        "--vad",
        metavar="MODEL",
        help="the voice detector: pyannote (default), spectral, off, or a folder",
    )


def add_sampling(parser: Parser) -> None:
    add = parser.add_argument_group("sampling").add_argument
    add("--top-k", type=int, metavar="K", help="sample among the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="sample among the likeliest that add up to P")
    add("--seed", type=int, metavar="N")


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers") from None


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that the command has and the user set."""
    values = {name: getattr(arguments, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def typed(arguments: argparse.Namespace, name: str) -> bool:
    """Whether the command line set this option. A usual one may go unused without a word."""
    return bool(getattr(arguments, name)) and name not in arguments.configured


def refuse_if_typed(arguments: argparse.Namespace, name: str, why: str) -> None:
    if typed(arguments, name):
        raise OptionError(f"--{name.replace('_', '-')} {why}.")


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return given(
        arguments,
        "dtype",
        "quantize",
        "checkpoint",
        "adapter_path",
        "codec",
        "vocoder",
        "rope_theta",
    )


def decoding_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return given(arguments, *TranscribeOptions.__annotations__)


def files_read(arguments: argparse.Namespace) -> list[str]:
    """What the options of decoding may name, and no output may replace."""
    return [
        *given(arguments, "hotwords", "grammar", "choices").values(),
        *(arguments.replace or ()),
    ]
