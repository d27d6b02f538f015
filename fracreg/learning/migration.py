"""The discretisation of a run from release 0.1.0, which saved only its charts and what its basis resolved.

The rest is worked out by today's rules. The files in tests/study/results/format-1 hold those to what they gave then.
"""

from collections.abc import Mapping
from typing import Any

from fracreg.components.bases import Basis
from fracreg.language.operators import Memory
from fracreg.language.switches import breakpoints
from fracreg.language.tree import walk
from fracreg.learning.charts import Chart
from fracreg.learning.constraints import Constraints
from fracreg.learning.discretisation import Discretisation, complete, interval_of, with_resolved
from fracreg.model.problem import Problem


def _had_memory(problem: Problem, index: int) -> bool:
    """That release integrated a formula with no inner corner by quadrature, which did not count as memory."""
    integrated = {
        name
        for name, helper in problem.scope.helpers.items()
        if not helper.meaning.has_terms and not len(breakpoints(walk(helper.meaning), [], problem.axes[index]))
    }
    return any(isinstance(term.operators[index], Memory) for term in problem.terms if term.unknown not in integrated)


def from_charts(problem: Problem, basis: Basis, resolved: Mapping[str, Any]) -> Discretisation:
    """The discretisation that goes with the `resolved` of such a run."""
    charts, intervals = [Chart(**each) for each in resolved["charts"]], []
    for index, chart in enumerate(charts):
        interval = interval_of(problem, chart, index)
        absorbing = interval.rough_ends[1]
        rough_start = _had_memory(problem, index) or absorbing or interval.role == "time"
        order = max(problem.analysis.order(name, index) for name in problem.outputs)
        intervals.append(interval._replace(order=order, rough_ends=(rough_start, absorbing)))
    own = {key: value for key, value in resolved.items() if key != "charts"}
    return complete(basis, Constraints(problem, basis.conditions == "built-in"), charts, with_resolved(intervals, own))
