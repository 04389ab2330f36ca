"""Private: one folder per model family."""
