"""Times our stages, and counts the work whose cost carries over from any back end to Metal."""

import io
import os
import statistics
import time
from collections import Counter

import mlx.core as mx
from mlx.utils import tree_flatten

from mlx_speech.backend import device, ops


def time_calls(owner, name: str, totals: Counter, key: str, clock=time.perf_counter) -> None:
    original = getattr(owner, name)

    def timed(*arguments, **options):
        start = clock()
        result = original(*arguments, **options)
        totals[key] += clock() - start
        return result

    setattr(owner, name, timed)


def count_calls(owner, name: str, totals: Counter, key: str, amount=lambda result: 1) -> None:
    original = getattr(owner, name)

    def counted(*arguments, **options):
        result = original(*arguments, **options)
        totals[key] += amount(result)
        return result

    setattr(owner, name, counted)


class Probe:
    """Make it before a model loads: modules bind the wrapped functions when they are imported."""

    def __init__(self) -> None:
        self.totals = totals = Counter()
        self._compiled, ops.compiled = ops.compiled, self._counting_traces
        from mlx_speech.decoding import loop

        count_calls(loop, "read", totals, "reads")
        from mlx_speech.models.parakeet.recognizer import ParakeetRecognizer
        from mlx_speech.models.whisper import alignment
        from mlx_speech.models.whisper.recognizer import WhisperRecognizer
        from mlx_speech.pipeline import detect, stages

        def tokens(clips):
            return sum(len(segment.tokens) for segments in clips for segment in segments)

        for recognizer in (WhisperRecognizer, ParakeetRecognizer):
            count_calls(recognizer, "encode", totals, "waits", lambda _: mx.synchronize() or 1)
            time_calls(recognizer, "encode", totals, "encode")
            time_calls(recognizer, "decode", totals, "decode")
            count_calls(recognizer, "decode", totals, "encoded", len)
            count_calls(recognizer, "decode", totals, "tokens", tokens)
        time_calls(WhisperRecognizer, "detect_language", totals, "decode")
        time_calls(detect, "marked", totals, "detect")
        time_calls(alignment, "align", totals, "align")
        count_calls(stages, "choose", totals, "chunks", len)

    def reset(self) -> None:
        self.totals.clear()

    def _counting_traces(self, function, inputs=None):
        """`mx.compile` traces once for each set of shapes, so those are counted on any back end."""
        compiled, seen = self._compiled(function, inputs), set()

        def counted(*arguments):
            shapes = tuple(array.shape for _, array in tree_flatten(arguments))
            self.totals["traces"] += shapes not in seen
            seen.add(shapes)
            return compiled(*arguments)

        return counted

    def operations_per_step(self, run) -> float:
        """The size of the graph that a GPU is handed for one step, before fusion."""
        sizes, evaluate = [], mx.async_eval

        def measured(*arrays):
            mx.export_to_dot(graph := io.StringIO(), *arrays)
            sizes.append(graph.getvalue().count("shape=rectangle"))
            evaluate(*arrays)

        mx.disable_compile()
        os.environ[device.PLAIN_OPS], mx.async_eval = "1", measured
        run()
        return statistics.median(sizes)
