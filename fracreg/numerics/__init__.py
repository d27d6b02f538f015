"""Numerical tools in NumPy that know nothing of equations: polynomials, meshes, kernels and Newton's method.

Plugins may import these modules, as they may `fracreg.api`.
"""
