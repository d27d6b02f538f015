"""Fractional operators as matrices and quadrature rules, in NumPy."""
