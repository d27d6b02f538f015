"""Adaptive piecewise-polynomial collocation: the default solver and reference."""

import math

from fracreg.api import Context, Problem, Solution, Solver, StudyError, hookimpl, survey


class Collocation(Solver):
    """High-order collocation on meshes that it chooses itself, to the tolerance, with a global error estimate."""

    name = "collocation"
    adaptive = True

    def check(self, problem: Problem) -> None:
        """Orders may depend on both coordinates only in a plain time derivative."""
        if problem.time is None or problem.space is None:
            return
        time, space = problem.names[problem.time], problem.names[problem.space]
        for node in problem.nodes:
            if node.op in ("<", "<=", "sign") and len(node.names) == 2 and not node.has_terms:
                raise StudyError(f"its mesh cannot follow a jump that depends on both {space} and {time}.")
        for term in problem.terms:
            across, along = term.operators[problem.space], term.operators[problem.time]
            if time in across.order.names:
                raise StudyError(f"an order along {space} may not depend on {time}.")
            if space in along.order.names:
                orders = survey(along.order, problem.axes)[0]
                if across.local_order != 0 or math.ceil(orders.max() - 1e-12) > orders.min() + 1 + 1e-12:
                    raise StudyError(
                        f"an order along {time} that depends on {space} may not cross an integer, "
                        f"or act on a derivative along {space}."
                    )

    def solve(self, problem: Problem, context: Context) -> Solution:
        """Solve on finer and finer meshes until two solutions agree."""
        from fracreg_collocation.refinement import solve

        return solve(problem, context)


@hookimpl
def fracreg_solvers() -> list[type[Solver]]:
    """The solver."""
    return [Collocation]
