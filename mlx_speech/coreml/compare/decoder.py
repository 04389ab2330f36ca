"""A decoder on trial: both sides are fed one sequence, whatever they make of it."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.backend.ops import additive_mask
from mlx_speech.core.errors import OptionError
from mlx_speech.coreml.compare.calling import Form, InMlx, InPackage, Supplies, embedded
from mlx_speech.coreml.compare.case import Case, Output, Side, as_numpy, centred
from mlx_speech.coreml.compare.matching import relative_error
from mlx_speech.coreml.report import Comparison, StepResult
from mlx_speech.coreml.step.tables import find_tables, table_fault
from mlx_speech.layers.cache import KVCache
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.layers.recording import recording
from mlx_speech.layers.speaker import speaker_dim
from mlx_speech.models.parts import DecoderTwin, Item

_DEFAULT_STEPS = 16


class Script(NamedTuple):
    """What to feed. Without `items`, tokens are drawn with the seed."""

    items: Sequence[Item] | None = None
    steps: int | None = None
    seed: int = 0
    features: mx.array | None = None


class DecoderCase(Case):
    twin: DecoderTwin

    def __init__(self, form: Form, script: Script, shipped: DecoderTwin | None) -> None:
        """shipped: the decoder with the embedding that comes with the package, if one does."""
        self.form, self.place, self.twin = form, form.place, form.twin
        self.output, self._shipped = next(iter(form.roles.logits)), shipped or form.twin
        self._features = script.features
        self._voice: np.ndarray | None = None
        self.items = self._items(script)
        self._flaws: tuple[str, ...] = ()
        self._rope = self._rope_tables()
        # Where it may, a call takes several items, at the start and later.
        total = len(self.items)
        edges = sorted(
            {0, total // 3, total // 3 + 1, total - total // 4, total} & {*range(total + 1)}
        )
        varies = form.remembers and form.fewest < form.most
        self._turns = list(itertools.pairwise(edges)) if varies else [(0, total)]
        self.positions = [call for turn in self._turns for call in form.calls(*turn)]
        """Those of each call."""
        self.calls = len(self.positions)
        with recording(self.twin.network, self.twin.layers) as layers:
            self.expected = centred(self.in_mlx())
        self.layers = {
            n: x.reshape(total, -1)[self.positions[-1].start :] for n, x in layers.items()
        }
        self.weights = self._weights()

    @property
    def has_other_tables(self) -> bool:
        return bool(self._flaws)

    def in_mlx(self, rotation: Callable[..., mx.array] | None = None) -> np.ndarray:
        """(items, vocab) logits. rotation: one in the place of a rotary decoder's own."""
        decoder, x = self.twin.network, embedded(self.twin, self.items)[None]
        count = len(self.items)
        cache = KVCache(decoder.cache_shape.allocate(1, count, x.dtype), mx.array([0]))
        mask = additive_mask(mx.tri(count, count, 0, mx.bool_)[None], x.dtype)
        if rotation:
            return as_numpy(decoder.logits(decoder.transform(x, rotation, mask, cache)[0]))
        memory = self.twin.memory(self._features)
        hidden = decoder.hidden(x, mx.arange(count)[None], mask, cache, memory)
        return as_numpy(decoder.logits(hidden[0]))

    def run(self, side: Side) -> Output:
        utterance = self._utterance(side, self.twin, len(self.items), self._features)
        logits = np.vstack([utterance.logits(self.items[a:b]) for a, b in self._turns])
        return Output(centred(logits), self._flaws)

    def rehearse(self) -> None:
        utterance = InMlx(self.twin, self._features)
        for call in self.positions:
            mx.eval(utterance(self.items[call.start : call.stop]))

    def runner(self, side: Side) -> Callable[[mx.array | None], InPackage]:
        """A damaged decoder may never stop, so it gets little more room than MLX needed."""
        return functools.partial(self._utterance, side, self._shipped, 3 * len(self.items) // 2 + 8)

    def _utterance(
        self, side: Side, twin: DecoderTwin, longest: int, features: mx.array | None
    ) -> InPackage:
        supplies = Supplies(functools.partial(embedded, twin), self._rope, self._voice, features)
        return InPackage(self.form, side, supplies, longest)

    def _items(self, script: Script) -> list[Item]:
        decoder, form, random = self.twin.network, self.form, np.random.default_rng(script.seed)
        count = script.steps or min(_DEFAULT_STEPS, form.context)
        drawn = random.integers(len(decoder.embed_tokens.weight), size=count).tolist()
        items: list[Item] = list(script.items or drawn)
        size = speaker_dim(decoder) if isinstance(decoder, RotaryDecoder) else None
        if size and (form.takes_vectors or (form.roles.of("speaker") and form.roles.of("switch"))):
            self._voice = random.standard_normal(size)
            items.insert(0, decoder.speaker_proj(mx.array(self._voice.astype(np.float32))))
        elif form.takes_vectors and form.roles.of("switch") and not script.items:
            items[0] = embedded(self.twin, items[:1])[0]
        items = items[: script.steps if script.items else count]
        if len(items) > form.context:
            raise OptionError(
                f"That takes {len(items)} steps, and {self.place.package.path} holds "
                f"{form.context}. Give less."
            )
        return items

    def _rope_tables(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The model's, unless the package's app would feed it others."""
        decoder, form = self.twin.network, self.form
        if not (isinstance(decoder, RotaryDecoder) and form.roles.of("cos")):
            return None
        tables, notes = find_tables(self.place.package, decoder.config.head_dim, form.context)
        self.notes = tuple(notes)
        if tables and (fault := table_fault(decoder, tables)):
            self._flaws = (f"{fault} The package was fed its own tables.",)
            return tables
        return decoder.rope_tables(max(form.slots, form.context + form.fewest))

    def _weights(self) -> dict[str, mx.array]:
        """Those that this form has. For the Neural Engine, a head may be in slices."""
        tensors, roles = parameters(self.twin.network), self.form.roles
        tensors.setdefault("lm_head.weight", tensors["embed_tokens.weight"])
        head = tensors["lm_head.weight"]
        if roles.heads[1:]:
            sizes = [max(v.size for v in each.inputs if v.constant) for each in roles.heads]
            slices = mx.split(head, (np.cumsum(sizes)[:-1] // head.shape[1]).tolist())
            tensors |= {f"lm_head.{n}.weight": each for n, each in enumerate(slices) if each.size}
        tied = head is tensors["embed_tokens.weight"]
        absent = ["lm_head.weight"] * (tied or len(roles.heads) > 1)
        absent += ["embed_tokens"] * (not roles.of("tokens") and (not tied or len(roles.heads) > 1))
        absent += ["speaker_proj"] * (not roles.of("speaker"))
        return {name: t for name, t in tensors.items() if not name.startswith(tuple(absent))}

    def steps(self, found: np.ndarray, spell: Callable[[int], str] | None) -> Iterator[StepResult]:
        """found: the package's centred logits."""
        for step, (item, ours, theirs) in enumerate(
            zip(self.items, self.expected, found, strict=True)
        ):
            largest = divergence = math.inf
            if np.isfinite(theirs).all():
                largest = float(np.abs(theirs - ours).max())
                p, q = (
                    x - np.logaddexp.reduce(x) for x in (ours.astype(float), theirs.astype(float))
                )
                divergence = max(0.0, float(np.exp(p) @ (p - q)))
            tops = [
                np.argsort(-x, kind="stable")[: Comparison.top_k].tolist() for x in (ours, theirs)
            ]
            token = item if isinstance(item, int) else None
            texts: Mapping[str, int | None] = {
                "text": token,
                "mlx_top_text": tops[0][0],
                "coreml_top_text": tops[1][0],
            }
            yield StepResult(
                step=step,
                token=token,
                error=float(relative_error(theirs, ours)),
                max_logit_error=largest,
                kl_divergence=divergence,
                mlx_top=tops[0][0],
                coreml_top=tops[1][0],
                top1_agrees=tops[0][0] == tops[1][0],
                topk_overlap=len({*tops[0]} & {*tops[1]}) / len(tops[0]),
                **{key: spell(n) for key, n in texts.items() if spell and n is not None},
            )
