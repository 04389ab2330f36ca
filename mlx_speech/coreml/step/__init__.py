"""The rotary decoder as a stateful step: exporting it, lifting it and comparing it."""
