"""Private: finding, reading and writing model files."""
