"""pyannote's segmentation 3.0: who speaks when, within ten seconds."""
