"""A user's `torch.nn.Module` as a network: a pure function of the points and of one flat vector of its parameters.

Method: the module is built once, as a template that holds its buffers, and is called with the weights in the place of
its parameters. Derivatives come from autograd, and the Jacobian from `torch.func.vmap`.
Cost: two to five times that of `mlp`. A module that `vmap` cannot take needs a backward pass for each point.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from fracreg.api import Interval, Network
from fracreg.components.bases import Orders

Like = tuple[torch.dtype, torch.device]


def trainable(module: nn.Module) -> dict[str, Tensor]:
    """The parameters that training changes, in the order of the flat weights."""
    return {name: each for name, each in module.named_parameters() if each.requires_grad}


def flat_weights(module: nn.Module) -> Tensor:
    """Those in one vector, in float64 on the CPU."""
    return torch.cat([each.detach().flatten().to("cpu", torch.float64) for each in trainable(module).values()])


def _constants(module: nn.Module) -> dict[str, Tensor]:
    """Its frozen parameters, its buffers, and the tensors that it holds as plain attributes."""
    found: dict[str, Tensor] = {name: each for name, each in module.named_parameters() if not each.requires_grad}
    found |= dict(module.named_buffers())
    for path, part in module.named_modules():
        held = {name: each for name, each in vars(part).items() if isinstance(each, Tensor)}
        found |= {f"{path}.{name}".lstrip("."): each for name, each in held.items()}
    return found


def _cast(value: Any, like: Like) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_cast(each, like) for each in value)
    if not isinstance(value, Tensor):
        return value
    return value.to(like[1], like[0] if value.is_floating_point() else None)


class _Casting(TorchFunctionMode):
    """Holds to one precision and device a module that calls `float()`, or uses tensors that are not its attributes."""

    def __init__(self, like: Like) -> None:
        super().__init__()
        self.like = like

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = {name: _cast(each, self.like) for name, each in (kwargs or {}).items()}
        if func is Tensor.float:
            return args[0].to(self.like[0])
        if options.get("dtype") is torch.float32:
            options["dtype"] = self.like[0]
        arguments = [self.like[0] if each is torch.float32 else _cast(each, self.like) for each in args]
        return func(*arguments, **options)


def _lowered(order: Orders) -> tuple[int, Orders]:
    """The first axis along which an order differentiates, and the order with one derivative less along it."""
    axis = next(axis for axis, times in enumerate(order) if times)
    return axis, tuple(times - (index == axis) for index, times in enumerate(order))


class ModuleNetwork(Network):
    """`build(seed)` gives the module with that seed's starting parameters. It sees each coordinate on [-1, 1]."""

    def __init__(self, template: nn.Module, build: Callable[[int], nn.Module], intervals: Sequence[Interval]) -> None:
        self.template, self.build = template, build
        self.parameters = {name: tuple(each.shape) for name, each in trainable(template).items()}
        self._scales = [[2 / (each.stop - each.start) for each in intervals], [each.start for each in intervals]]
        self._constants: dict[Like, tuple[Tensor, dict[str, Tensor]]] = {}
        self._needs_casting: dict[Like, bool] = {}
        self._is_fused = any(isinstance(each, nn.MultiheadAttention | nn.RNNBase) for each in template.modules())
        """Whether it has layers whose quick kernels have no second derivative."""
        self._can_vmap = True

    def initial(self, generator: torch.Generator) -> Tensor:
        """As the module's own constructor draws them."""
        return flat_weights(self.build(int(torch.randint(2**31, (), generator=generator))))

    def weight_shapes(self) -> list[tuple[int, ...]]:
        """Those of its parameters."""
        return list(self.parameters.values())

    def prepare(self, weights: Tensor, points: Tensor) -> None:
        """Put the constants on the weights' device in their precision, and find out whether that is enough."""
        if (like := (weights.dtype, weights.device)) in self._constants:
            return
        constants = {name: _cast(each.detach(), like) for name, each in _constants(self.template).items()}
        self._constants[like], self._needs_casting[like] = (weights.new_tensor(self._scales), constants), False
        try:
            self._needs_casting[like] = self.outputs(weights, points[:2]).dtype != weights.dtype
        except RuntimeError:
            self._needs_casting[like] = True

    def outputs(self, weights: Tensor, points: Tensor) -> Tensor:
        """What the module returns."""
        self.prepare(weights, points)
        like = weights.dtype, weights.device
        (scales, starts), constants = self._constants[like]
        parts = weights.split([math.prod(shape) for shape in self.parameters.values()])
        tensors = {name: part.view(shape) for (name, shape), part in zip(self.parameters.items(), parts, strict=True)}
        inputs = (points - starts) * scales - 1
        with ExitStack() as stack:
            if self._is_fused:
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
                stack.enter_context(torch.backends.cudnn.flags(enabled=False))
            if self._needs_casting[like]:
                stack.enter_context(_Casting(like))
            found: Tensor = torch.func.functional_call(self.template, constants | tensors, (inputs,))
        return found

    def forward(self, weights: Tensor, points: Tensor) -> Tensor:
        """Its one output."""
        return self.outputs(weights, points).reshape(len(points))

    def derivatives(self, weights: Tensor, points: Tensor, orders: Sequence[Orders]) -> list[Tensor]:
        """By plain autograd, which takes every module. One backward pass gives the slopes along all the axes."""
        zero = (0,) * points.shape[1]
        where = points.detach().requires_grad_(any(map(any, orders)))
        slopes: dict[Orders, Tensor] = {}

        def derivative(order: Orders) -> Tensor:
            if order == zero:
                return value
            axis, lower = _lowered(order)
            if lower not in slopes:
                total = derivative(lower).sum()
                slopes[lower] = torch.zeros_like(where)
                if total.requires_grad:
                    (slopes[lower],) = torch.autograd.grad(total, where, create_graph=True, materialize_grads=True)
            return slopes[lower][:, axis]

        with torch.enable_grad():
            value = self.forward(weights, where)
            found = [derivative(order) for order in orders]
        return found if weights.requires_grad else [each.detach() for each in found]

    def _jet(self, weights: Tensor, order: Orders, point: Tensor) -> tuple[Tensor, dict[Orders, Tensor]]:
        """One derivative at one point by `torch.func`, with the lower ones that were found on the way."""
        if not any(order):
            value = self.forward(weights, point[None])[0]
            return value, {order: value}
        axis, lower = _lowered(order)
        slopes, found = torch.func.grad(partial(self._jet, weights, lower), has_aux=True)(point)
        for along, slope in enumerate(slopes.unbind()):
            found[tuple(times + (index == along) for index, times in enumerate(lower))] = slope
        return slopes[axis], found

    def jacobian(self, weights: Tensor, points: Tensor, factors: Mapping[Orders, Tensor]) -> Tensor:
        """For all the points at once, if the module allows it."""

        def total(flat: Tensor, point: Tensor, scales: Tensor) -> Tensor:
            found: dict[Orders, Tensor] = {}
            for order in sorted(factors, key=sum, reverse=True):
                if order not in found:
                    found |= self._jet(flat, order, point)[1]
            return torch.stack([found[order] for order in factors]) @ scales

        self.prepare(weights, points)
        scales = torch.stack(list(factors.values()), dim=1)
        if self._can_vmap:
            try:
                rows: Tensor = torch.func.vmap(torch.func.grad(total), in_dims=(None, 0, 0))(weights, points, scales)
                return rows
            except RuntimeError:  # It branches on its input, changes a buffer, or has its own backward pass.
                self._can_vmap = False
        flat = weights.detach().requires_grad_()
        totals = (
            torch.cat(self.derivatives(flat, point[None], list(factors))) @ own
            for point, own in zip(points, scales, strict=True)
        )
        return torch.stack([torch.autograd.grad(each, flat, materialize_grads=True)[0] for each in totals])
