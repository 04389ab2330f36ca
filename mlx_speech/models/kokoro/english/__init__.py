"""English for Kokoro: what is read for figures, and how each word sounds in its sentence."""
