"""Plapre's stages, and its decoder beside mlx-lm. Runs in a process of its own and prints JSON."""

import json
import sys
import time
from collections import Counter

import mlx.core as mx

from tools.bench.transcribe import peak_megabytes, share_blas

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"  # Plapre Pico's shape, with real weights.
PROMPTS = [list(range(300 + row, 324 + row)) for row in range(8)]
TOKENS = 100
SENTENCE = "Der er langt fra Skagen til Gedser, men toget kører hele vejen. "


def rate(generate, rows: int) -> float:
    """Tokens a second, prompt included, after a warm-up."""
    generate(PROMPTS[:rows], 4)
    start = time.perf_counter()
    count = generate(PROMPTS[:rows], TOKENS)
    return count / (time.perf_counter() - start)


def ours(dtype):
    import mlx_speech
    from mlx_speech.decoding import loop
    from mlx_speech.decoding.rules import Rules
    from mlx_speech.decoding.samplers import Sampling
    from mlx_speech.decoding.stepper import Stepper

    stepper = Stepper(mlx_speech.load_decoder(SMOLLM, dtype=dtype)._decoder)

    def generate(prompts, tokens):
        hidden, state = stepper.prefill([stepper.decoder.embed(mx.array(p)) for p in prompts])
        logits, stops = stepper.logits(hidden[:, -1]), loop.Stops((), [tokens] * len(prompts))
        sampling, seeds = Sampling(0.8, 50, 0.95), list(range(len(prompts)))
        readings = loop.generate(stepper, state, logits, Rules(), stops, sampling, seeds)
        return sum(len(reading.tokens) for reading in readings)

    return {"one": rate(generate, 1), "eight": rate(generate, 8)}


def mlx_lm(dtype):
    from mlx_lm import load
    from mlx_lm.generate import BatchGenerator, generate_step
    from mlx_lm.sample_utils import make_sampler

    share_blas()
    model, _ = load(SMOLLM)
    model.set_dtype(getattr(mx, dtype))
    sampler = make_sampler(0.8, top_p=0.95, top_k=50)

    def singly(prompts, tokens):
        runs = (
            generate_step(mx.array(p), model, max_tokens=tokens, sampler=sampler) for p in prompts
        )
        return sum(1 for run in runs for _ in run)

    def batched(prompts, tokens):
        batch = BatchGenerator(model, max_tokens=tokens, sampler=sampler)
        batch.insert(prompts)
        return sum(map(len, iter(batch.next_generated, [])))

    return {"one": rate(singly, 1), "eight": rate(batched, 8)}


def stages(dtype, folder):
    """Random weights never choose to stop, so each sentence is `TOKENS` tokens long."""
    import mlx_speech
    from mlx_speech.models.plapre.kanade import Kanade
    from mlx_speech.models.plapre.synthesizer import Plapre
    from tools.bench.probe import time_calls

    totals, codec = Counter(), Kanade.__call__

    def evaluated(*arguments):
        mx.eval(mel := codec(*arguments))
        return mel

    Kanade.__call__ = evaluated
    time_calls(Kanade, "__call__", totals, "codec")
    time_calls(Plapre, "utter", totals, "decoder")
    time_calls(Plapre, "render", totals, "render")
    voice = mlx_speech.load(folder, dtype=dtype)
    voice.speak("Hej.", seed=0, max_tokens=8)

    start = time.perf_counter()
    first = next(voice.stream(SENTENCE * 8, seed=0, max_tokens=TOKENS))
    measures = {"first": time.perf_counter() - start, "first_audio": first.duration}
    totals.clear()
    measures["audio"] = voice.speak(SENTENCE * 8, seed=0, max_tokens=TOKENS).duration
    return measures | totals | {"megabytes": peak_megabytes()}


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    del request["started"]
    measure = {"mlx-speech": ours, "mlx-lm": mlx_lm, "stages": stages}[request.pop("runtime")]
    print(json.dumps(measure(**request)))
