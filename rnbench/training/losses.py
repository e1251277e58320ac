"""Losses of a stack: `[fits, batch, lines]` in, one value for each fit out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnbench.data import Array
from rnbench.data.spectra import peak_mask
from rnbench.registry import Component

CORRELATION_KNEE, LENGTH_FLOOR = 0.1, 1e-12
SIGMA_MOMENTUM, SIGMA_FLOOR = 0.1, 1e-6

# `kernel(terms, slopes, prediction, known, low, span)` fills all three of EINN's `terms[fits, spectra, 3]`, and their
# `slopes[fits, spectra, 3, lines]` along the prediction. `known` is shaped as the slopes, and holds `Einn.rows`.
TermsKernel = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor], None]


@dataclass(frozen=True)
class Targets:
    """The training targets of a stack. A batch is an index into their `fits * rows` rows."""

    scaled: Tensor  # [fits, rows, lines]
    own: Array  # the same in their own unit
    low: Array  # [fits, 1, lines]: own = scaled * span + low
    span: Array
    count: int = 1  # of several targets, whose spectra lie end to end along the lines

    def tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.scaled.device)


def take(values: Tensor, batch: Tensor) -> Tensor:
    """Rows `batch[fits, batch]` of `values[fits, rows, ...]`."""
    return values.flatten(0, 1).index_select(0, batch.flatten()).view(*batch.shape, *values.shape[2:])


class StackLoss:
    """Returns `[fits, 1 + len(records)]`: the loss, then whatever else is worth following over the epochs."""

    records: tuple[str, ...] = ()
    needs_start = False
    capturable = True

    def __init__(self, targets: Targets) -> None:
        self.targets = targets

    def __call__(self, prediction: Tensor, batch: Tensor) -> Tensor:
        raise NotImplementedError

    def with_slope(self, prediction: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Those values, and the gradient of each fit's loss along its prediction."""
        values = self(prediction.requires_grad_(), batch)
        # Fits share no weights, so the gradient of the sum is each fit's own.
        values[:, 0].sum().backward()
        assert prediction.grad is not None
        return values.detach(), prediction.grad

    def start(self, prediction: Tensor, batch: Tensor) -> None:
        """See the untrained networks' predictions for all rows."""

    def state(self) -> list[Tensor]:
        return []


