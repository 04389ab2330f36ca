"""Private: the server behind `mlx-speech edit`, and the waveforms of pages."""
