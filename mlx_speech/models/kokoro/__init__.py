"""Kokoro-82M: StyleTTS 2 with an iSTFTNet vocoder, speaking English."""
