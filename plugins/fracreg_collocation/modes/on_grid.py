"""An eigenproblem on a grid."""

from collections.abc import Callable

import numpy as np

from fracreg.api import Array, RunError, evaluate
from fracreg.language.calculus import partial
from fracreg.numerics.newton import finite
from fracreg_collocation.modes.search import Discrete
from fracreg_collocation.modes.shift import with_eigenvalue
from fracreg_collocation.regions.formulation import Formulation
from fracreg_collocation.regions.passes import Plans, refinement_for
from fracreg_collocation.regions.plan import Plan
from fracreg_collocation.regions.solution import FieldSolution
from fracreg_collocation.regions.steady import Steady


class OnGrid(Discrete):
    """Its operator is applied by GMRES."""

    def __init__(self, plans: Plans, plan: Plan) -> None:
        self.plans, self.plan, self.problem = plans, plan, plans.problem
        self.steady = Steady(Formulation(self.problem, plan.tolerance), plan)
        grid, count = plan.grid, len(self.problem.unknowns)
        masses = grid.masses if grid.is_nodal else np.broadcast_to(grid.masses[:, :1], grid.shape)
        self.weights = np.tile(np.sqrt(masses).ravel(), count)

    def _steady(self, value: float) -> Steady:
        return Steady(Formulation(with_eigenvalue(self.problem, value), self.plan.tolerance), self.plan)

    def operator(self, shift: float, step: float) -> Callable[[Array, float], Array]:
        """B has the slopes by the eigenvalue."""
        shifted, rows = self._steady(shift), self.steady.rows
        assert self.problem.eigenvalues is not None
        slopes = [-partial(each, self.problem.eigenvalues.leaf) for each in rows.formulation.slopes]
        factors = [finite(evaluate(each, rows.coordinates)) if each.names else each.value for each in slopes]
        shifted.residual(np.zeros((1, len(self.weights))))
        if (correction := shifted.correction()) is None:
            raise RunError("the discrete equations are singular. Check the conditions.")
        nothing = np.zeros(len(self.problem.unknowns))

        def apply(vector: Array, accuracy: float) -> Array:
            weighted = rows.weighted(factors, shifted.states_of(vector[None])).reshape(1, -1)
            return correction.solve(weighted, nothing, accuracy, shifted.limits).solution.ravel()

        return apply

    def taken_from(self, other: "OnGrid", vector: Array) -> Array:
        """By interpolation."""
        return np.asarray(self.steady.taken_from(other.steady, vector[None])[0])

    def _outputs(self, vectors: Array) -> Array:
        return vectors.reshape(len(vectors), *self.steady.rows.shape)[:, : len(self.problem.outputs)]

    def samples(self, vectors: Array) -> tuple[Array, Array]:
        """The states serve, since the harmonics are orthonormal."""
        return self._outputs(vectors).reshape(len(vectors), -1).copy(), self._outputs(self.weights[None] ** 2).ravel()

    def finer(self, vectors: Array, tolerance: float) -> "OnGrid | None":
        """As far as the budget allows."""
        plan = self.plans.granted(
            self.plan, refinement_for(self.steady, self._outputs(vectors), tolerance, jointly=True)
        )
        return None if plan is None else OnGrid(self.plans, plan)

    def solution(self, vector: Array) -> FieldSolution:
        """With the strips at its walls."""
        states, passes = dict(zip(self.problem.outputs, self._outputs(vector[None])[0], strict=True)), self.plans.passes
        return self.plans.finish(
            FieldSolution(self.problem, self.plan.grid, None, states, {}, passes.zoom), self.plan, self.plan.tolerance
        )
