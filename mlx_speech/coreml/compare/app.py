"""One package, or an app's whole folder: which part each is, its verdict, and its words."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mlx.core as mx

from mlx_speech.audio import Samples
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.coreml.compare.calling import Form
from mlx_speech.coreml.compare.case import Place, shown
from mlx_speech.coreml.compare.decoder import DecoderCase, Script
from mlx_speech.coreml.compare.effect import Transcription, table_findings
from mlx_speech.coreml.compare.encoder import EncoderCase, Fit, best_fit
from mlx_speech.coreml.compare.function import FunctionCase
from mlx_speech.coreml.compare.judge import Judgement, judge
from mlx_speech.coreml.compare.roles import find_roles
from mlx_speech.coreml.display import listing
from mlx_speech.coreml.package import Package
from mlx_speech.coreml.report import AudioComparison, Comparison
from mlx_speech.coreml.runtime import Runtime
from mlx_speech.models.parts import DecoderTwin, FunctionTwin, Part, Twin


@dataclass(frozen=True)
class Subject:
    """The MLX side."""

    name: str
    parts: Sequence[Part]
    shipped: Sequence[Part] | None = None
    """The same with the tables of the bundle that holds the packages."""
    spell: Callable[[int], str] | None = None


@dataclass(frozen=True)
class Request:
    runtime: Runtime
    audio: Samples | None
    script: Script
    function: str | None
    roles: Mapping[str, str]
    """By input's name."""
    tolerance: float | None


def compare_package(subject: Subject, package: Package, request: Request) -> Comparison:
    hearing = _Hearing(subject, request)
    hearing.recognise(package)
    if request.audio is None and hearing.unheard(package):
        raise OptionError(f"{package.path} needs audio to hear. Give --audio FILE.")
    if not (result := hearing.judged(package)):
        function = package.functions(request.function)[0]
        own = f"it takes {shown(function.inputs.values())} and returns {shown(function.outputs)}"
        main = (p for n, p in enumerate(subject.parts) if not n or isinstance(p, DecoderTwin))
        theirs = ", and ".join(map(_described, main))
        raise Place(package, function, subject.name).foreign(f"{own}, where {theirs}")
    return result


def compare_folder(
    subject: Subject, folder: Path, paths: Sequence[Path], request: Request
) -> Comparison:
    hearing, packages = _Hearing(subject, request), []
    findings, notes, results, strangers = [], [], [], []
    for path in paths:
        try:
            hearing.recognise(package := Package(path))
            packages.append(package)
        except ModelError as error:
            findings.append(str(error))
    for package in packages:
        try:
            if request.audio is None and hearing.unheard(package):
                notes.append(f"{package.path.name} was not compared. Give --audio FILE.")
            elif result := hearing.judged(package):
                results.append(result)
            else:
                strangers.append(package.path.name)
        except ModelError as error:
            findings.append(str(error))
    if subject.shipped:
        results.append(hearing.tables(folder))
    if not results:
        if notes and not findings:
            raise OptionError(f"{folder} needs audio to hear. Give --audio FILE.")
        raise ModelError(
            findings[0]
            if findings
            else f"Nothing in {folder} is a part of {subject.name}. Give the model that it is from."
        )
    missing = hearing.missing([each.part for each in results]) if request.audio is not None else []
    if strangers:
        sentence = f"{listing(strangers)} fits no part of the model, and was not compared."
        lacks_a_network = any(each != "front end" for each in missing)
        (findings if lacks_a_network and not subject.shipped else notes).append(sentence)
    if missing:
        notes.append(f"MLX stood in for the {' and the '.join(missing)}.")
    whole = replace(
        results[0],
        package=str(folder),
        parts=tuple(results),
        findings=(*_named(results, "findings"), *findings),
        notes=(*_named(results, "notes"), *notes),
    )
    return hearing.with_words(whole, list(hearing.runners)) if hearing.transcription else whole


def _named(results: Sequence[Comparison], lines: str) -> list[str]:
    return [f"{Path(r.package).name}: {line}" for r in results for line in getattr(r, lines)]


def _described(part: Part) -> str:
    if isinstance(part, DecoderTwin):
        vocabulary, width = part.network.embed_tokens.weight.shape
        return f"the decoder takes tokens or vectors of {width} and returns {vocabulary} logits"
    assert isinstance(part, Twin)
    taken = f"{part.bands} bands" if part.bands > 1 else "samples"
    taken += f" of {part.frames} frames" if part.frames else ""
    return f"the {part.name} takes {taken} and returns vectors of {part.width}"


