"""CAM++, from the 3D-Speaker project: a voice as one vector."""
