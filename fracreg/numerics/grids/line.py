"""One direction of a grid."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from fracreg.arrays import Array

Ends = tuple[float | None, float | None]
"""What holds at the two ends of a line: the gain g in outward slope + g · value = 0, which is infinite if the value is
given. It is None where nothing is.
"""
FREE: Ends = (None, None)


def along(matrix: Array, values: Array, axis: int) -> Array:
    """A real matrix applied along an axis, which is counted from the end."""
    shape = list(values.shape)
    shape[axis] = len(matrix)
    if axis == -1:
        return np.asarray(values.reshape(-1, matrix.shape[1]) @ matrix.T).reshape(shape)
    columns = np.ascontiguousarray(values).view(float)
    stacked = columns.reshape(-1, matrix.shape[1], np.prod(columns.shape[axis + 1 :]))
    return np.asarray(matrix @ stacked).view(values.dtype).reshape(shape)


def on_axis(entries: Array, axis: int) -> Array:
    """A vector in the shape that broadcasts along such an axis."""
    return entries.reshape(-1, *[1] * (-1 - axis))


class Line(ABC):
    """Each method acts along one `axis` of an array."""

    nodes: Array
    """The coordinate of each entry of a state."""
    masses: Array
    """Their weights in an integral."""
    points: Array

    @abstractmethod
    def at_points(self, state: Array, axis: int, order: int = 0, ends: Ends = FREE) -> Array:
        """A derivative at the points."""

    @abstractmethod
    def weak(self, state: Array, axis: int, order: int, ends: Ends) -> Array:
        """The state of a derivative."""

    @abstractmethod
    def gather(self, values: Array, axis: int) -> Array:
        """The state of a function that is given at the points."""

    @abstractmethod
    def divergence(self, flux: Array, axis: int) -> Array:
        """The state of its derivative. Whatever leaves one element enters the next."""

    @abstractmethod
    def table(self, coordinates: Array, order: int = 0) -> Array:
        """The matrix from a state to a derivative anywhere."""

    @abstractmethod
    def saved(self) -> dict[str, Array]:
        """The arrays that define it."""

    def transfer(self, source: "Line") -> Array:
        """The matrix from the states of another line to this one's."""
        return source.table(self.nodes)


@dataclass(frozen=True, eq=False)
class Fourier(Line):
    """A periodic direction with evenly spaced nodes."""

    start: float
    length: float
    count: int

    def __post_init__(self) -> None:
        nodes = self.start + self.length * np.arange(self.count) / self.count
        vars(self).update(nodes=nodes, points=nodes, masses=np.full(self.count, self.length / self.count))

    @classmethod
    def restore(cls, saved: Mapping[str, Array]) -> "Fourier":
        """The inverse of `saved`."""
        start, length, count = saved["fourier"].tolist()
        return cls(start, length, int(count))

    def saved(self) -> dict[str, Array]:
        """Its three numbers."""
        return {"fourier": np.array([self.start, self.length, self.count])}

    @cached_property
    def wavenumbers(self) -> Array:
        """In the order of the complex transform."""
        return np.asarray(2 * np.pi * fft.fftfreq(self.count, self.length / self.count))

    def symbol(self, order: int) -> Array:
        """What a derivative does to each mode. An odd one annuls the sawtooth, which is a cosine."""
        factors = (1j * self.wavenumbers) ** order
        if order % 2 and not self.count % 2:
            factors[self.count // 2] = 0
        return factors if order % 2 else factors.real

    def at_points(self, state: Array, axis: int, order: int = 0, ends: Ends = FREE) -> Array:
        """By the FFT."""
        if not order:
            return state
        modes = fft.rfft(state, axis=axis)
        modes *= on_axis(self.symbol(order)[: modes.shape[axis]], axis)
        return np.asarray(fft.irfft(modes, self.count, axis=axis, overwrite_x=True))

    def weak(self, state: Array, axis: int, order: int, ends: Ends) -> Array:
        """The points are the nodes."""
        return self.at_points(state, axis, order)

    def gather(self, values: Array, axis: int) -> Array:
        """The points are the nodes."""
        return values

    def divergence(self, flux: Array, axis: int) -> Array:
        """The plain derivative."""
        return self.at_points(flux, axis, 1)

    def table(self, coordinates: Array, order: int = 0) -> Array:
        """By the trigonometric interpolant."""
        wavenumbers = np.abs(self.wavenumbers[: self.count // 2 + 1])
        waves = (1j * wavenumbers) ** order * np.exp(1j * np.outer(coordinates - self.start, wavenumbers))
        return np.asarray(fft.irfft(waves.conj(), self.count))

    def amplitudes(self, values: Array, axis: int) -> Array:
        """Of each wavenumber from 0: the largest along the other axes."""
        modes = np.moveaxis(np.abs(fft.rfft(values, axis=axis)), axis, 0)
        return np.asarray(2 / self.count * modes.reshape(len(modes), -1).max(axis=1))
