"""Voice detection from the spectrum alone, with no weights."""
