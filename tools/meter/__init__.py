"""Counts the work that MLX would hand to Metal, and estimates its time on an M4 Pro."""
