"""The solutions of a fit's nearly equal problems, on the elements of one that has been solved."""

from collections.abc import Sequence

import numpy as np

from fracreg.api import Array, Problem
from fracreg_collocation.fluxes import integrated
from fracreg_collocation.in_time import series_by_unknown, system_of
from fracreg_collocation.marching.ordinary import OrdinarySystem
from fracreg_collocation.marching.replay import Accepted, replay, suits
from fracreg_collocation.marching.system import System
from fracreg_collocation.marching.tangent import TangentSystem, is_alike
from fracreg_collocation.solution import CollocationSolution


def _by_tangents(base: System, others: Sequence[System], accepted: Sequence[Accepted]) -> list[dict[str, Array]] | None:
    """Each system's coefficients. None if it has no exact Jacobian, or if its formulas cancel too finely to differ."""
    if not (isinstance(base, OrdinarySystem) and base.is_exact) or any(each.element.delicate for each in accepted):
        return None
    alike = [each for each in others if isinstance(each, OrdinarySystem) and is_alike(base, each)]
    if len(alike) < len(others):
        return None
    with np.errstate(all="ignore"):
        tangents = TangentSystem(base, alike, accepted)
    if not np.isfinite(tangents.sources).all() or (state := replay(tangents, accepted)) is None:
        return None
    series = series_by_unknown(state, base.problem)[0]
    return [{name: own[..., 0] + own[..., 1 + step] for name, own in series.items()} for step in range(len(others))]


def _by_replay(system: System, accepted: Sequence[Accepted]) -> dict[str, Array] | None:
    state = replay(system, accepted)
    return state and series_by_unknown(state, system.problem)[0]


def on_same_elements(solution: CollocationSolution, problems: Sequence[Problem]) -> list[CollocationSolution | None]:
    """For problems in time alone. None stands for one that those elements do not suit."""
    base, accepted = solution.plan
    systems = [system_of(integrated(problem, 0), solution.tolerance) for problem in problems]
    suited = {index: system for index, system in enumerate(systems) if suits(system, accepted)}
    tangents = _by_tangents(base, list(suited.values()), accepted) if suited else None
    replayed = (_by_replay(each, accepted) for each in suited.values())
    found = dict(zip(suited, tangents or replayed, strict=True))
    return [
        CollocationSolution(problem, solution.edge_parts, series, solution.forms, solution.zoom)
        if (series := found.get(index))
        else None
        for index, problem in enumerate(problems)
    ]
