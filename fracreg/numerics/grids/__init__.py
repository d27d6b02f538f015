"""Grids on boxes and balls, on which every operator in space is a few products with small matrices.

A function is held as its state: an array with an axis for each direction of the grid, after any number of others.
Formulas are evaluated at the grid's points, where each element has its own copy of a node that it shares.

    line.py      what a direction must do, and periodic ones by Fourier series
    elements.py  a direction that is cut into elements
    sphere.py    the angles of a ball
    box.py       a product of lines
    polar.py     a radius times a sphere
    walls.py     elements toward the wall of a fractional Laplacian, and beyond it
"""
