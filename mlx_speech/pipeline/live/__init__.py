"""Live text: `cutting` holds the audio, `reading` the words, and `turns` what is told of them."""
