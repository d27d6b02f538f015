"""Eigenvalues and modes.

shift.py     a value below the lowest eigenvalue
search.py    the lowest eigenvalues of one discretisation
on_line.py   that of an interval
on_grid.py   that of any other region
passes.py    finer and finer ones, until two agree
solution.py  the modes as one solution
"""
