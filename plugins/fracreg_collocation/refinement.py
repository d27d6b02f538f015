"""Solve again and again, more finely, until two solutions agree.

Their difference estimates the error of the coarser one. The finer one is returned, so the estimate errs on the safe
side. Two passes could agree on a wrong answer if both missed the same thing, which is what the guards of `march`, and
meshes that share no edges, are there to prevent.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from fracreg.api import Array, Context, Problem, RunError
from fracreg.language import pulses
from fracreg.language.tree import without_terms
from fracreg.model.checks import lasting_end
from fracreg.model.solution import Shortfall
from fracreg_collocation import flips
from fracreg_collocation.comparison import difference, rounding_error, unbounded_starts
from fracreg_collocation.in_time import Ordinary
from fracreg_collocation.marching.failures import BlowUp
from fracreg_collocation.observed import resolve_saved
from fracreg_collocation.passes import BEYOND, Focus, Passes, focus_on
from fracreg_collocation.saturations import inside_notches
from fracreg_collocation.seeds import tolerance_for_departure
from fracreg_collocation.solution import CollocationSolution
from fracreg_collocation.strips import Strip

_FINEST, _COARSEST = 1e-14, 1e-3
"""The tolerances that a pass can work to. Above the second, two passes could agree by chance."""
_SETBACKS = 2
"""So many passes that fail to halve a small estimate mean that rounding has been reached."""
_HOPELESS, _FAIR_TRIES = 1e-2, 4
"""An estimate above this after so many passes is no matter of resolution."""
_OVERHEAD = 5
"""The work of a solve besides its elements, counted in elements."""
_CHAOTIC_PASS = 1
"""The pass that gives the one trajectory of a chaotic run."""
_WHOLE = Focus()
_UNBOUNDED_START = (
    "an initial value is infinite at a point, which no mesh can hold. Round off its peak, as (x + 1e-12)^-0.5 does."
)
_DIVERGED_ONCE = (
    "One pass diverged and another did not, so small errors decide what happens. End the domain at its trusted_until, "
    "or take as the unknown its distance from the equilibrium that it leaves."
)


def _passes(problem: Problem, tolerance: float, focus: Focus, like: object = None) -> Passes:
    if problem.space is None:
        return Ordinary(problem, tolerance, focus, zoom)
    known = like.plan if isinstance(like, CollocationSolution) else None
    if problem.needs_grid:
        from fracreg_collocation.regions.passes import EvolvingGridPasses, SteadyGridPasses

        on_grid = SteadyGridPasses if problem.time is None else EvolvingGridPasses
        return on_grid(problem, tolerance, focus, partial(zoom, outer=focus), known)
    from fracreg_collocation.space.passes import EvolvingPasses, SteadyPasses

    kind = SteadyPasses if problem.time is None else EvolvingPasses
    return kind(problem, tolerance, focus, zoom, known)


def _first(passes: Passes) -> tuple[CollocationSolution, int]:
    """The first pass that succeeds, and its number. A failure may come from an error that growth has magnified."""
    try:
        return passes.solve(0), 0
    except RunError as error:
        if error.status == "diverged" and unbounded_starts(passes.problem):
            raise RunError(_UNBOUNDED_START) from None
        if not passes.magnifies:
            raise
        first_failure = error
    try:
        return passes.solve(1), 1
    except BlowUp as error:
        if isinstance(first_failure, BlowUp):
            _require_same_end(passes, first_failure.time, error.time)
        raise


def _require_same_end(passes: Passes, coarse: float, fine: float) -> None:
    """Two passes that blow up at different times have followed their own errors, away from an unstable solution."""
    name, start, _ = passes.problem.axes[passes.problem.time or 0]
    if abs(coarse - fine) > math.sqrt(passes.tolerance) * (fine - start):
        raise RunError(
            f"small errors decide what happens: one pass ran away at {name} = {coarse:.4g}, and another at {fine:.4g}. "
            "End the domain well before, or if the solution keeps a total constant, use that in place of one equation."
        ) from None


def _share_flips(coarse: CollocationSolution, fine: CollocationSolution, tolerance: float) -> None:
    """The two passes' difference in the time of a flip is its error."""
    if (time := fine.problem.time) is not None and len(fine.flips):
        start, pairs = fine.problem.axes[time].start, [(coarse.flips, fine.flips), (fine.flips, coarse.flips)]
        coarse.flips, fine.flips = (flips.widened(own, other, start, tolerance) for own, other in pairs)


