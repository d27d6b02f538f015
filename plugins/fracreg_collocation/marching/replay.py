"""Other equations, solved on the elements that a march has accepted.

A fit takes its sensitivities from this. On the same elements, two solutions differ smoothly with the parameters, and
the errors of the mesh cancel. No length is tried in vain, and Newton's method starts at the first solution.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fracreg.api import Array
from fracreg_collocation.marching.rules import Rules
from fracreg_collocation.marching.segments import Segment, segments_of
from fracreg_collocation.marching.shapes import Shape
from fracreg_collocation.marching.step import State, Step, Time, advance, initial_state, take_step
from fracreg_collocation.marching.system import Element, Equations, System


class Accepted(NamedTuple):
    """One element of a march."""

    segment: Segment
    shapes: Sequence[Shape]
    element: Element
    end: Time
    weights: Sequence[Array]
    """For Newton's method."""
    equations: Equations
    free: Sequence[Array]

    @classmethod
    def of(cls, step: Step, segment: Segment, end: Time) -> "Accepted":
        """What a replay needs of a step."""
        shapes = [rule.shape for rule in step.rules]
        free = [data[shape.held :] for data, shape in zip(step.data, shapes, strict=True)]
        return cls(segment, shapes, step.element, end, step.weights, step.equations, free)


def _outline(segments: Sequence[Segment]) -> list[tuple[float, ...]]:
    return list(dict.fromkeys((each.start, each.stop, *each.levels.values()) for each in segments))


def suits(system: System, accepted: Sequence[Accepted]) -> bool:
    """False if the parameters have moved a breakpoint, or carried an order across an integer."""
    assert system.problem.time is not None
    segments = segments_of(system, system.problem.axes[system.problem.time].stop)
    same_widths = [each.shape[1] for each in accepted[0].free] == [each.width for each in system.blocks]
    return same_widths and _outline(segments) == _outline([each.segment for each in accepted])


def replay(system: System, accepted: Sequence[Accepted]) -> State | None:
    """The state at the end, or None if Newton's method fails."""
    assert system.problem.time is not None
    name, start, stop = system.problem.axes[system.problem.time]
    segments = {each.start: each for each in segments_of(system, stop)}
    rules = [Rules(block, [*segments.values()], accepted[0].shapes[0].count, name) for block in system.blocks]
    state = initial_state(system, rules, start)
    with np.errstate(all="ignore"):
        for each in accepted:
            segment, flags = segments[each.segment.start], (each.element.opens, each.element.delicate)
            step = take_step(
                state, segment, rules, each.shapes, each.element.length, each.weights, *flags, first_guess=each.free
            )
            if step is None:
                return None
            state = advance(step, each.end, final=each is accepted[-1])
    return state
