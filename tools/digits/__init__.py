"""A toy of Qwen3-ASR's architecture that really hears: it reads spoken digits."""
