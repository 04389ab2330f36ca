"""What is said for numbers, dates, units and abbreviations, whichever voice says it."""
