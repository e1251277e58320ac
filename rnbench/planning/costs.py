"""What a fit will take, in time and memory, before anything is trained."""

import json
from dataclasses import dataclass

from rnbench.data.dataset import Dataset
from rnbench.errors import InputError, describe
from rnbench.planning.fits import Recipe

# One AVX-512 core. Only ratios matter to the schedule; estimates are scaled by a measurement.
_FLOPS, _SECONDS_PER_WEIGHT, _SECONDS_PER_STEP = 200e9, 0.35e-9, 1e-4
# An estimator that blends others costs about this many baselines.
_CANDIDATES = {"auto": 15}
# Larger networks are not built to find out what they are made of.
_LARGEST_INSPECTED = 200e6


@dataclass(frozen=True)
class Cost:
    seconds: float
    memory: int  # bytes, with the fit's rows
    hot_memory: int = 0  # bytes that every step touches
    stackable: bool = False


@dataclass(frozen=True)
class _Architecture:
    weights: int
    products: int  # multiply-adds for one sample
    activations: int  # values kept for one sample
    stackable: bool


class Costs:
    """Builds each architecture once."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, ...], _Architecture] = {}

    def of(self, recipe: Recipe, dataset: Dataset, rows: int) -> Cost:
        _, channels, lines = dataset.X.shape
        values = (rows + len(dataset.y) + recipe.rows["test"]) * (channels + 4) * lines
        if not recipe.model.network:
            products = rows**2 * channels * lines + 10 * rows**3
            return Cost(
                _CANDIDATES.get(recipe.model.name, 1) * (0.02 + 40 * products / _FLOPS), 8 * (5 * values + 8 * rows**2)
            )
        key = (recipe.model.name, json.dumps(recipe.options, sort_keys=True, default=str), dataset.fingerprint)
        if key not in self._seen:
            self._seen[key] = _inspect(recipe, dataset)
        network, settings = self._seen[key], recipe.settings
        steps = settings.steps(rows)
        seconds = settings.epochs * rows * 6 * network.products / _FLOPS * (1 if network.stackable else 3)
        seconds += steps * (network.weights * _SECONDS_PER_WEIGHT + _SECONDS_PER_STEP)
        hot = 4 * (3 * network.weights + 2 * min(settings.batch, rows) * network.activations)
        return Cost(seconds + 0.05, 2 * hot + 24 * values + 64 * steps, hot, network.stackable)


def _inspect(recipe: Recipe, dataset: Dataset) -> _Architecture:
    import torch

    from rnbench.training import stages
    from rnbench.training.stack import stacked_layout

    _, channels, lines = dataset.X.shape
    try:
        with torch.random.fork_rng(devices=[]):
            with torch.device("meta"):
                module = recipe.model.call(options=recipe.options, channels=channels, lines=lines, freq=dataset.freq)
            weights = sum(weight.numel() for weight in module.parameters())
            layout = None
            if type(module) is torch.nn.Sequential and weights < _LARGEST_INSPECTED:
                module = recipe.model.call(options=recipe.options, channels=channels, lines=lines, freq=dataset.freq)
                layout = stacked_layout(module, channels, lines)
    except Exception as error:
        if recipe.model.built_in:
            raise InputError(
                f"{recipe.model.name} cannot be built with {dict(recipe.options) or 'this data'}: {describe(error)}. "
                "Change its settings, or leave it out with --models."
            ) from error
        # A plugin's own error is stored with its fits, and the other models still run.
        weights, layout = 0, None
    if layout is None:
        return _Architecture(weights, min(weights, 50_000) * lines + weights, 256 * lines, stackable=False)
    products = activations = 0
    for stage, last, shape in layout:
        own = sum(weight.numel() for weight in module[last].parameters())
        products += own if issubclass(stage, stages.Dense) else own * shape[-1]
        activations += shape.numel() + (6 * module[last].lstm.hidden_size * shape[-1] if stage is stages.LSTM else 0)
    return _Architecture(weights, products, activations, stackable=True)
