"""Private: device, precision and memory, and what only the Linux CPU back end needs."""
