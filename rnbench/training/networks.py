"""What happens to a network before and after training: building it, scaling its data, predicting and saving.

`build` calls a registered model's factory. `ScaledNetwork` joins the resulting PyTorch module with the scalers of its
inputs and targets, so that it predicts spectra in the unit of the data.

A factory is the function that makes a model. A `Schema` describes the data: its input `channels`, its `targets` (the
spectra to predict, usually microphones) and the frequencies `freq` of its lines in Hz. A dataset's `X` is
[rows, channels, lines], and its `Y` is [rows, targets, lines]. A `Scaler` computes (values - low) / span. A row is one
sample: a measurement of a vehicle, or a synthetic one from augmentation.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from rnbench.data import Array, Dataset, Schema
from rnbench.models.layers import DiagonalGate, Gate
from rnbench.preprocessing.scaling import Scaler, ScalingMode, training_resolution
from rnbench.registry import Model

# The number of rows predicted at once. More rows need more memory, and fewer need more calls.
_PREDICTION_BATCH_ROWS = 32


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed PyTorch's global generator within a `with` block, and restore its previous state afterwards.

    Args:
        seed: The seed.
        device: If it is a CUDA device, its generator is seeded as well as the CPU's.
    """
    on_gpu = device is not None and device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


def call_factory(model: Model, options: Mapping[str, Any], schema: Schema) -> Any:
    """Call a model's factory with its options and the sizes of the data, and return the result unchecked."""
    # The factory gets all options, but only those of the other arguments that its signature names.
    return model.call(
        options=options,
        channels=len(schema.channels),
        lines=len(schema.freq),
        freq=schema.freq.copy(),
        targets=len(schema.targets),
    )


def build(model: Model, options: Mapping[str, Any], schema: Schema, seed: int) -> nn.Module:
    """Build an untrained network, and check the shape of its output.

    Args:
        model: The registered model.
        options: Keyword arguments for its factory.
        schema: The input channels, targets and frequencies of the data.
        seed: The seed of the initial weights.

    Returns:
        A module in training mode that maps [batch, channels, lines] to [batch, targets * lines].

    Raises:
        TypeError: If the factory does not return a module.
        ValueError: If the module's output has another shape.
    """
    lines = len(schema.freq)
    # The test uses a minibatch of two rows.
    input_shape = (2, len(schema.channels), lines)
    expected_shape = (2, len(schema.targets) * lines)
    with seeded(seed):
        module = call_factory(model, options, schema)
        if not isinstance(module, nn.Module):
            raise TypeError(
                f"the factory returned a {type(module).__name__}, not a torch.nn.Module. "
                "Register objects that have fit and predict with @rnbench.estimator"
            )
        # Lazy layers draw their weights on their first call, so that call must be seeded too.
        with torch.no_grad():
            output_shape = tuple(module.eval()(torch.zeros(input_shape)).shape)
    if output_shape != expected_shape:
        raise ValueError(f"it maps a batch of shape {input_shape} to {output_shape}, not to {expected_shape}")
    return module.train()


def count_parameters(module: nn.Module) -> int:
    """Return the number of values in a module's parameters, whether or not they are frozen."""
    return sum(weight.numel() for weight in module.parameters())


@dataclass(frozen=True)
class ScaledNetwork:
    """A network together with the scaling of its inputs and targets. It is the predictor of a trained network.

    Attributes:
        module: The network, which takes and returns scaled values.
        x_scaler: The scaler of the inputs [rows, channels, lines].
        y_scaler: The scaler of the concatenated target spectra [rows, targets * lines].
    """

    module: nn.Module
    x_scaler: Scaler
    y_scaler: Scaler

    @classmethod
    def with_fitted_scalers(cls, module: nn.Module, rows: Dataset, scaling: ScalingMode) -> Self:
        """Fit the scalers to a dataset, usually the training set, and join them with a module."""
        target_scaler = Scaler.fit(rows.Y, scaling)
        # The network's output is flat, so the scaler is expanded to one `low` and `span` for each target and line.
        targets_and_lines = rows.Y.shape[1:]
        y_scaler = Scaler(
            np.broadcast_to(target_scaler.low, targets_and_lines).ravel(),
            np.broadcast_to(target_scaler.span, targets_and_lines).ravel(),
        )
        # The resolution is the smallest spread of an input that is a real difference. It is assumed from the unit (at
        # most 0.3 dB for a level), not measured. A smaller spread is not magnified.
        x_scaler = Scaler.fit(rows.X, scaling, training_resolution(rows))
        return cls(module, x_scaler, y_scaler)

    @classmethod
    def restored(cls, module: nn.Module, state: Mapping[str, Array]) -> Self:
        """Load a saved `state` into an untrained module of the same architecture."""
        module.load_state_dict({name: torch.tensor(state[f"module.{name}"]) for name in module.state_dict()})
        x_scaler = Scaler(state["x.low"], state["x.span"])
        y_scaler = Scaler(state["y.low"], state["y.span"])
        return cls(module, x_scaler, y_scaler)

    def state(self) -> dict[str, Array]:
        """Return the weights and the scalers as named arrays, which a model file stores."""
        weights = {f"module.{name}": tensor.cpu().numpy() for name, tensor in self.module.state_dict().items()}
        return weights | {
            "x.low": self.x_scaler.low,
            "x.span": self.x_scaler.span,
            "y.low": self.y_scaler.low,
            "y.span": self.y_scaler.span,
        }

    @torch.no_grad()
    def predict(self, dataset: Dataset) -> Array:
        """Return the predicted spectra in the unit of the data, [rows, targets * lines]."""
        self.module.eval()
        minibatches = self._scaled_inputs(dataset).split(_PREDICTION_BATCH_ROWS)
        scaled_predictions = torch.cat([self.module(minibatch).cpu() for minibatch in minibatches])
        return self.y_scaler.invert(scaled_predictions.numpy())

    @torch.no_grad()
    def gate_values(self, dataset: Dataset) -> dict[str, Array]:
        """Return the mean weight that the network's input gate gives to each channel of a dataset.

        Returns:
            `{"gate": values}`, where the values [channels] lie between 0 and 1. It is empty unless the network is an
            `nn.Sequential` that starts with an adaptive feature weighting gate.
        """
        first_layer = next(self.module.children(), None)
        if not isinstance(self.module, nn.Sequential) or not isinstance(first_layer, Gate | DiagonalGate):
            return {}
        # A gate multiplies each input value by a learnt weight. These weights are [rows, channels, lines].
        gate_weights = first_layer.weights(self._scaled_inputs(dataset))
        return {"gate": np.asarray(gate_weights.mean((0, 2)).cpu())}

    def _scaled_inputs(self, dataset: Dataset) -> torch.Tensor:
        device = next(self.module.parameters()).device
        return torch.from_numpy(self.x_scaler.apply(dataset.X)).to(device)
