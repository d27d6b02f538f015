"""How large an element's error is, and how large it may be."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fracreg.api import Array
from fracreg_collocation.element import System
from fracreg_collocation.track import Track, unit_nodes

_ROUNDING = 1e-15


class ErrorControl:
    """Judges errors against each unknown's size so far."""

    def __init__(self, tracks: Mapping[str, Track], system: System, tolerance: float) -> None:
        self.tracks, self.system, self.tolerance = tracks, system, tolerance
        self.sizes = {name: float(np.abs(t.ends[-t.lowest :][:1]).max(initial=0)) for name, t in tracks.items()}
        self.glimpses = dict.fromkeys(tracks, 0.0)
        """For an unknown that starts at 0, the size that rejected trials suggest."""
        self._slack = 1.0

    def allowed(self, name: str, size: float) -> float:
        """The error allowed in an unknown of some size."""
        return max(max(self.tolerance, _ROUNDING) * self._slack * size, self.tolerance * self.glimpses[name], 1e-290)

    def follow_noise(self, excess: float, crawling: bool) -> None:
        """A root of a small difference is noisy, and no short step cures that. Allow more error while it lasts."""
        if crawling and excess > 1:
            self._slack = min(8 * self._slack, max(1, 1e-7 / self.tolerance))
        elif excess < 0.01:
            self._slack = max(1, self._slack / 2)

    def measure(
        self, free: Sequence[Array], levels: list[Array], length: float, reach: Mapping[str, float] | None, cut: bool
    ) -> tuple[float, dict[str, float]]:
        """An element's error over the allowed one, and each unknown's size with it.

        `reach` is given if the element may be singular, and `cut` says that it holds a switch.
        """
        excess, sizes = 0.0, {}
        for (name, track), values, every in zip(self.tracks.items(), free, levels, strict=True):
            series = every[-track.lowest, : track.count + min(track.lead, 1)]
            tail = np.abs(self.system.judged(name, series[-2:]))
            before, last = (tail if tail.ndim == 1 else tail.max(axis=1)).tolist()
            error, size = last + 0.5 * before, float(np.abs(series[:2]).sum(axis=0).max())
            if reach is not None:  # The coefficients fall only as a power, so the last one understates the error.
                error *= track.count * reach[name] * (3 if track.lead > 1 else 1)
                if not self.sizes[name] and last < 0.05 * size < math.inf:
                    self.glimpses[name] = max(self.glimpses[name], 0.1 * size)
            if cut and track.lead:  # A switch before the first node leaves no trace in the coefficients.
                step = self.system.judged(name, values[0] - track.free[-1])
                error += float(np.abs(step).max()) * length**track.lead * unit_nodes(track.count)[0]
            sizes[name] = max(self.sizes[name], size)
            ratio = error / self.allowed(name, sizes[name])
            excess = max(excess, ratio if ratio < math.inf else math.inf)
        return excess, sizes
