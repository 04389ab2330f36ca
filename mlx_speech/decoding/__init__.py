"""Private: choosing tokens. Knows no model."""
