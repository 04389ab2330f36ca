"""Private: results, options, errors, languages and files. Imports neither MLX nor NumPy."""
