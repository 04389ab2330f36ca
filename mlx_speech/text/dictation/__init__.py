"""What was dictated, as it would be typed: replacements, addresses, punctuation and digits."""
