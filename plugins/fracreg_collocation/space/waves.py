"""The modes that grow in a problem in space and time.

Method: the coefficients are frozen at each point, and each operator in space is replaced by what it does to a wave. A
wall that gives out more the more there is holds a mode that decays into the region, with an imaginary wavenumber.
Cost: one small eigenvalue problem for each point and wavenumber.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fracreg.api import Array, Derivative, Expr, Integral, Laplacian, Term
from fracreg.language.operators import Operator
from fracreg.language.tree import terms_of
from fracreg.numerics.newton import finite
from fracreg_collocation.marching.growth import SHARP, Symbol, fastest_growing
from fracreg_collocation.marching.response import Response, response_of
from fracreg_collocation.marching.system import Growth

if TYPE_CHECKING:
    from fracreg_collocation.space.layout import Layout
    from fracreg_collocation.space.lines import LinesSystem
    from fracreg_collocation.space.rows import Evaluation

_WAVENUMBERS = 8
_POINTS = 48
_SAME_FLUX = 1e-6
_HALF_WAVES = (0, 1, 2, 4)
"""In a loop. Without diffusion any number of them grows, but steps that follow these damp the next few only slowly."""
_PATTERN = 0.1
"""An unknown that varies by this share of its size is far above any tolerance, and error control follows it."""
_CLOSE_WAVES, _BEYOND_BALANCE = 96, 1.0
"""So many wavenumbers, a few percent apart, reach this far in their logarithm past those at which two terms balance."""
_OVERTONES = np.unique(np.geomspace(1, 300, 30).round())
"""The numbers of half waves at which a kernel is tried, whose phase may feed some and damp others."""
_MOST_TURNS = 2000
"""Frozen coefficients overstate growth where drift or diffusion carries a mode away, so this caps speed times time."""
_MOST_RINGING_TURNS = 1e6
"""Some ten minutes' work."""


