"""Private: everything between a caller and a model, written once for all families."""
