"""Private: where the parts are put together. The package exports these under its own name."""
