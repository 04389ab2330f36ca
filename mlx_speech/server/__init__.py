"""Private: the OpenAI-compatible HTTP API."""
