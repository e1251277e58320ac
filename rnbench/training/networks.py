"""From a registered model and raw rows to a member of a stack, and from a trained network to predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from rnbench.data.dataset import Array
from rnbench.data.scaling import Scaler
from rnbench.models.layers import Gate
from rnbench.registry import Component
from rnbench.training.settings import Settings
from rnbench.training.trainer import Member, seeded

_PREDICTION_BATCH = 32


def build(model: Component, options: Mapping[str, Any], channels: int, freq: Array, seed: int) -> nn.Module:
    with seeded(seed):
        module = model.call(options=options, channels=channels, lines=len(freq), freq=freq)
        if not isinstance(module, nn.Module):
            raise TypeError(
                f"the factory returned a {type(module).__name__}, not a torch.nn.Module. "
                "Register objects that have fit and predict with @rnbench.estimator"
            )
        with torch.no_grad():
            # Lazy layers draw their weights on their first call.
            shape = tuple(module.eval()(torch.zeros(2, channels, len(freq))).shape)
    if shape != (2, len(freq)):
        raise ValueError(f"it maps a batch of shape {(2, channels, len(freq))} to {shape}, not to {(2, len(freq))}")
    return module.train()


@dataclass(frozen=True)
class ScaledNetwork:
    """A plain module between the scalers of its training rows."""

    module: nn.Module
    x_scaler: Scaler
    y_scaler: Scaler

    @classmethod
    def around(cls, module: nn.Module, X: Array, y: Array, settings: Settings) -> Self:
        return cls(module, Scaler.fit(X, settings.scaling), Scaler.fit(y, settings.scaling))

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

    def member(self, X: Array, y: Array, settings: Settings, seed: int) -> Member:
        return Member(self.module, self.x_scaler.apply(X), y, self.y_scaler, settings, seed)

    @torch.no_grad()
    def predict(self, X: Array) -> Array:
        self.module.eval()
        batches = [self.module(batch).cpu() for batch in self._inputs(X).split(_PREDICTION_BATCH)]
        return self.y_scaler.invert(torch.cat(batches).numpy())

    @torch.no_grad()
    def gate_values(self, X: Array) -> dict[str, Array]:
        """The mean opening of an AFW gate for each channel, if the network starts with one."""
        first = next(self.module.children(), None)
        if not isinstance(self.module, nn.Sequential) or not isinstance(first, Gate):
            return {}
        return {"gate": np.asarray(first.weights(self._inputs(X)).mean((0, 2)).cpu())}

    def _inputs(self, X: Array) -> torch.Tensor:
        return torch.from_numpy(self.x_scaler.apply(X)).to(next(self.module.parameters()).device)
