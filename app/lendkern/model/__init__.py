"""What a fitted model is and how it scores, in plain NumPy and without I/O."""
