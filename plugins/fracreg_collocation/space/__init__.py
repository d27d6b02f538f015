"""The axis of space: its mesh, two discretisations on it, and the problems that are steady or evolve there."""
