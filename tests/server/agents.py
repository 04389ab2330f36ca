"""python agents.py CLIENT PORT PCM: says the audio twice through a client, and prints its turns."""

import asyncio
import json
import sys
from pathlib import Path

CLIENT, PORT, AUDIO = sys.argv[1], sys.argv[2], Path(sys.argv[3]).read_bytes()
BLOCKS = [AUDIO[first : first + 4800] for first in range(0, len(AUDIO), 4800)]
COMMITS, PATIENCE = CLIENT.endswith("commits"), 15


async def livekit():
    from livekit import rtc
    from livekit.agents import stt, utils
    from livekit.plugins import openai

    model, turns = "gpt-realtime-whisper" if COMMITS else "gpt-4o-transcribe", []
    address = f"http://127.0.0.1:{PORT}/v1"
    async with utils.http_context.open():
        stream = openai.STT(
            model=model, base_url=address, api_key="key", use_realtime=True
        ).stream()

        async def collect():
            async for event in stream:
                if event.type == stt.SpeechEventType.FINAL_TRANSCRIPT:
                    turns.append(event.alternatives[0].text)

        collecting = asyncio.ensure_future(collect())
        for block in BLOCKS * 2:
            stream.push_frame(rtc.AudioFrame(block, 24_000, 1, len(block) // 2))
            await asyncio.sleep(0.1)
        await asyncio.sleep(PATIENCE)
        collecting.cancel()
        await stream.aclose()
    return turns


async def pipecat():
    from pipecat.frames import frames
    from pipecat.pipeline.worker import PipelineParams
    from pipecat.services.openai.stt import OpenAIRealtimeSTTService
    from pipecat.tests.utils import SleepFrame, run_test

    service = OpenAIRealtimeSTTService(
        api_key="key",
        base_url=f"ws://127.0.0.1:{PORT}/v1/realtime",
        turn_detection=False if COMMITS else {"type": "server_vad"},
    )
    script = [SleepFrame(2)]
    for _ in range(2):
        script += [frames.InputAudioRawFrame(block, 24_000, 1) for block in BLOCKS]
        script += [frames.VADUserStoppedSpeakingFrame()] * COMMITS + [SleepFrame(PATIENCE / 2)]
    how = {"pipeline_params": PipelineParams(audio_in_sample_rate=24_000), "start_timeout": 20}
    found, _ = await run_test(service, frames_to_send=script, **how)
    return [each.text for each in found if isinstance(each, frames.TranscriptionFrame)]


async def pipecat_speaks():
    """The seconds of speech that come."""
    from pipecat.frames import frames
    from pipecat.services.openai.tts import OpenAIRealtimeTTSService
    from pipecat.tests.utils import SleepFrame, run_test

    service = OpenAIRealtimeTTSService(
        api_key="key", base_url=f"ws://127.0.0.1:{PORT}/v1/realtime", stop_frame_timeout_s=PATIENCE
    )
    script = [SleepFrame(2), frames.TTSSpeakFrame("Thank you for listening."), SleepFrame(PATIENCE)]
    found, _ = await run_test(service, frames_to_send=script, start_timeout=20)
    spoken = (each for each in found if isinstance(each, frames.TTSAudioRawFrame))
    return sum(len(each.audio) / 2 / each.sample_rate for each in spoken)


client = livekit if "livekit" in CLIENT else pipecat_speaks if "speaks" in CLIENT else pipecat
sys.stdout.write("\n" + json.dumps(asyncio.run(client())))
