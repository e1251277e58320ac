"""Estimates the time and memory that training a network will take, before anything is trained.

The scheduler uses the estimates to balance its jobs, to decide how many fits train together in a fit batch, and to
refuse a fit that would not fit in memory. They are rough: the duration that users are told is scaled by a measurement.

A fit is one network trained on one training set, and a job is the work that one worker is given. A `Recipe` is a model
with all its settings. `CORE_FLOPS` is the assumed speed of one core, in operations per second. A `LayerMatch` describes
one known layer: its batched class, its position in the `nn.Sequential`, and the shape of one sample of its input. A
target is a channel to predict, usually a microphone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from rnbench.data import Schema
from rnbench.models.contract import CORE_FLOPS, Cost, Recipe
from rnbench.training.batched_layers import BatchedDense, BatchedLSTM
from rnbench.training.fit_batch import LayerMatch, match_layers
from rnbench.training.generic_modules import find_vmap_problem
from rnbench.training.networks import build, call_factory, count_parameters
from rnbench.utils.errors import InputError, describe_error

# A multiply-add is two operations, and training does three for each one of the forward pass: that one, one for the
# input's gradient, and one for the weight's.
_OPERATIONS_PER_MULTIPLY_ADD = 6
# Rough costs on one core.
_GENERIC_MODULE_SLOWDOWN = 3  # of a network that runs in PyTorch, against one that runs in the compiled kernels
_UPDATE_SECONDS_PER_WEIGHT = 0.35e-9  # for the optimiser, in each step
_OVERHEAD_SECONDS_PER_STEP = 1e-4
_SETUP_SECONDS = 0.05  # once for each fit
_BYTES_PER_STEP = 64  # for the optimiser's schedule, which has four coefficients for each step
_FLOAT32_BYTES = 4

# Guesses for a network whose layers are not known: up to this many weights are applied at every spectral line, as in a
# convolution or a recurrent layer, and this many activations are kept for each line.
_GUESSED_MAX_SHARED_WEIGHTS = 50_000
_GUESSED_ACTIVATIONS_PER_LINE = 256

# A network with this many weights (800 MB) is not built in real memory merely to see what its layers are.
_MAX_INSPECTED_WEIGHTS = 200e6
# Testing a network under vmap holds several copies of it, on the machine that plans the study.
_MAX_VMAPPED_WEIGHTS = 20_000_000


@dataclass(frozen=True)
class _NetworkSize:
    """What the cost of a network depends on.

    Attributes:
        weights: The number of weights.
        multiply_adds: The number of multiply-adds in the forward pass of one sample.
        activations: The number of values of one sample that are kept for the backward pass.
        has_known_layers: Whether it is a sequence of layers that batched training supports. If it is not, the two
            numbers above are guesses.
    """

    weights: int
    multiply_adds: int
    activations: int
    has_known_layers: bool


def network_cost(recipe: Recipe, schema: Schema, rows: int) -> Cost:
    """Estimate the cost of one fit on a CPU.

    Args:
        recipe: The model and its settings.
        schema: The input channels, targets and frequencies of the data.
        rows: The number of training rows.

    Returns:
        The time in seconds, the memory in bytes, the part of that memory that every step touches (the working set),
        and whether several such fits can train at once.
    """
    size = _network_size(recipe, schema)
    settings = recipe.settings
    steps = settings.steps(rows)

    arithmetic_seconds = settings.epochs * rows * _OPERATIONS_PER_MULTIPLY_ADD * size.multiply_adds / CORE_FLOPS
    if not size.has_known_layers:
        arithmetic_seconds *= _GENERIC_MODULE_SLOWDOWN
    update_seconds = steps * (size.weights * _UPDATE_SECONDS_PER_WEIGHT + _OVERHEAD_SECONDS_PER_STEP)

    # A step touches the weights and Adam's two moments, and the minibatch's activations and their gradients.
    minibatch_rows = min(settings.batch, rows)
    working_set = _FLOAT32_BYTES * (3 * size.weights + 2 * minibatch_rows * size.activations)
    return Cost(
        seconds=arithmetic_seconds + update_seconds + _SETUP_SECONDS,
        memory=2 * working_set + _BYTES_PER_STEP * steps,  # the factor allows for copies and temporary arrays
        working_set_bytes=working_set,
        batchable=size.has_known_layers,
    )


def why_not_vmappable(recipe: Recipe, schema: Schema) -> str:
    """Return why a network's fits cannot train together through `torch.func.vmap`, or "" if they can."""
    if _network_size(recipe, schema).weights > _MAX_VMAPPED_WEIGHTS:
        return f"it has over {_MAX_VMAPPED_WEIGHTS:,} weights"
    build_from_seed = partial(build, recipe.learner.model, recipe.options, schema)
    return find_vmap_problem(build_from_seed, len(schema.channels), len(schema.freq))


def _network_size(recipe: Recipe, schema: Schema) -> _NetworkSize:
    """Build a network to find its size, without changing the state of PyTorch's random generator.

    Raises:
        InputError: If a built-in model cannot be built with its settings.
    """
    model = recipe.learner.model
    lines = len(schema.freq)
    matches = None
    try:
        with torch.random.fork_rng(devices=[]):
            with torch.device("meta"):  # allocates no memory, so even a huge network can be counted
                module = call_factory(model, recipe.options, schema)
            weights = count_parameters(module)
            # `match_layers` passes a sample through the layers, so it needs real weights.
            if type(module) is nn.Sequential and weights < _MAX_INSPECTED_WEIGHTS:
                module = call_factory(model, recipe.options, schema)
                matches = match_layers(module, len(schema.channels), lines)
    except Exception as error:
        if model.built_in:
            raise InputError(
                f"{model.name} cannot be built with {dict(recipe.options)}: {describe_error(error)}. "
                "Change its settings, or leave it out with --models."
            ) from error
        # A plugin's error happens again in training. There it is stored with its fits, and the other models still run.
        return _guessed_size(weights=0, lines=lines)
    if matches is None:
        return _guessed_size(weights, lines)
    return _size_of_known_layers(module, matches)


def _guessed_size(weights: int, lines: int) -> _NetworkSize:
    # The shared weights are used at every line, and all weights once more, as in a dense layer.
    multiply_adds = min(weights, _GUESSED_MAX_SHARED_WEIGHTS) * lines + weights
    return _NetworkSize(weights, multiply_adds, _GUESSED_ACTIVATIONS_PER_LINE * lines, has_known_layers=False)


def _size_of_known_layers(sequence: Any, matches: Sequence[LayerMatch]) -> _NetworkSize:
    """Add up the sizes of the layers of an `nn.Sequential`."""
    multiply_adds = 0
    activations = 0
    for match in matches:
        layer = sequence[match.last_index]
        lines = match.input_shape[-1]
        # A dense layer uses each weight once for a sample. Any other layer uses it at every line.
        uses_per_weight = 1 if issubclass(match.batched_type, BatchedDense) else lines
        multiply_adds += count_parameters(layer) * uses_per_weight
        activations += match.input_shape.numel()
        if match.batched_type is BatchedLSTM:
            activations += 4 * layer.lstm.hidden_size * lines  # its four gates
    return _NetworkSize(count_parameters(sequence), multiply_adds, activations, has_known_layers=True)
