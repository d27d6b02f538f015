"""What the points of a mesh in space cannot see of a formula in the unknowns, and the meshes that show it.

The functions here take each term's values at the points, with a row for each of any times.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fracreg.api import Array
from fracreg.language.cells import Find
from fracreg.language.interference import following, interfering, periods_in_cells
from fracreg.language.off_nodes import interpolation
from fracreg.language.program import program_of
from fracreg.language.sampling import SCAN
from fracreg.language.tree import terms_of
from fracreg.language.vocabulary import switch_of
from fracreg.numerics import legendre
from fracreg_collocation.marching.between import SURPRISE
from fracreg_collocation.space.layout import Layout
from fracreg_collocation.space.rows import Rows

_AT_FLIP = 0.01
"""Times the tolerance: the share of the width to which a jump is located."""
_NODES_PER_PERIOD = 2
"""These only show a pulse, and its roughness then calls for more."""
_GRAZE = 1e-13
"""A switch that passes 0 by less than this share of its size only touches it."""


def for_audit(rows: Rows, terms: Sequence[Array]) -> list[Array]:
    """Those of the terms that the audit reads, by element."""
    formulation = rows.formulation
    return [rows.by_element(terms[formulation.terms.index(each)]) for each in formulation.audit.terms]


def around_flips(rows: Rows, terms: Sequence[Array], tolerance: float) -> Layout | None:
    """With each element divided in which a switch flips, unless it is short enough.

    A jump inside an element moves the whole solution by that element's length, and a corner by its square. The last
    coefficients show neither.
    """
    layout, excess = rows.layout, np.zeros(len(rows.layout))
    for node in rows.formulation.problem.analysis.nodes:
        if (switch := switch_of(node)) is None or not switch.has_terms:
            continue
        values = rows.by_element(rows.values_of(switch, terms, {}))
        # An element answers for the gaps to its neighbours' points too.
        values = np.column_stack([values, np.append(values[0, 0], values[:-1, -1])])
        least = _GRAZE * np.abs(values).max()
        flips = (values.min(axis=1) < -least) & (values.max(axis=1) > least)
        longest = layout.width * (_AT_FLIP * tolerance) ** (1 if node.content.jumps else 1 / 2)
        excess[flips & (layout.lengths > longest)] = math.inf
    return layout.split(excess, np.zeros(len(layout), dtype=bool))


def following_phases(rows: Rows, terms: Sequence[Array], times: Mapping[str, Array]) -> Layout | None:
    """With elements that follow many waves whose phases hold unknowns, at the last of any times."""
    layout, nodes = rows.layout, rows.formulation.problem.analysis.nodes
    if not (waves := [each for each in interfering(nodes, layout.axis.name) if each.has_terms]):
        return None
    present, last = [np.atleast_2d(each)[-1] for each in terms], {name: each[-1] for name, each in times.items()}
    periods = periods_in_cells(waves, lambda phase: rows.by_element(rows.values_of(phase, present, last)))
    return layout.with_edges(following(layout.edges, periods.clip(max=SCAN), layout.count / _NODES_PER_PERIOD))


def at_surprises(rows: Rows, terms: Sequence[Array], times: Mapping[str, Array], tolerance: float) -> Layout | None:
    """With an edge wherever a Python function of the unknowns strays from what its values at the points suggest.

    It is sampled along the solution at the last of any times.
    """
    formulation, layout, references = rows.formulation, rows.layout, rows.discretisation.references
    if not (calls := [call for call in formulation.problem.analysis.python_calls if terms_of([call])]):
        return None
    scan = np.linspace(*layout.bulk, SCAN)[1:-1] - layout.origin
    scan = scan[(scan > layout.edges[0]) & (scan < layout.edges[-1])]
    if not len(scan):
        return None
    elements = layout.edges.searchsorted(scan) - 1
    places = 2 * (scan - layout.edges[elements]) / layout.lengths[elements] - 1
    weights, last = interpolation(references, places), {name: each[-1] for name, each in times.items()}
    to_series = np.linalg.inv(legendre.vandermonde(references, len(references)))
    present = [np.atleast_2d(each)[-1] for each in terms]

    def between(values: Array) -> Array:
        return np.asarray((weights * rows.by_element(values)[elements]).sum(axis=1))

    finds = {}
    for call in calls:
        program, at_points = program_of(call, tuple(formulation.terms)), rows.values_of(call, present, last)
        (actual,) = program(program.bind({**last, layout.axis.name: scan + layout.origin}), [*map(between, present)])
        own = rows.by_element(at_points)
        allowed = SURPRISE * np.abs(own @ to_series[-2:].T).sum(axis=1) + tolerance * np.abs(own).max(axis=1)
        for index in np.flatnonzero(np.abs(actual - between(at_points)) > allowed[elements]).tolist():
            finds[elements[index]] = Find(elements[index], (places[index],), call, 0)
    return layout.split_at(list(finds.values())) if finds else None
