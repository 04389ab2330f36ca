"""English, which needs its grammar to read a numeral or an abbreviation."""
