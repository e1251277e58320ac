"""Early stopping for many fits (networks) that train together.

A fit cannot leave its group, so all fits train until the last one has run out of patience. Each fit keeps a copy of its
best weights, which no longer changes once its own patience has run out. Its result is therefore the same as if it had
trained alone.

A dataset's `Y` holds the spectra to predict, [rows, targets, lines], where a target is usually a microphone and a line
is one frequency. The networks predict scaled values, (Y - low) / span, with the `low` and `span` of the fit's scaler. A
row is one sample: a measurement of a vehicle, or a synthetic one from augmentation.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rnbench.data import Dataset
from rnbench.preprocessing.scaling import Scaler


class EarlyStopping:
    """Tracks each fit's validation error, and keeps the weights of its best epoch.

    Args:
        validation_sets: The validation rows of each fit. Their number may differ between fits. A target that is NaN
            was not measured, and is not scored. A fit with no measured target never stops, and keeps its last weights.
        target_scalers: The scaler of each fit's targets.
        patience: For each fit, the number of consecutive epochs without a lower error after which it stops.
        weights: The live weights and buffers of the networks. With several fits, each is [fits, ...].

    Attributes:
        padded_sets: The validation sets, with rows repeated so that all have the same length.
        all_rows: The indices of all padded rows, [fits, rows]. They count through the rows of all fits in turn.
        best_epochs: For each fit, the epoch with the lowest error so far, counted from 1.
    """

    def __init__(
        self,
        validation_sets: Sequence[Dataset],
        target_scalers: Sequence[Scaler],
        patience: Sequence[int],
        weights: Sequence[Tensor],
    ) -> None:
        fits = len(validation_sets)
        rows = max(len(validation) for validation in validation_sets)
        device = weights[0].device

        self.padded_sets: list[Dataset] = []
        value_weights = []
        offset_targets = []
        for validation, scaler in zip(validation_sets, target_scalers, strict=True):
            padded = validation.take(np.arange(rows) % len(validation))
            self.padded_sets.append(padded)
            targets = padded.Y.reshape(rows, -1)
            # Repeated rows and missing targets get a weight of zero in the mean.
            is_scored = ~np.isnan(targets) & (np.arange(rows) < len(validation))[:, None]
            value_weights.append(is_scored / max(is_scored.sum(), 1))
            offset_targets.append(np.nan_to_num(targets - scaler.low))
        spans = np.stack([scaler.span for scaler in target_scalers])

        self.all_rows = torch.arange(fits * rows, device=device).view(fits, rows)
        # The weights and the targets minus `low` are [fits, rows, targets * lines], and the spans are
        # [fits, 1, targets * lines].
        self.value_weights = torch.tensor(np.stack(value_weights), device=device)
        self.has_nothing_to_score = self.value_weights.sum((1, 2)) == 0  # [fits]
        self.offset_targets = torch.tensor(np.stack(offset_targets), device=device)
        self.spans = torch.tensor(spans[:, None], device=device)
        self.patience = torch.tensor(patience, device=device)
        self.weights = weights
        # Each copy is flat, [fits, values]. The errors and epochs are [fits], and their zeros are replaced in the first
        # epoch.
        self.best_weights = [weight.detach().reshape(fits, -1).clone() for weight in weights]
        self.best_errors = torch.zeros(fits, dtype=torch.float64, device=device)
        self.best_epochs = torch.zeros(fits, dtype=torch.int64, device=device)

    def validation_errors(self, prediction: Tensor) -> Tensor:
        """Return each fit's mean squared error, in the squared unit of the targets.

        Args:
            prediction: The scaled predictions for `all_rows`, [fits, rows, targets * lines].
        """
        residuals = prediction * self.spans - self.offset_targets
        return (residuals.square() * self.value_weights).sum((1, 2))

    @torch.no_grad()
    def record_epoch(self, epoch: int, errors: Tensor) -> None:
        """Keep the current weights of every fit that has not stopped and whose error is its lowest so far.

        Args:
            epoch: The number of the epoch that has just ended, counted from 1.
            errors: The result of `validation_errors` after that epoch, [fits].
        """
        is_running = epoch - self.best_epochs <= self.patience
        # The first epoch is always kept. Otherwise a fit that diverges at once would return its untrained weights.
        improved = ((errors < self.best_errors) & is_running) | (epoch == 1) | self.has_nothing_to_score
        self.best_errors[improved] = errors[improved]
        self.best_epochs[improved] = epoch
        for best, weight in zip(self.best_weights, self.weights, strict=True):
            best[improved] = weight.reshape(best.shape)[improved]

    def all_stopped(self, epoch: int) -> bool:
        """Return whether every fit has run out of patience after this number of epochs."""
        return bool((epoch - self.best_epochs >= self.patience).all())

    @torch.no_grad()
    def restore_best_weights(self) -> None:
        """Overwrite the live weights with each fit's best ones."""
        for best, weight in zip(self.best_weights, self.weights, strict=True):
            weight.copy_(best.view(weight.shape))

    def state(self) -> list[Tensor]:
        """Return the tensors that change during training, which a checkpoint must hold."""
        return [self.best_errors, self.best_epochs, *self.best_weights]
