"""The server's memory over rounds of requests, some of which are bad. It should level off."""

import io
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openai
import soundfile

import mlx_speech
from mlx_speech.api.benchmark import STORY

ROUNDS, REQUESTS, CLIENTS = 4, 50, 16


def megabytes_after_each_round(dtype: str) -> list[float]:
    samples, clips = mlx_speech.load_audio(STORY), [b"not audio"]
    for first in range(0, 7 * 90_000, 90_000):
        soundfile.write(file := io.BytesIO(), samples[first:][:40_000], 16000, format="WAV")
        clips.append(file.getvalue())
    command = [sys.executable, "-m", "mlx_speech", "serve", "-m", "tiny", "--port", "0"]
    with subprocess.Popen(
        [*command, "--dtype", dtype], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = re.search(r"http://\S+", server.stderr.readline())[0]
            client = openai.OpenAI(base_url=address, api_key="none")
            return [_round(client, clips, server.pid) for _ in range(ROUNDS)]
        finally:
            server.terminate()


def _round(client: openai.OpenAI, clips: list[bytes], process: int) -> float:
    def ask(number: int) -> None:
        try:
            client.audio.transcriptions.create(model="whisper-1", file=clips[number % len(clips)])
        except openai.BadRequestError:
            if number % len(clips):
                raise

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(ask, range(REQUESTS)))
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)])) * 1024 / 1e6