def _squared_wavenumbers(system: LinesSystem) -> Array:
    """The lowest that the walls allow, and for a system or a high order, more."""
    problem, space, layout = system.problem, system.formulation.space, system.layout
    conditions = problem.conditions_on(space)
    walls = sum(all(term.operators[space].local_order == 0 for term in each.factors) for each in conditions)
    lowest = math.pi / 2 * min(walls // len(problem.unknowns), 2) / layout.width if layout.axis.bounded else 0.0
    if len(problem.unknowns) == 1 and problem.analysis.level(problem.unknowns[0], space) <= 2:
        return np.array([lowest**2])
    higher = np.geomspace(math.pi / layout.width, layout.count / np.median(layout.lengths), _WAVENUMBERS)
    return np.asarray(np.append(lowest, higher) ** 2)


def _fed_wavenumbers(wall: float, factors: Mapping[Operator, float], layout: Layout) -> list[complex]:
    """Those of the modes that decay from a wall, whose condition has some factors. Their rates of decay are bounds."""
    outward = -1 if wall == layout.axis.start else 1
    value, slope = (factors.get(Derivative(order, at=wall), 0.0) for order in (0, 1))
    elsewhere = {each: abs(factor) for each, factor in factors.items() if each.local_order == 0 and each.at != wall}
    feedback = sum(elsewhere.values()) + layout.width * abs(factors.get(Integral(), 0.0))
    if slope:  # The root of k tanh(k width) = gain is below this.
        gain = -outward * value / slope + feedback / abs(slope)
        return [-1j * outward * math.sqrt(gain * (gain + 1 / layout.width))] if gain > 0 else []
    if not feedback > abs(value) > 0:
        return []
    nearest = min((abs(each.at - wall) for each in elsewhere if each.at is not None), default=layout.width)
    decay = max(math.log(2 * feedback / abs(value)) / nearest, abs(factors.get(Integral(), 0.0) / value))
    return _around_loop(outward * decay, nearest)


def _around_loop(exponent: float, length: float) -> list[complex]:
    """The wavenumbers of exp(exponent x), alone and with up to some half waves in a loop, all of which it amplifies."""
    return [turns * math.pi / length - 1j * exponent for turns in _HALF_WAVES]


def _sealing_rows(system: LinesSystem, evaluation: Evaluation) -> set[int]:
    """Those of the conditions that stop a flux. Beside a drift, they only seem to give out more the more there is."""
    formulation, found = system.formulation, set()
    terms, space = formulation.terms, formulation.space

    def by_term(entries: Iterable[tuple[int, int]], slopes: Iterable[Any], row: int, end: int) -> dict[Term, float]:
        own = [(terms[term], slope) for (each, term), slope in zip(entries, slopes, strict=True) if each == row]
        return {
            term.along(space, Derivative(term.operators[space].local_order or 0)): np.atleast_2d(slope)[-1, end]
            for term, slope in own
        }

    for row, condition in enumerate(system.problem.conditions_on(space), len(system.blocks)):
        if len(condition.positions) > 1 or any(each.operators[space].local_order is None for each in condition.factors):
            continue
        end = 0 if system.layout.axis.start in condition.positions else -1
        given = by_term(formulation.program.entries, evaluation.slopes, row, end)
        for flux in {each for each, _ in formulation.fluxes.entries}:
            own = by_term(formulation.fluxes.entries, evaluation.flux_slopes, flux, end)
            if own.keys() == given.keys() and _are_parallel(
                *(np.array([each[key] for key in own]) for each in (own, given))
            ):
                found.add(row)
    return found


def _are_parallel(first: Array, second: Array) -> bool:
    crossed = np.outer(first, second)
    return bool(first.any() and np.allclose(crossed, crossed.T, rtol=_SAME_FLUX, atol=0))


def _at_walls(system: LinesSystem, evaluation: Evaluation) -> list[complex]:
    """The wavenumbers at each wall that gives out more the more there is: there, or wherever it senses."""
    formulation, layout = system.formulation, system.layout
    rows: dict[int, list[tuple[Operator, float]]] = {}
    sealing = _sealing_rows(system, evaluation) if formulation.fluxes.entries else set()
    for (row, term), slope in zip(formulation.program.entries, evaluation.slopes, strict=True):
        if row in sealing:
            continue
        # What a rate at a wall does depends on the mode's own, which is not known yet.
        if row >= len(system.blocks) and term < len(formulation.terms) and system.time_operators[term].order.value <= 0:
            rows.setdefault(row, []).append((system.rows.operators[term], float(np.ravel(slope)[-1])))
    found = []
    for own, wall in product(rows.values(), layout.axis.finite_ends):
        if _is_about(wall, dict(own)):
            found += _fed_wavenumbers(wall, dict(own), layout)
        values = [abs(factor) for operator, factor in own if factor and operator == Derivative(0, at=wall)]
        if len(values) == len(own) > 1 and max(values) > min(values) and _only_carries(system):
            # The wall turns one stream into another, with a gain. Either may be the one that enters.
            decay = math.log(sum(values) / min(values)) / layout.width
            found += _around_loop(decay if wall == layout.axis.stop else -decay, 2 * layout.width)
    return found


def _only_carries(system: LinesSystem) -> bool:
    """Whether some unknown is of first order in space."""
    problem = system.problem
    return any(problem.analysis.level(name, system.formulation.space) == 1 for name in problem.outputs)


def _is_about(wall: float, factors: Mapping[Operator, float]) -> bool:
    """Whether a condition holds its highest derivative at a wall."""
    highest = max(each.local_order or 0 for each in factors)
    return Derivative(highest, at=wall) in factors


def _power_of(operator: Operator, derivatives: int, carries: bool) -> tuple[complex, float]:
    """The factor and the power of the wavenumber in what an operator and some more derivatives do to a wave.

    The factor is 0 for one that takes no wave to itself, and for an odd derivative unless what it `carries` counts.
    """
    if isinstance(operator, Laplacian):
        return float(not derivatives), operator.order.value
    if operator.local_order is None or operator.at is not None:
        return 0.0, 0.0
    order = operator.local_order + derivatives
    return (0.0, 0.0) if order % 2 and not carries else (power_of_i(order), order)


def power_of_i(order: int) -> complex:
    """It is a float if it is real, which keeps most symbols real."""
    return (-1.0) ** (order // 2) * (1j if order % 2 else 1)


def _parts(
    system: LinesSystem, evaluation: Evaluation, orders: Mapping[Operator, float], is_fed: bool = False
) -> list[Part]:
    """The terms of the equations and of their fluxes, frozen at the last node of an element.

    An odd derivative only carries a lone unknown's wave. It makes one grow in a system, or if a wall `is_fed`.
    """
    carries = is_fed or len(system.blocks) > 1
    formulation, count, parts = system.formulation, len(system.discretisation.points), []
    chosen = slice(None) if len(system.blocks) == 1 else slice(None, None, count // _POINTS + 1)

    def at_end(slope: Any) -> Array:
        return np.asarray(np.broadcast_to(slope[-1] if np.ndim(slope) == 2 else slope, count)[chosen])

    def counts(row: int, term: int, slope: Expr) -> bool:
        """A flux that another unknown drives counts until a pattern has formed, which it would only seem to upset."""
        if formulation.roles is None or formulation.terms[term].unknown == formulation.roles.owners[row]:
            return True
        values = [at_end(evaluation.terms[formulation.terms.index(each)]) for each in terms_of([slope])]
        return all(np.ptp(each) <= _PATTERN * np.abs(each).max() for each in values)

    def add(row: int, term: int, factors: Array, derivatives: int = 0) -> None:
        operator, entry = system.rows.operators[term], (row, system.term_keys[term][0])
        level = 0.0 if derivatives or not operator.removes_coordinate else _on_constant(operator, system.layout)
        in_time = orders[system.time_operators[term]]
        response = response_of(system.problem, system.time_operators[term])
        parts.append(Part((*entry, in_time), factors, *_power_of(operator, derivatives, carries), level, response))

    for (row, term), slope in zip(formulation.program.entries, evaluation.slopes, strict=True):
        if row < len(system.blocks) and term < len(formulation.terms):
            add(row, term, at_end(slope))
        elif row < len(system.blocks):
            for index, (flux, inner) in enumerate(formulation.fluxes.entries):
                if flux == term - len(formulation.terms) and counts(row, inner, formulation.fluxes.slopes[index]):
                    add(row, inner, at_end(slope) * at_end(evaluation.flux_slopes[index]), derivatives=1)
    return parts


def longest_modes(system: LinesSystem, evaluation: Evaluation, orders: Mapping[Operator, float]) -> Array:
    """The λ of the longest wave at each point, those that fade too."""
    parts, wave = _parts(system, evaluation, orders), np.array(math.pi / system.layout.width)
    slopes = finite(np.column_stack([part.on(wave) * part.factors for part in parts]))
    return Symbol(*zip(*(part.entry for part in parts), strict=True)).modes(slopes, fading=True)


def frozen_growth(
    system: LinesSystem, evaluation: Evaluation, orders: Mapping[Operator, float], horizon: float
) -> Growth:
    """At the last node of an element, given the slopes of the equations, the conditions and the fluxes."""
    waves, fed = np.sqrt(_squared_wavenumbers(system)), _at_walls(system, evaluation)
    parts = _parts(system, evaluation, orders, bool(fed))
    return growth_of_waves(parts, np.append(waves, fed), system.layout.width, horizon, len(waves) > 1)


def _on_constant(operator: Operator, layout: Layout) -> float:
    """What an operator that removes its coordinate makes of 1."""
    return layout.width if isinstance(operator, Integral) else float(operator.local_order == 0)


class Part(NamedTuple):
    """One term of the frozen equations."""

    entry: tuple[int, int, float]
    """Its equation, its unknown and its order in time."""
    factors: Array
    """At some points."""
    sign: complex
    power: float
    """It multiplies a wave by the first, and by this power of the wavenumber."""
    level: float = 0.0
    """What it makes of 1, if it is an integral or a value at one point, which feeds only the longest wave."""
    response: Response | None = None
    """That of its kernel in time, if it has one."""

    def on(self, waves: Array) -> Array:
        """What it does to exp(ikx) for some wavenumbers k, which are complex for waves that decay."""
        if self.power % 2 == 0 or self.sign.imag:
            return np.asarray(self.sign * waves ** int(self.power))
        return np.asarray(self.sign * np.sign((waves**2).real) * np.abs(waves) ** self.power)


def _balances(parts: Sequence[Part], point: int) -> Array:
    """Wavenumbers, closely spaced, over the range in which terms of different orders in space balance."""
    sizes = [(part.power, abs(part.factors[point])) for part in parts if part.sign and not part.entry[2]]
    pairs = [(low, high) for low, high in product(sizes, sizes) if low[0] < high[0] and low[1] > 0 < high[1]]
    logarithms = finite(np.array([np.log(low[1] / high[1]) / (high[0] - low[0]) for low, high in pairs]))
    if not len(logarithms):
        return np.empty(0)
    lowest, highest = logarithms.min() - _BEYOND_BALANCE, logarithms.max() + _BEYOND_BALANCE
    return np.asarray(np.exp(np.linspace(lowest, highest, _CLOSE_WAVES)))


def _compete(parts: Sequence[Part]) -> bool:
    """Whether one order in space feeds the waves that another damps."""
    spreading = [part for part in parts if part.power and not part.sign.imag]
    if len({part.power for part in spreading}) < 2:
        return False
    effects = np.array([part.sign.real * part.factors for part in spreading])
    return bool(effects.min() < 0 < effects.max())


def growth_of_waves(parts: Sequence[Part], waves: Array, width: float, horizon: float, has_bands: bool) -> Growth:
    """For some wavenumbers, the lowest first, in a region of some width.

    With `has_bands`, short waves may grow while long ones do not, as in a Turing pattern. Until they have grown, the
    mesh need not hold them and the solution is nearly uniform, so they are sought closely at one typical point.
    """
    columns = [np.outer(part.on(waves), part.factors).ravel() for part in parts]
    if any(part.level for part in parts):
        fed = [(part.level or part.on(waves[0])) * part.factors for part in parts]
        columns = list(map(np.append, columns, fed))
    responses = [part.response for part in parts]
    may_undamp = any(responses) and (has_bands or max(part.entry[2] for part in parts) > 1)
    if has_bands or may_undamp or _compete(parts):
        table = np.array([part.factors for part in parts])
        typical = int(np.abs(table - np.median(table, axis=1, keepdims=True)).sum(axis=0).argmin())
        close = _balances(parts, typical).clip(min=waves[0].real)
        close = np.append(close, math.pi / width * _OVERTONES) if may_undamp else close
        columns = [
            np.append(own, part.on(close) * part.factors[typical]) for own, part in zip(columns, parts, strict=True)
        ]
    slopes = finite(np.column_stack(columns))
    slopes = slopes if slopes.imag.any() else slopes.real
    rows, unknowns, orders = zip(*(part.entry for part in parts), strict=True)
    modes = Symbol(rows, unknowns, orders, responses).modes(slopes)
    speed = min(fastest_growing(modes, horizon), _MOST_TURNS / horizon)
    longest = modes[: len(parts[0].factors)]  # If that wave rings as it grows, nothing carries it away.
    ringing = fastest_growing(longest[np.abs(longest.imag) > SHARP * longest.real], horizon)
    speed = max(speed, min(ringing, _MOST_RINGING_TURNS / horizon))
    return Growth(speed, min(float(modes.real.max()), speed))
