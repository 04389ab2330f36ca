"""OpenAI's Whisper, tiny to large-v3-turbo."""
