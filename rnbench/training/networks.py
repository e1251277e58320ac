"""Builds a registered network, and wraps it in the scaling of its training rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from rnbench.data import Array, Dataset, Schema
from rnbench.models.layers import DiagonalGate, Gate
from rnbench.preprocessing.scaling import Scaler, ScalingMode, negligible
from rnbench.registry import Model

_PREDICTION_BATCH = 32


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed PyTorch's own generators, and leave them afterwards as they were."""
    on_gpu = device is not None and device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


def build(model: Model, options: Mapping[str, Any], schema: Schema, seed: int) -> nn.Module:
    """An untrained module that maps `[batch, channels, lines]` to `[batch, targets * lines]`, drawn by `seed`."""
    channels, targets, freq = len(schema.channels), len(schema.targets), schema.freq.copy()
    with seeded(seed):
        module = model.call(options=options, channels=channels, lines=len(freq), freq=freq, targets=targets)
        if not isinstance(module, nn.Module):
            raise TypeError(
                f"the factory returned a {type(module).__name__}, not a torch.nn.Module. "
                "Register objects that have fit and predict with @rnbench.estimator"
            )
        with torch.no_grad():
            # Lazy layers draw their weights on their first call.
            shape = tuple(module.eval()(torch.zeros(2, channels, len(freq))).shape)
    if shape != (wanted := (2, targets * len(freq))):
        raise ValueError(f"it maps a batch of shape {(2, channels, len(freq))} to {shape}, not to {wanted}")
    return module.train()


@dataclass(frozen=True)
class ScaledNetwork:
    """A plain module between the scalers of its training rows."""

    module: nn.Module
    x_scaler: Scaler
    y_scaler: Scaler

    @classmethod
    def around(cls, module: nn.Module, rows: Dataset, scaling: ScalingMode) -> Self:
        each = Scaler.fit(rows.Y, scaling)
        end_to_end = (np.broadcast_to(own, rows.Y.shape[1:]).ravel() for own in (each.low, each.span))
        return cls(module, Scaler.fit(rows.X, scaling, negligible(rows)), Scaler(*end_to_end))

    @classmethod
    def restored(cls, module: nn.Module, state: Mapping[str, Array]) -> Self:
        module.load_state_dict({name: torch.tensor(state[f"module.{name}"]) for name in module.state_dict()})
        return cls(module, *(Scaler(state[f"{side}.low"], state[f"{side}.span"]) for side in "xy"))

    def state(self) -> dict[str, Array]:
        """The weights and the scaling, for `restored`."""
        state = {f"module.{name}": tensor.cpu().numpy() for name, tensor in self.module.state_dict().items()}
        for side, scaler in (("x", self.x_scaler), ("y", self.y_scaler)):
            state |= {f"{side}.low": scaler.low, f"{side}.span": scaler.span}
        return state

    @property
    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.module.parameters())

    @torch.no_grad()
    def predict(self, samples: Dataset) -> Array:
        self.module.eval()
        batches = [self.module(batch).cpu() for batch in self._inputs(samples).split(_PREDICTION_BATCH)]
        return self.y_scaler.invert(torch.cat(batches).numpy())

    @torch.no_grad()
    def gate_values(self, samples: Dataset) -> dict[str, Array]:
        """The mean opening of an AFW gate for each channel, if the network starts with one."""
        first = next(self.module.children(), None)
        if not isinstance(self.module, nn.Sequential) or not isinstance(first, Gate | DiagonalGate):
            return {}
        return {"gate": np.asarray(first.weights(self._inputs(samples)).mean((0, 2)).cpu())}

    def _inputs(self, samples: Dataset) -> torch.Tensor:
        return torch.from_numpy(self.x_scaler.apply(samples.X)).to(next(self.module.parameters()).device)