class MeanSquaredError(StackLoss):
    def __init__(self, targets: Targets) -> None:
        super().__init__(targets)
        # On a CPU, NumPy does these few small operations in a third of the time.
        self.plain: Callable[[Tensor], Any] = (
            partial(Tensor.numpy, force=True) if targets.scaled.is_cpu else Tensor.detach
        )
        self.rows = self.plain(targets.scaled.flatten(0, 1))

    def __call__(self, prediction: Tensor, batch: Tensor) -> Tensor:
        return self.with_slope(prediction, batch)[0]

    def with_slope(self, prediction: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        error = self.plain(prediction.float()) - self.rows[self.plain(batch)]
        values, slope = (error * error).mean((1, 2))[:, None], error * (2 / (error.shape[1] * error.shape[2]))
        return torch.as_tensor(values), torch.as_tensor(slope)


class EachFit(StackLoss):
    """A user's loss, which knows nothing of stacks. Each of several targets is a row of its own."""

    capturable = False

    def __init__(self, targets: Targets, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__(targets)
        self.function = function

    def __call__(self, prediction: Tensor, batch: Tensor) -> Tensor:
        spectra = (len(batch), batch.shape[1] * self.targets.count, -1)
        pairs = zip(prediction.reshape(spectra), take(self.targets.scaled, batch).view(spectra), strict=True)
        return torch.stack([self.function(*pair).mean() for pair in pairs])[:, None]


def reciprocal_correlation(r: Tensor) -> Tensor:
    """1/r, continued along its tangent below the knee: 1/r itself has a pole, and rewards negative r."""
    above = r.clamp(min=CORRELATION_KNEE)
    return above.reciprocal() + (above - r) / CORRELATION_KNEE**2


class Einn(StackLoss):
    """MSE + MSE at the target's peaks + 1/r. Peaks and r are those of the spectrum in its own unit."""

    kernel: TermsKernel | None = None

    def __init__(self, targets: Targets, peak: bool = True, correlation: bool = True) -> None:
        super().__init__(targets)
        self.used = [name for name, used in (("mse", True), ("peak", peak), ("correlation", correlation)) if used]
        self.columns = slice(0, 3 if correlation else 2, 1 if peak else 2)  # of the used terms among all three
        self.records = tuple(f"{kind}_{name}" for kind in ("term", "weight") for name in self.used)
        # Each target's spectrum counts as a sample of its own.
        fits, rows = targets.own.shape[:2]
        own, low, span = (
            a.reshape(fits, a.shape[1], targets.count, -1) for a in (targets.own, targets.low, targets.span)
        )
        lines = own.shape[3]
        near_peak = peak_mask(own.reshape(-1, lines), width=1).reshape(own.shape)
        peak_lines = near_peak.sum(axis=3, keepdims=True)
        counts = [peak_lines.mean(axis=(1, 2)) if name == "peak" else np.full(fits, lines) for name in self.used]
        self.counts = targets.tensor(np.column_stack(counts))
        shape = own - own.mean(axis=3, keepdims=True)
        length = np.linalg.norm(shape, axis=3, keepdims=True)
        direction = np.divide(shape, length, out=np.zeros_like(shape), where=length > 0)
        scaled = targets.scaled.view(fits, rows, targets.count, lines)
        self.rows = torch.stack([scaled, targets.tensor(near_peak / peak_lines), targets.tensor(direction)], 3)
        # r ignores offset and size, so both are taken out here and float32 suffices for any unit.
        size = np.where(length.any(axis=1, keepdims=True), length.max(axis=1, keepdims=True), 1.0)
        self.span = targets.tensor(span / size).flatten(2).contiguous()
        self.low = targets.tensor((low - low.mean(axis=3, keepdims=True)) / size).flatten(2).contiguous()

    def terms(self, prediction: Tensor, batch: Tensor) -> Tensor:
        """Each spectrum's terms, `[fits, batch * targets, terms]`."""
        target, peak_share, direction = take(self.rows, batch).flatten(1, 2).unbind(2)
        squared = (prediction.reshape(target.shape) - target).square()
        terms = [squared.mean(2)]
        if "peak" in self.used:
            terms.append(torch.linalg.vecdot(squared, peak_share))
        if "correlation" in self.used:
            own = torch.addcmul(self.low, prediction, self.span).view(target.shape)
            shape = own - own.mean(2, keepdim=True)
            r = torch.linalg.vecdot(shape, direction) * (shape.square().sum(2) + LENGTH_FLOOR).rsqrt()
            terms.append(reciprocal_correlation(r))
        return torch.stack(terms, dim=2)

    def weights(self, terms: Tensor) -> Tensor:
        return torch.ones_like(self.counts)

    def __call__(self, prediction: Tensor, batch: Tensor) -> Tensor:
        return self._values(self.terms(prediction, batch))

    def with_slope(self, prediction: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        if self.kernel is None:
            return super().with_slope(prediction, batch)
        known = take(self.rows, batch).flatten(1, 2)
        terms, slopes = known.new_empty(known.shape[:3]), torch.empty_like(known)
        self.kernel(terms, slopes, prediction.float().contiguous(), known, self.low, self.span)
        values = self._values(terms[:, :, self.columns])
        shares = values[:, None, -len(self.used) :, None] / known.shape[1]
        return values, (shares * slopes[:, :, self.columns]).sum(2).view(prediction.shape)

    def _values(self, terms: Tensor) -> Tensor:
        weights, means = self.weights(terms.detach()), terms.mean(1)
        return torch.cat([(weights * means).sum(1, keepdim=True), means.detach(), weights], dim=1)


class AdaptiveEinn(Einn):
    """Weights each term by 1 / (sigma sqrt(N)), with sigma a running deviation of its per-sample values."""

    needs_start = True

    def start(self, prediction: Tensor, batch: Tensor) -> None:
        self.variance, self.mean = torch.var_mean(self.terms(prediction, batch), dim=1, correction=0)

    def weights(self, terms: Tensor) -> Tensor:
        self.mean.lerp_(terms.mean(1), SIGMA_MOMENTUM)
        self.variance.lerp_((terms - self.mean[:, None]).square().mean(1), SIGMA_MOMENTUM)
        weights = (self.variance.clamp(min=SIGMA_FLOOR**2) * self.counts).rsqrt()
        return weights * (len(self.used) / weights.sum(1, keepdim=True))

    def state(self) -> list[Tensor]:
        return [self.mean, self.variance]


def make_loss(component: Component, options: dict[str, Any], targets: Targets, kernel: TermsKernel | None) -> StackLoss:
    if not component.built_in:
        return EachFit(targets, partial(component.factory, **options))
    loss: StackLoss = component.factory(targets, **options)
    if isinstance(loss, Einn):
        loss.kernel = kernel
    return loss
