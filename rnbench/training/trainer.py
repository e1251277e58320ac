"""The training loop of every neural network, on every device.

A `Trainer` trains a fit batch: a group of fits, each of which is one network with its own training set and seed. All
tensors have a leading axis `fits`. A minibatch is a tensor [fits, batch] of indices into the `fits * rows` training
rows, so each fit visits its own rows in its own order.

The trainer picks the fastest way to run the networks. A sequence of known layers becomes a `FitBatch`, and any other
module is run by `generic_modules.py`. On a CPU, the numba kernels in `backends/numba/` are used by default.

A dataset's `X` holds the input spectra [rows, channels, lines], where a line is one frequency. Its `Y` holds the
spectra to predict [rows, targets, lines], where a target is usually a microphone. `context` is the state that the
layers share: the dropout seeds, the count of steps, and whether dropout is on. A network or loss is `capturable` if its
step can be recorded as a CUDA graph, which replays all its GPU operations with one launch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rnbench.data import Array, Dataset
from rnbench.registry import Component
from rnbench.training.batched_layers import TrainingContext
from rnbench.training.cuda_graphs import GraphedStep
from rnbench.training.early_stopping import EarlyStopping
from rnbench.training.fit_batch import FitBatch, TrainableNetworks, match_layers
from rnbench.training.generic_modules import SingleModule, VmappedModules
from rnbench.training.losses import TrainingTargets, make_loss
from rnbench.training.networks import ScaledNetwork, seeded
from rnbench.training.optimizer import Optimizer
from rnbench.training.settings import Settings
from rnbench.utils.digests import derive_seed


@dataclass(frozen=True)
class FitSetup:
    """All that is needed to train one network.

    Attributes:
        network: The untrained network, with its scalers.
        train: The training set.
        settings: The training settings.
        seed: The seed of the order of rows and of the dropout masks.
        validation: The validation set for early stopping, or None to train for all epochs.
    """

    network: ScaledNetwork
    train: Dataset
    settings: Settings
    seed: int
    validation: Dataset | None = None


def epoch_row_order(seed: int, epoch: int, rows: int) -> Array:
    """Return the random order in which a fit visits its training rows in one epoch."""
    return np.random.default_rng([seed, epoch]).permutation(rows)


class Trainer:
    """Trains several fits together, with the same results as training each of them alone.

    Call `train_epoch` until `finished` is true, and then call `unstack`.

    Args:
        fits: The fits. They must share the architecture, loss, kind of optimiser, number of training rows, minibatch
            size and number of epochs. Either all of them have a validation set, or none has.
        loss: The registry's record of the loss function, from which `make_loss` builds it.
        device: The PyTorch device.
        compiled: Whether a CPU uses the numba kernels. Otherwise it runs PyTorch operations, as a GPU does.

    Attributes:
        settings: The first fit's settings, of which the trainer reads only those that all fits share.
        rows: The number of training rows of each fit.
        all_rows: The indices of all training rows, [fits, rows].
        epoch: The number of epochs completed.
        network: The networks of all fits.
        X: The scaled training inputs, [fits, rows, ...].
        epoch_means: The loss and its diagnostics, accumulated over the current epoch, [fits, 1 + diagnostics].
            Diagnostics are further values that a loss reports, such as each of its terms.
        history: The `epoch_means` of every epoch, [epochs, fits, 1 + diagnostics].
        graphed_steps: On a GPU, a CUDA graph for each size of minibatch. An epoch's last minibatch may be smaller.
        kernel_problem: Why faster GPU kernels were rejected, if they were.
    """

    def __init__(self, fits: Sequence[FitSetup], loss: Component, device: str = "cpu", compiled: bool = True) -> None:
        self.device = torch.device(device)
        self.settings = fits[0].settings
        self.seeds = [fit.seed for fit in fits]
        self.rows = len(fits[0].train.X)
        self.all_rows = torch.arange(len(fits) * self.rows, device=device).view(len(fits), self.rows)
        self.epoch = 0
        self.kernel_problem = ""

        dropout_seeds = [derive_seed(seed, "dropout") >> 1 for seed in self.seeds]  # the masks need seeds below 2^62
        self.context = TrainingContext(
            seeds=torch.tensor(dropout_seeds, device=device),
            step=torch.zeros(1, dtype=torch.int64, device=device),
        )
        self.network = self._combine_networks(fits, use_numba=compiled and self.device.type == "cpu")
        self.X = self._scaled_inputs(fits, [fit.train for fit in fits])
        self.loss = make_loss(loss, self.settings.loss.options, self._training_targets(fits), self.network.einn_kernel)
        self.optimizer = Optimizer(self.network.weights, [fit.settings for fit in fits], self.rows, self.context.step)
        self.epoch_means = torch.zeros(len(fits), 1 + len(self.loss.diagnostic_names), device=device)
        self.history = self.epoch_means.new_zeros(self.settings.epochs, *self.epoch_means.shape)
        self.graphed_steps = self._make_graphed_steps()

        self.early_stopping = self._make_early_stopping(fits)
        if self.early_stopping is not None:
            self.validation_X = self._scaled_inputs(fits, self.early_stopping.padded_sets)
        if self.loss.needs_initial_predictions:
            self.loss.initialise(self.evaluate(self.all_rows), self.all_rows)

    @property
    def path(self) -> str:
        """The name of the implementation that took the steps, such as "numba" or "triton with CUDA graphs"."""
        captured = [graphed.graph is not None for graphed in self.graphed_steps.values()]
        if captured and all(captured):
            return f"{self.network.path} with CUDA graphs"
        return self.network.path

    @property
    def fallback(self) -> str:
        """Why a slower implementation than the intended one was used, in words for the user. Empty if none was."""
        reasons = [self.kernel_problem, *(graphed.failure for graphed in self.graphed_steps.values())]
        distinct_reasons = dict.fromkeys(reason for reason in reasons if reason)
        return ", and ".join(distinct_reasons)

    @property
    def finished(self) -> bool:
        """Whether all epochs are done, or all fits have stopped early."""
        if self.epoch == self.settings.epochs:
            return True
        return self.early_stopping is not None and self.early_stopping.all_stopped(self.epoch)

    @property
    def kept_epochs(self) -> list[int]:
        """For each fit, the number of epochs that produced the weights which `unstack` gives it."""
        if self.early_stopping is None:
            return [self.epoch] * len(self.seeds)
        return self.early_stopping.best_epochs.tolist()

    def step(self, minibatch: Tensor) -> None:
        """Take one optimiser step for every fit, on the rows with the indices `minibatch` [fits, batch]."""
        prediction = self.network(self.X, minibatch)
        values, loss_gradient = self.loss.value_and_gradient(prediction.detach(), minibatch)
        self.network.backward(prediction, loss_gradient)
        self.network.update_weights(self.optimizer)
        self.context.step += 1
        # Each minibatch counts by its share of the rows, so the sum over an epoch is the mean.
        self.epoch_means.add_(values, alpha=minibatch.shape[1] / self.rows)

    def train_epoch(self) -> None:
        """Train on every row once, and then update the history and the early stopping."""
        minibatches = self._shuffled_minibatches()
        self.epoch_means.zero_()
        # A generic module may have layers that draw from PyTorch's generators. A capturable network has none.
        # Only a module that trains alone may draw from them, so the first fit's seed is enough.
        generator_device = None if self.network.capturable else self.device
        # A fit that diverges is reported by its NaNs, not by NumPy's warnings.
        with seeded(derive_seed(self.seeds[0], self.epoch), generator_device), np.errstate(all="ignore"):
            for minibatch in minibatches:
                if self.graphed_steps:
                    self.graphed_steps[minibatch.shape[1]](self.step, minibatch)
                else:
                    self.step(minibatch)
        self.history[self.epoch] = self.epoch_means
        self.epoch += 1
        if self.early_stopping is not None:
            self.early_stopping.record_epoch(self.epoch, self._validation_errors(self.early_stopping))

    @torch.no_grad()
    def evaluate(self, rows: Tensor, X: Tensor | None = None) -> Tensor:
        """Predict with the current weights and without dropout.

        Args:
            rows: The indices of the rows to predict, [fits, count].
            X: The scaled inputs that the indices refer to. The default is the training inputs.

        Returns:
            The scaled predictions, [fits, count, targets * lines].
        """
        inputs = self.X if X is None else X
        self.context.training = False
        predictions = [self.network(inputs, minibatch) for minibatch in self.split_into_minibatches(rows)]
        self.context.training = True
        return torch.cat(predictions, dim=1)

    def split_into_minibatches(self, rows: Tensor) -> Sequence[Tensor]:
        """Split row indices [fits, count] into consecutive minibatches. The last one may be smaller."""
        minibatches: Sequence[Tensor] = rows.split(self.settings.batch, dim=1)
        return minibatches

    def curves(self) -> list[dict[str, Array]]:
        """Return each fit's training curves: the mean loss and diagnostics in each of its `kept_epochs`, by name."""
        names = ("loss", *self.loss.diagnostic_names)
        histories = self.history.permute(1, 2, 0).cpu().numpy()  # [fits, names, epochs]
        return [
            dict(zip(names, history[:, :epochs], strict=True))
            for history, epochs in zip(histories, self.kept_epochs, strict=True)
        ]

    def unstack(self) -> None:
        """Copy the trained weights into each fit's module: the last weights, or with early stopping the best."""
        if self.early_stopping is not None:
            self.early_stopping.restore_best_weights()
        self.network.unstack()

    def state_dict(self) -> dict[str, Tensor]:
        """Return a copy of all that a new trainer of the same fits needs to continue exactly from here."""
        return {
            str(index): tensor.detach().to("cpu", copy=True).contiguous()
            for index, tensor in enumerate(self._state_tensors())
        }

    @torch.no_grad()
    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Continue from the result of another trainer's `state_dict`."""
        for index, tensor in enumerate(self._state_tensors()):
            tensor.copy_(state[str(index)])
        # The epoch is not stored, since it follows from the number of steps taken.
        self.epoch = int(self.context.step) * self.settings.epochs // self.settings.steps(self.rows)

    def _state_tensors(self) -> list[Tensor]:
        """Return every tensor that changes during training. Checkpoints identify them by their position here."""
        return [
            self.context.step,
            self.history,
            self.epoch_means,
            *self.network.state(),
            *self.optimizer.moments.values(),
            *self.loss.state(),
            *(self.early_stopping.state() if self.early_stopping else []),
        ]

    def _shuffled_minibatches(self) -> Sequence[Tensor]:
        order = torch.from_numpy(np.stack([epoch_row_order(seed, self.epoch, self.rows) for seed in self.seeds]))
        if self.device.type == "cuda":
            # From pinned memory, the copy to the GPU does not make the CPU wait.
            order = order.pin_memory().to(self.device, non_blocking=True)
        return self.split_into_minibatches(self.all_rows.gather(1, order))

    def _validation_errors(self, early_stopping: EarlyStopping) -> Tensor:
        with np.errstate(all="ignore"):
            return early_stopping.validation_errors(self.evaluate(early_stopping.all_rows, self.validation_X))

    def _combine_networks(self, fits: Sequence[FitSetup], use_numba: bool) -> TrainableNetworks:
        """Choose how to run the fits' networks. numba is slow to import, so it is imported only when it is used."""
        modules = [fit.network.module for fit in fits]
        _, channels, lines = fits[0].train.X.shape
        matches = match_layers(modules[0], channels, lines)
        if matches:
            return self._fit_batch_class(use_numba)(modules, matches, self.context)
        if len(modules) > 1:
            # The caller has already tested that this network trains correctly under `torch.func.vmap`.
            return VmappedModules(modules, self.context)
        if use_numba:
            from rnbench.training.backends.numba.fit_batch import NumbaSingleModule

            return NumbaSingleModule(modules[0], self.context)
        return SingleModule(modules[0], self.context)

    def _fit_batch_class(self, use_numba: bool) -> type[FitBatch]:
        """Return the class that runs a sequence of known layers. The trainer with Triton kernels overrides this."""
        if use_numba:
            from rnbench.training.backends.numba.fit_batch import NumbaFitBatch

            return NumbaFitBatch
        return FitBatch

    def _scaled_inputs(self, fits: Sequence[FitSetup], datasets: Sequence[Dataset]) -> Tensor:
        """Scale each dataset's inputs with its fit's scaler, and join them as [fits, rows, ...] on the device."""
        inputs = []
        for fit, dataset in zip(fits, datasets, strict=True):
            scaled = torch.from_numpy(fit.network.x_scaler.apply(dataset.X))
            inputs.append(self.network.to_input_layout(scaled))
        return torch.stack(inputs).contiguous().to(self.device)

    def _training_targets(self, fits: Sequence[FitSetup]) -> TrainingTargets:
        scalers = [fit.network.y_scaler for fit in fits]
        unscaled = np.stack([fit.train.Y.reshape(self.rows, -1) for fit in fits])
        scaled = np.stack([scaler.apply(spectra) for scaler, spectra in zip(scalers, unscaled, strict=True)])
        return TrainingTargets(
            scaled=torch.from_numpy(scaled).to(self.device),
            unscaled=unscaled,
            low=np.stack([scaler.low for scaler in scalers])[:, None],
            span=np.stack([scaler.span for scaler in scalers])[:, None],
            target_count=len(fits[0].train.targets),
        )

    def _make_graphed_steps(self) -> dict[int, GraphedStep]:
        if not (self.device.type == "cuda" and self.network.capturable and self.loss.capturable):
            return {}
        sizes = {minibatch.shape[1] for minibatch in self.split_into_minibatches(self.all_rows)}
        return {size: GraphedStep(self.network.weights) for size in sizes}

    def _make_early_stopping(self, fits: Sequence[FitSetup]) -> EarlyStopping | None:
        validation_sets = [fit.validation for fit in fits if fit.validation is not None]
        if not validation_sets:
            return None
        target_scalers = [fit.network.y_scaler for fit in fits]
        patience = [fit.settings.early_stopping for fit in fits]
        return EarlyStopping(validation_sets, target_scalers, patience, self.network.state())
