"""One step: from the state at an element's start to the solution on the element, and on to the state at its end.

States are never changed, so a step that is rejected leaves no trace, and the march can go back to an earlier one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fracreg.api import Array
from fracreg_collocation.marching.delays import past_values
from fracreg_collocation.marching.history import History, Trail
from fracreg_collocation.marching.piece import Piece
from fracreg_collocation.marching.rules import Rule, Rules
from fracreg_collocation.marching.segments import Segment
from fracreg_collocation.marching.shapes import Shape
from fracreg_collocation.marching.system import Element, Equations, System

_HEAVIEST = 1e150
"""The most that a weight may be, so that its product with a value stays a float."""
_LEAST_NUDGE = 1e-280
"""Stands for a value that has underflowed."""


class Time(NamedTuple):
    """A time as the sum of two floats, since an element may be shorter than the spacing of floats."""

    high: float
    low: float = 0.0

    def plus(self, length: float) -> Time:
        """A later time."""
        total = self.high + (self.low + length)
        return Time(total, math.fsum([self.high, self.low, length, -total]))

    def since(self, other: Time) -> float:
        """The distance from another."""
        return (self.high - other.high) + (self.low - other.low)


class Track(NamedTuple):
    """All that the future needs to know of one block."""

    ends: Array
    """A row for each level, at the end of the last element."""
    histories: tuple[History, ...]
    last: Piece | None = None
    moved: Any = False
    """Which columns have ever changed. It is kept only in a pass with nudges."""


class State(NamedTuple):
    """The solution up to some time."""

    time: Time
    system: System
    tracks: tuple[Track, ...]
    edges: Any = None
    """A linked list: the start of the last element, paired with the same for the element before."""
    elements: int = 0
    """How many there are so far."""


class Step(NamedTuple):
    """The solution on one element."""

    start: State
    """The state that it was taken from."""
    element: Element
    rules: Sequence[Rule]
    equations: Equations
    data: Sequence[Array]
    """For each block, its levels at the start and then its free values."""
    weights: Sequence[Array]
    """That Newton's method was given."""


def initial_state(system: System, rules: Sequence[Rules], start: float) -> State:
    """The state at the start of time."""
    tracks = []
    for index, (block, own) in enumerate(zip(system.blocks, rules, strict=True)):
        starts, ends = system.starts(index), np.zeros((own.top - own.lowest + 1, block.width))
        ends[-own.lowest : len(starts) - own.lowest] = starts
        tracks.append(Track(ends, own.empty_histories(block.width)))
    return State(Time(start), system, tuple(tracks))


def data_on(system: System, block: int, piece: Piece) -> Array:
    """A piece's data on a system's mesh."""
    return piece.data if piece.mesh is system else system.adopt(block, piece.data, piece.mesh)


def _with_delays(state: State, block: int, segment: Segment, rules: Rules, rule: Rule, known: Array) -> Rule:
    """The rule with the rows of the delayed terms that fall inside the element. The others are added to `known`."""
    track, shape, length = state.tracks[block], rule.shape, float(rule.offsets[-1])
    trail, matrices = track.histories[-1], rule.matrices.copy()
    assert isinstance(trail, Trail)
    for index, lag in rules.lags.items():
        images = lag.images(segment, state.time, rule.offsets)
        shares = images.since(state.time) / length
        is_past = (shares <= 0) & (trail.size > 0)
        if is_past.any():
            past = images._replace(moves=images.moves[is_past])
            known[index, is_past] = past_values(trail, lag.level, past, partial(data_on, state.system, block))
        if not is_past.all():
            rows = shape.at(lag.level, shares[~is_past].clip(0, 1), length)
            matrices[index][..., ~is_past, :] = rows[:, shape.held :]
            known[index, ~is_past] = rows[:, : shape.held] @ track.ends
    return rule._replace(matrices=matrices)


