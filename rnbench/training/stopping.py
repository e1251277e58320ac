"""Early stopping in a stack. Each fit keeps its own best weights, whatever the others go on to do."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rnbench.data import Dataset
from rnbench.training.networks import ScaledNetwork


class Stopper:
    """Follows each fit's squared error on its `stopping` rows, in the target's own unit.

    `weights` are the stack's own tensors. A fit is done once `patience` epochs in a row have not lowered its error.
    """

    def __init__(
        self,
        stopping: Sequence[Dataset],
        networks: Sequence[ScaledNetwork],
        patience: Sequence[int],
        weights: Sequence[Tensor],
    ) -> None:
        fits, most, device = len(stopping), max(map(len, stopping)), weights[0].device
        # A fit with fewer rows repeats some, and those count for nothing.
        self.samples = [own.take(np.arange(most) % len(own)) for own in stopping]
        self.rows = torch.arange(fits * most, device=device).view(fits, most)
        counted = np.stack([(np.arange(most) < len(own)) / len(own) for own in stopping])
        scalers = [network.y_scaler for network in networks]
        Y = np.stack([own.Y.reshape(most, -1) - scaler.low for own, scaler in zip(self.samples, scalers, strict=True)])
        span = np.stack([scaler.span for scaler in scalers])[:, None]
        self.counted, self.Y, self.span = (torch.tensor(values, device=device) for values in (counted, Y, span))
        self.patience, self.weights = torch.tensor(patience, device=device), weights
        self.best = [weight.detach().reshape(fits, -1).clone() for weight in weights]
        self.least = torch.zeros(fits, dtype=torch.float64, device=device)
        self.kept_epochs = torch.zeros(fits, dtype=torch.int64, device=device)

    def errors(self, prediction: Tensor) -> Tensor:
        """Each fit's error, from its scaled predictions for `rows`."""
        return ((prediction * self.span - self.Y).square().mean(2) * self.counted).sum(1)

    @torch.no_grad()
    def note(self, epoch: int, errors: Tensor) -> None:
        """The first epoch is always kept, so that a fit that diverges at once is not passed off as trained."""
        better = ((errors < self.least) & (epoch - self.kept_epochs <= self.patience)) | (epoch == 1)
        self.least[better], self.kept_epochs[better] = errors[better], epoch
        for best, weight in zip(self.best, self.weights, strict=True):
            best[better] = weight.reshape(best.shape)[better]

    def all_done(self, epoch: int) -> bool:
        return bool((epoch - self.kept_epochs >= self.patience).all())

    @torch.no_grad()
    def restore(self) -> None:
        for best, weight in zip(self.best, self.weights, strict=True):
            weight.copy_(best.view(weight.shape))

    def state(self) -> list[Tensor]:
        return [self.least, self.kept_epochs, *self.best]
