"""A problem, what follows from it, and a solution of it."""
