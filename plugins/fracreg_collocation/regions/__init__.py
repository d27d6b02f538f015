"""Problems on boxes, balls and the whole space, on the grids of `fracreg.numerics.grids`.

formulation.py  compiles the equations
rows.py         evaluates them, and their Jacobian's products, on one grid
correction.py   solves Newton's linear systems
plan.py         a grid, and the ways in which it is made finer
first_plan.py   the grid to start from
data.py         the formulas that it must follow
periodic.py     its Fourier lines, with the waves of wavenumbers.py
steady.py       problems with no time
evolving.py     the system that the march advances
passes.py       successive solutions, for `refinement` to compare
"""
