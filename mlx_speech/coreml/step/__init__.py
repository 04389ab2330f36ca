"""The seven-input decoder step as a package: writing one, and reading its weights back."""
