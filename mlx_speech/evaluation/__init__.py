"""Private: scoring transcripts and turns against references. No model is involved."""
