"""What a network's fit will take, in time and memory, before anything is trained."""

from functools import partial

import torch

from rnbench.data import Schema
from rnbench.models.contract import FLOPS, Cost, Recipe
from rnbench.training import stages
from rnbench.training.modules import mapping_fault
from rnbench.training.networks import build
from rnbench.training.stack import stacked_layout
from rnbench.utils.errors import InputError, describe

_SECONDS_PER_WEIGHT, _SECONDS_PER_STEP = 0.35e-9, 1e-4
# Larger networks are not built to find out what they are made of.
_LARGEST_INSPECTED = 200e6
# Trying out a stack holds several copies of the network, on the machine that plans the study.
_LARGEST_MAPPED = 20_000_000


def network_cost(recipe: Recipe, schema: Schema, rows: int) -> Cost:
    weights, products, activations, stackable = _inspect(recipe, schema)
    settings, steps = recipe.settings, recipe.settings.steps(rows)
    seconds = settings.epochs * rows * 6 * products / FLOPS * (1 if stackable else 3)
    seconds += steps * (weights * _SECONDS_PER_WEIGHT + _SECONDS_PER_STEP)
    hot = 4 * (3 * weights + 2 * min(settings.batch, rows) * activations)
    return Cost(seconds + 0.05, 2 * hot + 64 * steps, hot, stackable)


def why_not_mapped(recipe: Recipe, schema: Schema) -> str:
    """Why a network's fits cannot train together through `torch.func`, or nothing if they can."""
    if _inspect(recipe, schema)[0] > _LARGEST_MAPPED:
        return f"it has over {_LARGEST_MAPPED:,} weights"
    make = partial(build, recipe.learner.model, recipe.options, schema)
    return mapping_fault(make, len(schema.channels), len(schema.freq))


def _inspect(recipe: Recipe, schema: Schema) -> tuple[int, int, int, bool]:
    """A network's weights, the multiply-adds and the values kept for one sample, and whether it stacks."""
    model, channels, lines = recipe.learner.model, len(schema.channels), len(schema.freq)
    make = partial(
        model.call,
        options=recipe.options,
        channels=channels,
        lines=lines,
        freq=schema.freq.copy(),
        targets=len(schema.targets),
    )
    try:
        with torch.random.fork_rng(devices=[]):
            with torch.device("meta"):
                module = make()
            weights, layout = sum(weight.numel() for weight in module.parameters()), None
            if type(module) is torch.nn.Sequential and weights < _LARGEST_INSPECTED:
                layout = stacked_layout(module := make(), channels, lines)
    except Exception as error:
        if model.built_in:
            raise InputError(
                f"{model.name} cannot be built with {dict(recipe.options)}: {describe(error)}. "
                "Change its settings, or leave it out with --models."
            ) from error
        # A plugin's own error is stored with its fits, and the other models still run.
        weights, layout = 0, None
    if layout is None:
        return weights, min(weights, 50_000) * lines + weights, 256 * lines, False
    products = activations = 0
    for stage, last, shape in layout:
        own = sum(weight.numel() for weight in module[last].parameters())
        products += own if issubclass(stage, stages.Dense) else own * shape[-1]
        activations += shape.numel() + (4 * module[last].lstm.hidden_size * shape[-1] if stage is stages.LSTM else 0)
    return weights, products, activations, True