def _refine(passes: Passes, tolerance: float, observed: Sequence[str] = ()) -> CollocationSolution:
    passes.observed = observed
    coarse, first = _first(passes)
    best, estimate, setbacks, failure = coarse, math.inf, 0, ""
    best.relative_estimate = best.error_estimate = math.inf
    for index in range(first + 1, len(passes.shares)):
        try:
            fine = passes.solve(index)
        except RunError as error:
            failure = _DIVERGED_ONCE if error.status == "diverged" else f"A finer pass failed: {error}"
            if passes.exhausted:
                break
            continue
        coarse.tolerance = fine.tolerance = tolerance  # An observed formula may reach into their strips.
        _share_flips(coarse, fine, tolerance)
        found = difference(coarse, fine, tolerance, passes.flips, observed)
        passes.disagreement, passes.culprit = found.relative, found.culprit
        fine.relative_estimate = relative = max(passes.caution * found.relative, passes.unseen_error)
        fine.error_estimate, fine.trusted_until = found.absolute * relative / (found.relative or 1), found.trusted_until
        fine.unsure_starts = found.unsure_starts
        setbacks += estimate < _COARSEST and relative > estimate / 2 and not passes.is_erratic
        if relative < estimate or min(relative, estimate) > _HOPELESS:  # While all are hopeless, take the finest.
            best, estimate = fine, relative
            best.rival = coarse if observed else None
        coarse = fine
        if passes.is_erratic and index == first + 1 and not passes.exhausted:  # One agreement may be chance.
            estimate = math.inf
            continue
        is_hopeless = estimate > _HOPELESS and index + 1 >= _FAIR_TRIES
        is_hopeless |= passes.cusp.is_beyond(max(passes.tolerance, estimate / 2))
        if estimate <= max(tolerance, passes.tolerance) or setbacks == _SETBACKS or is_hopeless or passes.exhausted:
            break
    if passes.magnifies and _HOPELESS < estimate < math.inf and failure != _DIVERGED_ONCE:
        failure = ""  # Two passes have parted for good, which says more than the failure of a third.
    best.tolerance, best.advice = tolerance, failure or _advice(passes, best)
    if estimate <= tolerance < (spoilt := rounding_error(best, tolerance)):
        best.relative_estimate, best.error_estimate = spoilt, math.inf
        best.advice = (
            "A formula cancels, as 1 - exp(-y) does for a tiny y, and rounding spoils that share of "
            "it. Rewrite it, for example by its series."
        )
    return best


def _has_lasting_source(problem: Problem) -> bool:
    if all(axis.bounded for axis in problem.axes):
        return False
    sources = [without_terms(each) for each in problem.residuals]
    return any(lasting_end(each, problem.axes) for each in sources if not each.has_terms)


def _advice(passes: Passes, solution: CollocationSolution) -> str:
    """What to say if the estimate is above the tolerance."""
    problem = passes.problem
    if passes.doubts_pulses:
        return pulses.ADVICE
    if passes.cusp_advice:
        return passes.cusp_advice
    if passes.culprit and passes.disagreement >= passes.own_error:
        return f"The unknowns are within it, but {passes.culprit}"
    if unbounded_starts(problem):
        return _UNBOUNDED_START[0].upper() + _UNBOUNDED_START[1:]
    if passes.caveat:
        return passes.caveat if passes.own_error > _HOPELESS else f"{passes.caveat} Raise tolerance to the estimate."
    if problem.time is not None and (
        passes.magnifies or (problem.analysis.has_delays and passes.disagreement > _COARSEST)
    ):
        if_chaotic = ", or if the system is chaotic, set solver.chaotic = true for one accurate trajectory"
        return (
            f"Nearby solutions separate, so it is within the tolerance only until {problem.names[problem.time]} = "
            f"{solution.trusted_until or 0:.4g}, its trusted_until. End the domain there"
            f"{'' if problem.analysis.is_linear else if_chaotic}."
        )
    if passes.flips:
        return "Something may respond to a switch faster than its time is known. Raise tolerance, or smooth the switch."
    if not problem.needs_grid and _has_lasting_source(problem):
        return "The solution must decay at an infinite end, but a source does not. Subtract the value far out."
    if problem.time is None and passes.own_error >= (solution.relative_estimate or 0):
        return "The problem is ill-conditioned or has no solution: rounding alone changes the answer by that much."
    return (
        "Finer meshes do not agree any better. The problem may be ill-conditioned or rough, so raise tolerance. Or an "
        "unknown may be 0 but for rounding, and have no size to measure its error by: leave it out."
    )


