"""What recognisers share that are an audio encoder, a projector and a rotary decoder."""
