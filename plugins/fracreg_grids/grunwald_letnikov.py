"""D^a y(t_n) ≈ h^-a Σ_j (-1)^j binom(a, j) z_(n-j), where z is y less its initial Taylor polynomial below order a."""

import math

import numpy as np

from fracreg.api import Array, PiecewiseSolution, Problem, Residuals, RunError, evaluate, require_real


def _weights(order: float, count: int, step: float) -> Array:
    return np.asarray(np.cumprod(np.append(step**-order, 1 - (order + 1) / np.arange(1, count))))


def _newton(
    program: Residuals, bound: list[object], gains: Array, rests: Array, owners: Array, guess: Array
) -> Array | None:
    """Solve for the new values, each term being gain times its unknown plus rest."""
    rows, terms = np.array(program.entries).T
    for _ in range(60):
        residual, slopes, _ = program.split(np.array(program(bound, gains * guess[owners] + rests), dtype=float))
        jacobian = np.zeros((len(guess), len(guess)))
        np.add.at(jacobian, (rows, owners[terms]), np.where(np.isfinite(slopes), slopes, 0) * gains[terms])
        try:
            change = residual / jacobian[0] if len(guess) == 1 else np.linalg.solve(jacobian, residual)
        except np.linalg.LinAlgError:
            return None
        guess = guess - change
        if not np.isfinite(guess).all():
            return None
        if not any(slope.has_terms for slope in program.slopes) or np.abs(change).max() <= 1e-11 * np.abs(guess).max():
            return guess
    return None


def solve(problem: Problem, steps: int) -> PiecewiseSolution:
    """The values at the grid points, joined by straight lines."""
    name, start, stop = problem.axes[0]
    times, step = np.linspace(start, stop, steps + 1), (stop - start) / steps
    program = Residuals(problem.residuals, problem.terms, problem.radicands)
    bound = program.bind({name: times[1:]})
    owners = np.array([problem.unknowns.index(term.unknown) for term in problem.terms])
    orders = [evaluate(term.operators[0].order, {name: times}) for term in problem.terms]
    constant = [_weights(each[0], steps + 1, step) if np.ptp(each) == 0 else None for each in orders]

    # For each unknown, its Taylor polynomials with 0, 1, 2... terms, and what is left of it after each.
    taylor = []
    for unknown in problem.unknowns:
        parts = [
            problem.initial[unknown, k].value * (times - start) ** k / math.factorial(k)
            for k in range(problem.order(unknown, 0))
        ]
        taylor.append(np.cumsum([0 * times, *parts], axis=0))
    values, bases = np.array([each[-1] for each in taylor]), np.zeros((len(problem.radicands), steps))
    remainders = [row - each for row, each in zip(values, taylor, strict=True)]
    gains, rests = np.empty(len(owners)), np.empty(len(owners))
    for n in range(1, steps + 1):
        for index, (owner, order, known) in enumerate(zip(owners, orders, constant, strict=True)):
            level = max(math.ceil(order[n] - 1e-12), 0)
            count = min(level, n) + 1 if order[n] == level else n + 1
            weights = _weights(order[n], count, step) if known is None else known[:count]
            past = weights[1:] @ remainders[owner][level, n - count + 1 : n][::-1]
            gains[index], rests[index] = weights[0], past - weights[0] * taylor[owner][level, n]
        now = [each[n - 1] if isinstance(each, np.ndarray) and each.ndim else each for each in bound]
        found = _newton(program, now, gains, rests, owners, values[:, n - 1])
        if found is None:
            raise RunError(
                f"a step has no solution near {name} = {times[n]:.6g}. The solution may blow up there, or "
                "need more steps.",
                "diverged",
            )
        values[:, n] = found
        for remainder, polynomials, value in zip(remainders, taylor, found, strict=True):
            remainder[:, n] = value - polynomials[:, n]
        if problem.radicands:
            bases[:, n - 1] = program.split(program(now, gains * found[owners] + rests))[2]
    require_real(bases, times[1:], name, 10 / steps)
    for row, unknown in zip(values, problem.unknowns, strict=True):
        row[0] = row[0] if problem.order(unknown, 0) else row[1]
    solution = PiecewiseSolution.interpolate(problem, [times], dict(zip(problem.unknowns, values, strict=True)))
    solution.advice = "Raise solver.steps, or use collocation."
    return solution
