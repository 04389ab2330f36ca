"""Times our stages. The meter counts the work whose cost carries over to Metal."""

import time
from collections import Counter

import mlx.core as mx


def time_calls(owner, name: str, totals: Counter, key: str, clock=time.perf_counter) -> None:
    original = getattr(owner, name)

    def timed(*arguments, **options):
        start = clock()
        result = original(*arguments, **options)
        totals[key] += clock() - start
        return result

    setattr(owner, name, timed)


def count_results(owner, name: str, totals: Counter, key: str) -> None:
    original = getattr(owner, name)

    def counted(*arguments, **options):
        result = original(*arguments, **options)
        totals[key] += len(result)
        return result

    setattr(owner, name, counted)


def time_the_stages(totals: Counter) -> None:
    from mlx_speech.models.parakeet.recognizer import ParakeetRecognizer
    from mlx_speech.models.whisper.encoding import Encoder
    from mlx_speech.models.whisper.recognizer import WhisperRecognizer
    from mlx_speech.pipeline import detect, stages

    def once_done() -> float:
        """An encoder returns while its work is still queued."""
        mx.synchronize()
        return time.perf_counter()

    for recognizer in (WhisperRecognizer, ParakeetRecognizer):
        time_calls(recognizer, "decode", totals, "decode")
        count_results(recognizer, "decode", totals, "encoded")
    time_calls(ParakeetRecognizer, "encode", totals, "encode", once_done)
    time_calls(Encoder, "__call__", totals, "encode", once_done)
    time_calls(WhisperRecognizer, "detect_language", totals, "decode")
    time_calls(detect, "marked", totals, "detect")
    count_results(stages, "choose", totals, "chunks")
