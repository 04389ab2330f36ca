"""Private: building blocks shared by the networks, and the rotary decoder."""