def take_step(
    state: State,
    segment: Segment,
    all_rules: Sequence[Rules],
    shapes: Sequence[Shape],
    length: float,
    weights: Sequence[Array],
    opens: bool = False,
    delicate: bool = False,
    expected: Callable[[int, Array, Array], Array | None] | None = None,
    may_coast: bool = False,
    first_guess: Sequence[Array] | None = None,
) -> Step | None:
    """Solve on an element of some length. None if Newton's method fails there.

    `weights` turn errors in each block's values into shares of what is allowed. `Element` explains the flags.
    `expected` may give a guess at a block's values, from its number, the times and its values at the start.
    `first_guess` may give the free values outright.
    With `may_coast` the element is so short that, if Newton's method fails, going on as before is as good.
    """
    system, (high, low) = state.system, state.time
    offsets = low + length * shapes[0].nodes
    times = segment.inside(high + offsets)
    rules, tracks, known, guess = [], [], [], []
    for index, (track, own, shape) in enumerate(zip(state.tracks, all_rules, shapes, strict=True)):
        rule = own.on(shape, length, segment, times, system.positions(index), has_past=track.last is not None)
        if track.last is not None:
            track = track._replace(histories=rule.ready(track.histories, track.last, partial(data_on, system, index)))
        known.append(rule.known(track.ends, track.histories))
        if own.lags:
            rule = _with_delays(state, index, segment, own, rule, known[-1])
        rules.append(rule)
        tracks.append(track)
        if first_guess:
            continue
        values = expected(index, times, track.ends[-own.lowest]) if expected else None
        guess.append(rule.guess(track.ends, opens) if values is None else rule.free_for(values - known[-1][0]))

    matrices = [rule.matrices for rule in rules]
    element = Element(high, offsets, times, length, shapes[0].stretch, matrices, known, opens, delicate)
    equations = system.on(element)
    on_free = [np.minimum(each * length**shape.base, _HEAVIEST) for each, shape in zip(weights, shapes, strict=True)]
    free = equations.solve(first_guess or guess, on_free)
    if free is None and may_coast:
        free = equations.assume(guess)
    if free is None:
        return None
    data = [np.concatenate([track.ends, values]) for track, values in zip(tracks, free, strict=True)]
    return Step(state._replace(tracks=tuple(tracks)), element, rules, equations, data, weights)


def advance(step: Step, end: Time, final: bool) -> State:
    """The state at the end of an accepted step. After the `final` one, nothing needs to be remembered."""
    state, tracks = step.start, []
    for track, rule, data in zip(state.tracks, step.rules, step.data, strict=True):
        piece = Piece(rule.shape, step.element.length, data, state.system, track.last, state.time)
        histories = () if final else tuple([history.after(piece) for history in track.histories])
        tracks.append(Track(rule.ends @ data, histories, piece, track.moved))
    return State(end, state.system, tuple(tracks), (state.time, state.edges), state.elements + 1)


def nudged(state: State, all_rules: Sequence[Rules], share: float, random: np.random.Generator) -> State:
    """A state moved by a tiny share. A value that has always been what it is, is exact and stays."""
    tracks = []
    for track, rules in zip(state.tracks, all_rules, strict=True):
        assert track.last is not None
        moved = track.moved | track.last.data[track.last.shape.held :].any(axis=0) if rules.top else False
        amounts = (share * np.abs(track.ends) + _LEAST_NUDGE) * moved
        signs = random.choice([-1, 1], amounts.shape)
        # Under a bounded kernel the present follows from the past alone, so that is moved too.
        scaled = partial(np.multiply, 1 + share * moved * random.choice([-1, 1]))
        histories = tuple(each.transferred(scaled) if rules.kernels else each for each in track.histories)
        tracks.append(track._replace(ends=track.ends + amounts * signs, histories=histories, moved=moved))
    return state._replace(tracks=tuple(tracks))


def transfer(state: State, system: System) -> State:
    """A state on a finer mesh in space. At the very start it is read anew from the initial values, by the caller."""
    tracks = []
    for index, track in enumerate(state.tracks):
        adopt = partial(system.adopt, index, source=state.system)
        adopt_past = partial(system.adopt_past, index, source=state.system)
        histories = tuple(each.transferred(adopt_past) for each in track.histories)
        tracks.append(Track(adopt(track.ends), histories, track.last))
    return state._replace(system=system, tracks=tuple(tracks))


def pieces_of(state: State, block: int) -> list[Piece]:
    """A block's accepted elements from the first, with their data on the state's own mesh."""
    last = state.tracks[block].last
    pieces = list(last.backward())[::-1] if last else []
    return [piece._replace(data=data_on(state.system, block, piece), before=None) for piece in pieces]


def series_of(state: State, block: int, least_taylor: int = 0) -> tuple[Array, Array]:
    """A block's coefficients by element, term and column, and each element's form.

    A form is the exponent and the stretch of a Legendre series, and how many Taylor coefficients follow its own.
    """
    pieces = pieces_of(state, block)
    taylor = max((piece.shape.lead for piece in pieces if not piece.shape.is_regular), default=0)
    taylor = max(taylor, least_taylor)
    series = np.empty((len(pieces), pieces[0].shape.count + 1 + taylor, pieces[0].data.shape[1]))
    forms = np.empty((len(pieces), 3))
    alike: dict[Shape, list[int]] = {}
    for index, piece in enumerate(pieces):
        alike.setdefault(piece.shape, []).append(index)
    for shape, indices in alike.items():
        lengths = np.array([pieces[index].length for index in indices])
        data = np.array([pieces[index].data for index in indices])
        series[indices] = shape.coefficients(taylor) @ (data * (lengths[:, None] ** shape.data_powers)[..., None])
        forms[indices] = shape.series(0)[0], shape.stretch, taylor
    return series, forms


def edges_of(state: State) -> Array:
    """The edges of the accepted elements, as two rows that add up to them."""
    edges, link = [state.time], state.edges
    while link is not None:
        edge, link = link
        edges.append(edge)
    return np.array(edges[::-1]).T
