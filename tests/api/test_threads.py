"""One model, called from any thread."""

import asyncio
import gc
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest

import mlx_speech
from mlx_speech.backend import owner
from tests.support import DATA, HELLO, count_calls, plain
from tools import random_models

DIGITS = DATA / "digits/model"
CLIPS = np.split(mlx_speech.load_audio(DATA / "digits/unseen.opus")[: 16 * 30_000], 16)


@pytest.fixture
def touching(monkeypatch):
    """The threads that ask MLX to evaluate anything."""
    threads = set()

    def noting(real):
        return lambda *arrays: threads.add(threading.current_thread()) or real(*arrays)

    for name in ("eval", "async_eval"):
        monkeypatch.setattr(mx, name, noting(getattr(mx, name)))
    return threads


def test_eight_threads_and_eight_tasks_get_a_plain_loops_results_in_fewer_passes(
    touching, monkeypatch
):
    model = mlx_speech.load(DIGITS, dtype="float32")
    passes = count_calls(monkeypatch, type(model._router.recognizer), "encode")
    expected, alone = [model.transcribe(clip).text for clip in CLIPS], len(passes)
    assert touching == {threading.main_thread()} and len(set(expected)) > 8
    touching.clear()

    async def everyone():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(8))
        with ThreadPoolExecutor(8) as pool:
            threads = pool.map(model.transcribe, CLIPS[:8])
            tasks = await asyncio.gather(
                *(asyncio.to_thread(model.transcribe, c) for c in CLIPS[8:])
            )
        return [each.text for each in (*threads, *tasks)]

    assert asyncio.run(everyone()) == expected
    assert len(passes) - alone < alone
    assert model.transcribe(CLIPS[0]).text == expected[0]
    assert [thread.name for thread in touching] == ["mlx-speech"]


def test_every_kind_of_call_goes_to_that_thread_and_callbacks_stay_with_the_caller(touching, voice):
    def work():
        model, callers = mlx_speech.load(DIGITS), set()
        model.transcribe(
            HELLO, hotwords=["two"], progress=lambda *_: callers.add(threading.get_ident())
        )
        (session := model.listen()).feed(CLIPS[0])
        step = mlx_speech.load_decoder(DIGITS)
        step.predict(step.make_inputs(0, 1), step.make_state())
        assert list(voice.stream("Hej. Farvel.", seed=0, max_tokens=6))
        return callers == {threading.get_ident()} and plain(session.finish().text)

    with ThreadPoolExecutor(2) as pool:
        assert all(each.result() for each in [pool.submit(work), pool.submit(work)])
    assert [thread.name for thread in touching] == ["mlx-speech"]


def test_an_error_stays_with_its_caller_and_ctrl_c_withdraws_a_waiting_call(interruptible):
    began, go_on, ran = threading.Event(), threading.Event(), []
    with ThreadPoolExecutor(2) as pool:
        failing = pool.submit(owner.run, lambda: (began.set(), go_on.wait(), 1 / 0))
        began.wait()
        main = threading.main_thread().ident
        pool.submit(lambda: (time.sleep(0.2), signal.pthread_kill(main, signal.SIGINT)))
        with pytest.raises(KeyboardInterrupt):
            owner.run(ran.append, "too late")
        go_on.set()
    assert isinstance(failing.exception(), ZeroDivisionError)
    assert (owner.run(int, "3"), ran) == (3, [])


@pytest.mark.parametrize("family", ["whisper", "parakeet"])
def test_a_model_that_two_threads_used_is_freed(family, gpu_graph, tmp_path):
    getattr(random_models, f"small_{family}")(tmp_path / family)
    gc.collect()
    before = mx.get_active_memory()
    model = mlx_speech.load(tmp_path / family, dtype="float32")
    options = {"single_pass": True} | ({"max_tokens": 3} if family == "whisper" else {})
    model.transcribe(CLIPS[0], **options)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model.transcribe, CLIPS[0], **options).result()
    loaded = mx.get_active_memory()
    del model
    mlx_speech.free_memory()
    assert mx.get_active_memory() - before < 0.05 * (loaded - before)
    assert not mx.get_cache_memory()
