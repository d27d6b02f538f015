"""Radial densities in more than three dimensions, to a tolerance in log u.

The grids of `regions` are accurate relative to the peak, which in ten dimensions holds almost none of the mass. Here
every value is accurate relative to itself.

nodes.py     the radii, local polynomials through them, and how they are moved
data.py      makes them follow the formulas
operator.py  the equation's matrix
march.py     one pass through time
passes.py    finer passes until two agree, and the solution
"""
