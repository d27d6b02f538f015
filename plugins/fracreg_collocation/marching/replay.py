"""A nearly equal problem, solved on the elements that a march has accepted.

A fit takes its sensitivities from this. With the same elements, the two solutions differ smoothly with the parameters,
and the errors of the mesh cancel. No length is tried in vain, and Newton's method starts at the other's solution.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Array
from fracreg_collocation.marching.rules import Rules
from fracreg_collocation.marching.segments import Segment, segments_of
from fracreg_collocation.marching.shapes import Shape
from fracreg_collocation.marching.step import State, Time, advance, initial_state, take_step
from fracreg_collocation.marching.system import System


class Accepted(NamedTuple):
    """One element of a march."""

    segment: Segment
    shapes: Sequence[Shape]
    length: float
    end: Time
    weights: Sequence[Array]
    """For Newton's method."""
    opens: bool
    delicate: bool
    free: Sequence[Array]


def _outline(segments: Sequence[Segment]) -> list[tuple[float, ...]]:
    return [(each.start, each.stop, *each.levels.values()) for each in segments]


def replay(system: System, accepted: Sequence[Accepted]) -> State | None:
    """The state at the end. None if the parameters have moved a breakpoint or changed a level, or if Newton fails."""
    problem = system.problem
    assert problem.time is not None
    name, start, stop = problem.axes[problem.time]
    segments = {each.start: each for each in segments_of(system, stop)}
    earlier = {each.segment.start: each.segment for each in accepted}
    widths = [each.shape[1] for each in accepted[0].free]
    if _outline([*segments.values()]) != _outline([*earlier.values()]) or widths != [
        each.width for each in system.blocks
    ]:
        return None
    rules = [Rules(block, [*segments.values()], accepted[0].shapes[0].count, name) for block in system.blocks]
    state = initial_state(system, rules, start)
    with np.errstate(all="ignore"):
        for each in accepted:
            segment, flags = segments[each.segment.start], (each.opens, each.delicate)
            step = take_step(
                state, segment, rules, each.shapes, each.length, each.weights, *flags, first_guess=each.free
            )
            if step is None:
                return None
            state = advance(step, each.end, final=each is accepted[-1])
    return state
