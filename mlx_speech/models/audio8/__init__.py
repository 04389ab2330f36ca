"""Audio8-ASR: a windowed audio encoder that prompts a Qwen2 decoder."""
