"""Timing a known text, by holding it against what a recogniser heard."""
