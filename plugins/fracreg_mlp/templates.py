"""Build a user's module so that a seed repeats, and refuse one that is no function of single points."""

import copy
import hashlib
import inspect
from collections.abc import Sequence
from functools import partial

import torch
from torch import nn

from fracreg.api import Factory, Interval, StudyError
from fracreg.components.factories import seeded
from fracreg_mlp.module import ModuleNetwork, flat_weights, trainable

_TEMPLATE_SEED = 0
"""Every seed shares the buffers that this one draws, so the weights alone tell the seeds' networks apart."""
_TRIAL_POINTS = 7
_SAME = 1e-6
"""The share by which a value may differ between two calls. A module may round to float32 inside."""
_INPUT_NAMES = ("inputs", "n_inputs", "num_inputs", "in_features", "input_dim", "in_dim")
"""A first argument with one of these names gets the number of coordinates, even if it has a default."""


def _arguments(factory: Factory, inputs: int) -> tuple[int, ...]:
    if (count := factory.required_arguments()) > 2:
        raise StudyError(
            f"basis.module = {factory} needs {count} arguments, and may take none, (inputs) or (inputs, outputs). "
            "Wrap it in a function that gives the others."
        )
    if not count and next(iter(inspect.signature(factory.code).parameters), "") in _INPUT_NAMES:
        count = 1
    return (inputs, 1)[:count]


def build_module(factory: Factory, inputs: int, seed: int) -> nn.Module:
    """The module with dropout off. An instance is copied, so it starts from its own parameters and keeps them."""
    with seeded(seed):
        is_instance = isinstance(factory.code, nn.Module)
        module = copy.deepcopy(factory.code) if is_instance else factory.code(*_arguments(factory, inputs))
        if not isinstance(module, nn.Module):
            raise StudyError(f"basis.module = {factory} must give a torch.nn.Module, not a {type(module).__name__}.")
        module.eval()
        if lazy := [each for each in module.parameters() if nn.parameter.is_lazy(each)]:
            module(torch.zeros(1, inputs, dtype=lazy[0].dtype, device=lazy[0].device))
    return module


def module_network(factory: Factory, intervals: Sequence[Interval]) -> ModuleNetwork:
    """All the networks of one process share a template, even if the constructor draws numbers that no seed repeats."""
    build = partial(build_module, factory, len(intervals))
    if len(intervals) not in factory.made:
        factory.made[len(intervals)] = build(_TEMPLATE_SEED)
    return ModuleNetwork(factory.made[len(intervals)], build, intervals)


def try_module(factory: Factory, inputs: int) -> None:
    """Raise StudyError unless the module can serve. Its hash is then that of its form, its weights and its values."""
    try:
        network = module_network(factory, [Interval(-1, 1, 0)] * inputs)
        values = _trial_values(factory, network, inputs)
    except StudyError:
        raise
    except Exception as error:
        raise StudyError(
            f"basis.module = {factory} must map a tensor of shape (points, {inputs}) to one of shape (points, 1), "
            f"but it raised {type(error).__name__}: {error}"
        ) from error
    numbers = torch.cat([flat_weights(network.template), values]).numpy().tobytes()
    form = repr((network.parameters, [type(each).__name__ for each in network.template.modules()]))
    factory.digest = hashlib.sha256(form.encode() + numbers).hexdigest()[:24]


def _trial_values(factory: Factory, network: ModuleNetwork, inputs: int) -> torch.Tensor:
    parameters = trainable(network.template).values()
    if not parameters or any(each.is_complex() for each in parameters):
        raise StudyError(f"basis.module = {factory} needs parameters to train, and all of them real.")
    generator = torch.Generator().manual_seed(_TEMPLATE_SEED)
    points = 2 * torch.rand(_TRIAL_POINTS, inputs, generator=generator, dtype=torch.float64) - 1
    # A last layer that starts at 0 would hide all that comes before it.
    weights = flat_weights(network.template)
    weights += torch.randn(len(weights), generator=generator, dtype=torch.float64) / len(weights) ** 0.5
    with seeded(_TEMPLATE_SEED):
        together = network.outputs(weights, points).detach()
        if together.shape not in ((len(points),), (len(points), 1)):
            raise StudyError(
                f"basis.module = {factory} must give one value for each point, but {len(points)} points gave the shape "
                f"{tuple(together.shape)}. Each unknown gets a module of its own."
            )
        values = together.flatten()
        fewer = network.forward(weights, points[1:]).detach()
    if (values[1:] - fewer).abs().max() > _SAME * values.abs().max():
        raise StudyError(
            f"basis.module = {factory} gives a value that depends on the other points, or on chance. "
            "Each row of its output must follow from the same row of its input alone."
        )
    return values
