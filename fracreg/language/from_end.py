"""The operators that look ahead, from a point to the end of its axis."""

from dataclasses import dataclass, replace

from fracreg.arrays import Array
from fracreg.language.operators import Operator, Points
from fracreg.language.tree import Expr
from fracreg.numerics.kernels import PowerLaw
from fracreg.numerics.mesh import Mesh
from fracreg.numerics.orders import ceiling


@dataclass(frozen=True)
class FromEnd(Operator):
    """∫ (s - x)^(m - a - 1)/Γ(m - a) y⁽ᵐ⁾(s) ds from x to the end, with m the ceiling of a constant order a, or 0."""

    alpha: Expr

    @property
    def word(self) -> str:
        """What a formula calls it."""
        return "fractional_integral_right" if self.alpha.value < 0 else "caputo_right"

    @property
    def order(self) -> Expr:
        """Alpha."""
        return self.alpha

    @property
    def level(self) -> int:
        """The derivative that the kernel acts on."""
        return max(ceiling(self.alpha.value), 0)

    @property
    def kernel(self) -> PowerLaw:
        """As a function of s - x."""
        return PowerLaw(max(self.level - self.alpha.value, 0.0))

    def after(self, derivatives: int) -> "FromEnd":
        """The operator that first takes so many ordinary derivatives."""
        return replace(self, alpha=self.alpha + derivatives)

    def _matrices(self, mesh: Mesh, points: Array, where: Points) -> dict[int, Array]:
        return {self.level: mesh.from_mirrored(mesh.mirrored.convolution(-points, self.kernel))}
