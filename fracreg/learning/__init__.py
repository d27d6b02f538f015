"""Training: from a problem and a basis to a sum of squares, and from trained weights to a solution."""
