"""From a problem and a basis to the objective that a trainer minimises, and back to a solution."""