def workable(tolerance: float) -> float:
    """The nearest tolerance that a pass can work to."""
    return min(max(tolerance, _FINEST), _COARSEST)


def _following_departure(passes: Passes, solution: CollocationSolution) -> CollocationSolution:
    """Steps damp a departure from a steady state that is below the tolerance and may grow. So that is solved again."""
    problem, tolerance = solution.problem, solution.tolerance
    if problem.time is None or passes.is_deep or (solution.relative_estimate or 0) > tolerance:
        return solution
    if (finer := tolerance_for_departure(solution, tolerance)) is None:
        return solution
    return _refine(_passes(problem, finer, Focus()), tolerance, passes.observed)


def _solved(problem: Problem, tolerance: float, focus: Focus, observed: Sequence[str] = ()) -> CollocationSolution:
    return inside_notches(problem, tolerance, lambda posed, own: _refine(_passes(posed, own, focus), own, observed))


def solve(problem: Problem, context: Context, chaotic: bool) -> CollocationSolution:
    """The solution, with its error estimate unless the context or `chaotic` waives that."""
    return inside_notches(problem, workable(context.tolerance), partial(_as_asked, context=context, chaotic=chaotic))


def _as_asked(problem: Problem, tolerance: float, context: Context, chaotic: bool) -> CollocationSolution:
    passes = _passes(problem, tolerance, Focus(), context.like)
    if chaotic:
        solution = passes.solve(_CHAOTIC_PASS)
        solution.unjudged = (
            "with solver.chaotic each step is accurate, but nearby solutions may separate, so there is no estimate."
        )
    elif context.verify or (
        (len(problem.axes) > 1 or problem.needs_grid) and context.like is None
    ):  # Its mesh will serve a whole fit.
        return _following_departure(passes, _refine(passes, tolerance, context.observed))
    else:
        passes.keeps_elements = True
        if isinstance(context.like, CollocationSolution) and problem.time is not None:
            passes.most_elements = context.effort * (len(context.like.edges[problem.time]) + _OVERHEAD)
        solution = _first(passes)[0]
    solution.tolerance = tolerance
    return solution


def _beyond_mesh(solution: CollocationSolution, saved: Sequence[Array]) -> tuple[float, ...]:
    """The furthest saved points on an infinite line, if they lie near or past the cut of its tails."""
    problem = solution.problem
    if problem.space is None or problem.needs_grid or problem.axes[problem.space].bounded:
        return ()
    points, middle = saved[problem.space], np.mean(problem.analysis.extent())
    reach = np.abs(solution.edges[problem.space] + solution.origin - middle).max()
    return (points.min(), points.max()) if BEYOND * np.abs(points - middle).max() > reach else ()


def resolve_observed(solution: CollocationSolution, saved: Sequence[Array], tolerance: float) -> Shortfall | None:
    """Improve a solution until its observed formulas hold at some points, or else say where they do not."""
    problem, observed, tried = solution.problem, tuple(solution.observed.values()), [workable(tolerance)]

    focus = Focus(places=_beyond_mesh(solution, saved))
    if focus.places:  # Every pass would give 0 there.
        try:
            solution.take_over(_solved(problem, tried[0], focus, observed))
        except RunError:
            return Shortfall(math.inf, next(iter(solution.observed)), tuple(float(each[-1]) for each in saved))

    def solve_again(lower: float) -> CollocationSolution | None:
        lower = workable(lower * tried[0] / tolerance)
        if lower in tried:  # The same passes would only agree with themselves.
            return None
        tried.append(lower)
        try:
            return _solved(problem, lower, focus, observed)
        except RunError:
            return None

    return resolve_saved(solution, saved, tolerance, solve_again)


def zoom(problem: Problem, strip: Strip, depth: int, tolerance: float, outer: Focus = _WHOLE) -> CollocationSolution:
    """The solution that is resolved at some depth of a strip. `outer` is what the strip's own solution was about."""
    return _solved(problem, tolerance, focus_on(problem, strip, depth, outer))
