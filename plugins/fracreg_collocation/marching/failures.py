"""Says why a march cannot go on. It calls a solution unbounded only on the evidence of its values."""

import numpy as np

from fracreg.api import Problem, RunError
from fracreg_collocation.marching.step import State, edges_of, pieces_of

HUGE = 1e150
"""Past this size, the product of two values would leave the range of floats."""
_DECADES = (1e-3, 1e-6, 1e-9)
"""The shares of the elapsed time, before the end of the march, at which the solution's size is compared."""
_STILL_GROWING = 0.7
"""A solution that gains this share as much over the next decades has no limit. A logarithm gains the same in each."""


class BlowUp(RunError):
    """A march that grew without bound. Whether the solution does depends on whether errors decided its `time`."""

    time: float


def _blows_up(state: State, block: int) -> tuple[str, float] | None:
    """The unknown of a block that grows without bound toward the state's time, and its last size."""
    system, (high, low) = state.system, edges_of(state)
    distances = (high[-1] - high[1:]) + (low[-1] - low[1:])
    elapsed, pieces = high[-1] - high[0], pieces_of(state, block)
    # The march must have closed in on the point, and not just stopped there.
    if len(pieces) < len(_DECADES) or distances[-2] > _DECADES[-1] * elapsed:
        return None
    marks = [int(np.argmax(distances <= share * elapsed)) for share in _DECADES]
    starts = [pieces[min(mark + 1, len(pieces) - 1)] for mark in marks]
    far, near, nearest = (system.local_sizes(block, np.abs(piece.data[-piece.shape.lowest])) for piece in starts)
    growing = (near > far) & (nearest - near > _STILL_GROWING * (near - far)) & (nearest > 1.2 * far)
    # One place in space, or one small unknown, may grow while the solution as a whole does not.
    growing &= nearest >= system.overall_size(block, nearest) / 2
    if not growing.any():
        return None
    column = int(np.argmax(np.where(growing, nearest, 0)))
    last = system.local_sizes(block, np.abs(state.tracks[block].ends[-pieces[-1].shape.lowest]))[column]
    return system.blocks[block].unknown_of(column), float(last)


def _unbounded(state: State, block: int, place: str) -> RunError | None:
    """The failure of a march in which a block's unknown, or an expression under an operator, grows without bound."""
    if (found := _blows_up(state, block)) is None:
        return None
    name, size = found
    if name in state.system.problem.scope.helpers:
        return RunError(
            f"an expression under an operator, or its derivative, is unbounded toward {place}, and the march cannot "
            "pass that. Round off its cusp, as sqrt(abs(s) + 1e-12) does, or end the domain sooner."
        )
    failure = BlowUp(f"{name} blows up near {place}, reaching {size:.2g}. End the domain sooner.", "diverged")
    failure.time = state.time.high
    return failure


def _unstable_tails(state: State, place: str) -> RunError | None:
    """The failure of a march under a dispersive derivative on an infinite axis, whose long elements damp no errors."""
    problem = state.system.problem
    for index, axis in enumerate(problem.axes):
        if not axis.bounded and problem.analysis.disperses(index):
            return RunError(
                f"the march stopped at {place}: its mesh is unstable for an odd derivative above the first on an "
                f"infinite axis. Give {axis.name} a long, finite range, and make it periodic."
            )
    return None


def _takes_logarithm(problem: Problem) -> bool:
    logarithms = [node for node in problem.analysis.nodes if node.function and node.function.name == "log"]
    return any(node.args[0].kind == "term" for node in logarithms)


def stuck(state: State, newton_fails: bool, switching: bool) -> RunError:
    """The failure of a march whose steps have shrunk to nothing, or that makes no headway."""
    problem = state.system.problem
    assert problem.time is not None
    place = f"{problem.names[problem.time]} = {state.time.high:.6g}"
    for block in range(len(state.tracks)):
        if failure := _unbounded(state, block, place):
            return failure
    if failure := _unstable_tails(state, place):
        return failure
    if switching:
        cause = (
            "it cannot get past a switch in the unknowns, which perhaps flips back and forth without end. Smooth it, "
            "as with tanh(y/1e-6) for sign(y)"
        )
    elif newton_fails and problem.space is not None and problem.analysis.is_linear:
        cause = (
            "rounding swamps the next values, or the equations do not fix the highest derivatives there. Raise "
            "tolerance, or name a high derivative as an unknown, as in w = diff(u, x, 2) for a beam"
        )
    elif newton_fails and problem.space is not None and _takes_logarithm(problem):
        cause = (
            "Newton's method finds no next values. A logarithm of an unknown that is below the tolerance somewhere, as "
            "in a tail, has no digits there. Take that logarithm as the unknown"
        )
    elif newton_fails:
        cause = (
            "Newton's method finds no next values, however short the step. The equations may have no real solution "
            "beyond, may not fix the highest derivatives there, or may be near 0/0 in the unknowns. Check them"
        )
    else:
        cause = (
            "no step is short enough to meet the tolerance. A derivative may be infinite there, or a formula noisy. "
            "End the domain sooner, or raise tolerance"
        )
    return RunError(f"the march stopped at {place}: {cause}.")


def overflow(state: State, block: int, may_grow: bool) -> RunError:
    """The failure of a march whose solution has become huge. The equations `may_grow` if they showed such a mode."""
    problem, name = state.system.problem, state.system.blocks[block].unknowns[0]
    assert problem.time is not None
    place = f"{problem.names[problem.time]} = {state.time.high:.6g}"
    if failure := _unbounded(state, block, place) or _unstable_tails(state, place):
        return failure
    if problem.space is not None and not may_grow:
        return RunError(
            f"the values on the mesh overflow at {place}, though no mode of the equations was seen to grow, so the "
            "mesh is probably unstable. If an unknown jumps in space, solve for one that does not, such as K*u under "
            "diff(K*u, x, 2).",
            "diverged",
        )
    return RunError(
        f"{name} grows past {HUGE:g} at {place}, too large to go on with. End the domain sooner.", "diverged"
    )