class _Hearing:
    """Packages are recognised first, since the encoder's window decides what everything hears."""

    def __init__(self, subject: Subject, request: Request) -> None:
        self._subject, self._request = subject, request
        self._fits: dict[Package, Fit | Form | None] = {}
        self._twins = [each for each in subject.parts if isinstance(each, Twin)]
        self._encoders: dict[str, tuple[EncoderCase, Judgement]] = {}
        self.runners: dict[str, Callable[..., Any] | None] = {}
        """By part, the first package that stands in for it. None for one that hears audio."""

    def recognise(self, package: Package) -> None:
        request, name = self._request, self._subject.name
        places = [Place(package, each, name) for each in package.functions(request.function)]
        decoders = [each for each in self._subject.parts if isinstance(each, DecoderTwin)]
        forms, refusals = [], []
        for place, twin in ((place, twin) for place in places for twin in decoders):
            try:
                named = {n: r for n, r in request.roles.items() if n in place.function.inputs}
                roles = find_roles(place, twin, named if places[1:] else request.roles)
                forms += [Form(place, twin, roles)] if roles else []
            except ModelError as error:
                refusals.append(error)
        if refusals and not forms:
            raise refusals[0]
        samples = 0 if request.audio is None else len(request.audio)
        form = min(forms, key=lambda each: each.fewest, default=None)
        self._fits[package] = form or best_fit(places, self._twins, samples)

    def unheard(self, package: Package) -> bool:
        """Whether there is nothing to feed it without audio."""
        fit = self._fits[package]
        return bool(fit.twin.features if isinstance(fit, Form) else self._twins)

    def missing(self, found: Sequence[str]) -> list[str]:
        later = [each.name for each in self._subject.parts if not isinstance(each, Twin)]
        heard = [each for each in self._twins if each.name in found]
        names = [self._twins[0].name] * all(each.is_front_end for each in heard)
        if not any(each.bands == 1 for each in heard) and self._twins[0].bands > 1:
            names.insert(0, "front end")
        inside = " ".join(each.name for each in heard)
        return names + [name for name in later if name not in self.runners and name not in inside]

    @functools.cached_property
    def _encoder(self) -> EncoderCase | None:
        """The case whose audio the later parts are given."""
        fits = [each for each in self._fits.values() if isinstance(each, Fit)]
        fit = min(fits, key=lambda each: each.twin.is_front_end, default=None)
        audio = self._request.audio
        return EncoderCase(fit, audio) if fit and audio is not None else None

    @functools.cached_property
    def transcription(self) -> Transcription | None:
        audio, subject = self._request.audio, self._subject
        if audio is None or not self._twins[0].words:
            return None
        return Transcription(subject.parts, subject.shipped, self._encoder, audio)

    def judged(self, package: Package) -> Comparison | None:
        """None if it is no part of the model."""
        fit = self._fits[package]
        if self._request.roles and not any(isinstance(f, Form) for f in self._fits.values()):
            raise OptionError(f"inputs is for a decoder, and {package.path} is none. Leave it out.")
        if isinstance(fit, Fit):
            return self._of_encoder(fit)
        return self._of_decoder(fit) if fit else self._of_function(package)

    def tables(self, bundle: Path) -> Comparison:
        subject = self._subject
        own, shipped = (parts[0] for parts in (subject.parts, subject.shipped or ()))
        assert isinstance(own, Twin) and isinstance(shipped, Twin)
        result = Comparison(
            model=subject.name,
            package=str(bundle),
            runtime=str(self._request.runtime),
            part="tables",
            findings=tuple(table_findings(own, shipped)),
            notes=(f"These tables were compared: {', '.join(shipped.tables)}.",),
        )
        self.runners["tables"] = None
        return self.with_words(result, ["tables"]) if self.transcription else result

    def with_words(self, result: Comparison, names: Sequence[str]) -> Comparison:
        """With the transcript that these parts give, where MLX runs the rest."""
        assert self.transcription
        runners = {name: runner for name in names if (runner := self.runners.get(name))}
        heard = [self._encoders[name] for name in names if name in self._encoders]
        effect = self.transcription.effect(heard, runners, tables="tables" in names)
        return AudioComparison(**vars(result) | effect)

    def _of_encoder(self, fit: Fit) -> Comparison:
        assert self._encoder and self._request.audio is not None
        case = self._encoder if self._encoder.fit is fit else EncoderCase(fit, self._request.audio)
        judgement = judge(case, self._request.runtime, self._request.tolerance)
        measured = vars(judgement.result) | case.frames(judgement.found)
        if fit.twin.effect:
            effect = fit.twin.effect(mx.array(case.expected), mx.array(judgement.found))
            return AudioComparison(**measured, seconds=case.feed.seconds, effect=effect)
        assert self.transcription
        self._encoders.setdefault(fit.twin.name, (case, judgement))
        self.runners[fit.twin.name] = None
        return AudioComparison(**measured | self.transcription.effect([(case, judgement)], {}))

    def _of_decoder(self, form: Form) -> Comparison:
        script, heard, notes = self._request.script, self.transcription, []
        if heard and (form.takes_vectors or all(type(x) is int for x in heard.utterance.items)):
            script = Script(heard.utterance.items, features=heard.utterance.features)
        elif heard:
            notes.append(
                "It has no input for embeddings, so it cannot hear. It was fed seeded ids."
            )
        shipped = (each for each in self._subject.shipped or () if isinstance(each, DecoderTwin))
        case = DecoderCase(form, script, next(shipped, None))
        result, found, side = judge(case, self._request.runtime, self._request.tolerance)
        steps = tuple(case.steps(found, self._subject.spell))
        result = replace(result, steps=steps, notes=(*result.notes, *notes))
        return self._standing_in(result, case.runner(side)) if heard and not notes else result

    def _of_function(self, package: Package) -> Comparison | None:
        request, calls = self._request, defaultdict[str, list[Any]](list)
        calls |= self.transcription.calls if self.transcription else {}
        twins = [p for p in self._subject.parts if isinstance(p, FunctionTwin) and calls[p.name]]
        for function in package.functions(request.function):
            for twin in twins:
                place = Place(package, function, self._subject.name)
                if (case := FunctionCase(place, twin, calls[twin.name])).wirings:
                    case.wire(request.runtime.side(package, case.place.function))
                    result, _, side = judge(case, request.runtime, request.tolerance)
                    return self._standing_in(result, case.runner(side))
        return None

    def _standing_in(self, result: Comparison, runner: Callable[..., Any]) -> Comparison:
        assert self.transcription
        self.runners.setdefault(result.part, runner)
        effect = self.transcription.effect([], {result.part: runner})
        return AudioComparison(**vars(result) | effect)
