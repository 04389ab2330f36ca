"""MIL, the language of Core ML's programs: reading it in both its forms, and evaluating it."""
