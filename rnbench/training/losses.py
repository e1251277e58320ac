"""Loss functions that score many fits at once. A fit is one network trained on one training set.

Each loss takes scaled predictions [fits, batch, targets * lines] and returns one value for each fit. "Scaled" values
are those that the network sees. "Unscaled" values are in the unit of the data, usually dB.

EINN is the empirical-informed neural network of "A Novel Empirical-Informed Neural Network Method for Vehicle Tire
Noise Prediction". `docs/methods.md` lists the choices that we made where that paper leaves gaps.

A row is one training sample, and `batch` counts the rows of a minibatch. A target is a spectrum to predict, usually
that of a microphone, and a line is one of its frequencies.
"""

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

# These four are dimensionless, and are our choices rather than the paper's.
# The correlation below which 1/r continues as a straight line. It limits the slope of the term to 1 / 0.1^2.
CORRELATION_KNEE = 0.1
# Added to the squared norm of a centred prediction, so that a flat prediction has a finite correlation.
SQUARED_NORM_FLOOR = 1e-12
# How far the running mean and variance of a term move towards each minibatch. A larger value follows faster.
_RUNNING_AVERAGE_RATE = 0.1
# The smallest standard deviation of a term, so that a constant term has a finite weight.
_DEVIATION_FLOOR = 1e-6

# A fused kernel for the three terms of the EINN loss (MSE, peak MSE, 1/r) and their gradients. Its arguments are:
#   terms:      output, [fits, spectra, 3], where spectra = batch * targets
#   gradients:  output, of each term with respect to the prediction, [fits, spectra, 3, lines]
#   prediction: [fits, batch, targets * lines]
#   references: the minibatch's rows of `Einn.references`, [fits, spectra, 3, lines]
#   low, span:  `Einn.low` and `Einn.span`, [fits, 1, targets * lines]
EinnKernel = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor], None]


@dataclass(frozen=True)
class TrainingTargets:
    """The true spectra of all fits' training rows.

    Attributes:
        scaled: The spectra as the network should predict them, [fits, rows, targets * lines].
        unscaled: The same spectra in the unit of the data: unscaled = scaled * span + low.
        low: The offset of the scaling, [fits, 1, targets * lines].
        span: The factor of the scaling, [fits, 1, targets * lines].
        target_count: The number of targets (microphones), whose spectra are concatenated along the last axis.
    """

    scaled: Tensor
    unscaled: Array
    low: Array
    span: Array
    target_count: int = 1

    def to_tensor(self, values: Array) -> Tensor:
        """Return an array as a float32 tensor on the training device."""
        return torch.tensor(values, dtype=torch.float32, device=self.scaled.device)


def gather_minibatch(values: Tensor, minibatch: Tensor) -> Tensor:
    """Select each fit's rows for one step.

    Args:
        values: [fits, rows, ...].
        minibatch: Indices into the `fits * rows` rows, [fits, batch]. Row r of fit f has the index f * rows + r.

    Returns:
        [fits, batch, ...].
    """
    selected = values.flatten(0, 1).index_select(0, minibatch.flatten())
    return selected.view(*minibatch.shape, *values.shape[2:])


class BatchedLoss:
    """The base class of losses.

    Attributes:
        diagnostic_names: The names of further values that it returns beside the loss, to be recorded for each epoch.
        needs_initial_predictions: Whether `initialise` must be called before training.
        capturable: Whether it can be recorded in a CUDA graph, which replays GPU operations without running Python.
    """

    diagnostic_names: tuple[str, ...] = ()
    needs_initial_predictions = False
    capturable = True

    def __init__(self, targets: TrainingTargets) -> None:
        self.targets = targets

    def __call__(self, prediction: Tensor, minibatch: Tensor) -> Tensor:
        """Return each fit's loss followed by its diagnostics, [fits, 1 + diagnostics].

        Args:
            prediction: Scaled predictions, [fits, batch, targets * lines].
            minibatch: The indices of the predicted rows, [fits, batch], as `gather_minibatch` takes them.
        """
        raise NotImplementedError

    def value_and_gradient(self, prediction: Tensor, minibatch: Tensor) -> tuple[Tensor, Tensor]:
        """Return the result of calling the loss, and the gradient of each fit's loss with respect to its prediction."""
        values = self(prediction.requires_grad_(), minibatch)
        # Each loss depends only on its fit's prediction, so the gradient of the sum holds the gradient of each.
        values[:, 0].sum().backward()
        assert prediction.grad is not None
        return values.detach(), prediction.grad

    def initialise(self, prediction: Tensor, minibatch: Tensor) -> None:
        """Set the initial state from the untrained networks' predictions for all training rows."""

    def state(self) -> list[Tensor]:
        """Return the tensors that change during training, which a checkpoint must hold."""
        return []


class MeanSquaredError(BatchedLoss):
    """The mean squared error of the scaled spectra, with its gradient in closed form."""

    def __init__(self, targets: TrainingTargets) -> None:
        super().__init__(targets)
        # On a CPU, NumPy does these few small operations in a third of PyTorch's time. Elsewhere they stay tensors.
        self.as_array: Callable[[Tensor], Any] = Tensor.detach
        if targets.scaled.is_cpu:
            self.as_array = partial(Tensor.numpy, force=True)
        self.true_rows = self.as_array(targets.scaled.flatten(0, 1))

    def __call__(self, prediction: Tensor, minibatch: Tensor) -> Tensor:
        values, _ = self.value_and_gradient(prediction, minibatch)
        return values

    def value_and_gradient(self, prediction: Tensor, minibatch: Tensor) -> tuple[Tensor, Tensor]:
        error = self.as_array(prediction.float()) - self.true_rows[self.as_array(minibatch)]
        values = (error * error).mean((1, 2))[:, None]
        gradient = error * (2 / (error.shape[1] * error.shape[2]))
        return torch.as_tensor(values), torch.as_tensor(gradient)


class PluginLoss(BatchedLoss):
    """A user's function `(prediction, target) -> loss`, called once for each fit.

    The function gets scaled spectra [batch * targets, lines], so each target's spectrum is a sample.
    """

    # A CUDA graph would freeze whatever the user's Python code decides at each step.
    capturable = False

    def __init__(self, targets: TrainingTargets, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__(targets)
        self.function = function

    def __call__(self, prediction: Tensor, minibatch: Tensor) -> Tensor:
        fits, batch = minibatch.shape
        shape = (fits, batch * self.targets.target_count, -1)
        predicted_spectra = prediction.reshape(shape)
        true_spectra = gather_minibatch(self.targets.scaled, minibatch).view(shape)
        pairs = zip(predicted_spectra, true_spectra, strict=True)
        losses = [self.function(predicted, true).mean() for predicted, true in pairs]
        return torch.stack(losses)[:, None]


def reciprocal_correlation(correlation: Tensor) -> Tensor:
    """Return 1/r, continued along its tangent below `CORRELATION_KNEE`.

    Plain 1/r has a pole at zero, and would reward a negative correlation r.
    """
    clamped = correlation.clamp(min=CORRELATION_KNEE)
    return clamped.reciprocal() + (clamped - correlation) / CORRELATION_KNEE**2


class Einn(BatchedLoss):
    """The EINN loss with equal weights: MSE + MSE at the true spectrum's peaks + 1/r (the paper's Eqs. 6 to 9).

    r is the Pearson correlation between the predicted and the true spectrum, along the lines. The peaks and r are those
    of the unscaled spectra, and the squared errors are those of the scaled ones. Each target's spectrum is a sample.

    Args:
        targets: The true spectra.
        peak: Whether to include the peak term.
        correlation: Whether to include the term 1/r.

    Attributes:
        kernel: A fused kernel that replaces automatic differentiation, if the backend has one.
        term_names: The included terms, out of "mse", "peak" and "correlation".
        line_counts: The mean number of lines that each term covers, [fits, terms].
        references: Three vectors for each true spectrum, [fits, rows, targets, 3, lines]. They are the scaled spectrum;
            weights that average over the lines at its peaks; and the unscaled spectrum, centred and of unit norm.
        low: With `span`, it unscales a prediction up to an offset and a factor, [fits, 1, targets * lines].
        span: See `low`.
    """

    kernel: EinnKernel | None = None

    def __init__(self, targets: TrainingTargets, peak: bool = True, correlation: bool = True) -> None:
        super().__init__(targets)
        self.term_names = ["mse"]
        if peak:
            self.term_names.append("peak")
        if correlation:
            self.term_names.append("correlation")
        # The included terms among the kernel's three. Unlike a list of indices, a slice needs no copy to the device.
        # The slice selects 0, 1 and 2 with all terms, 0 and 2 without the peaks, and 0 and 1 without the correlation.
        self.included = slice(0, 3 if correlation else 2, 1 if peak else 2)
        self.diagnostic_names = tuple(f"{kind}_{name}" for kind in ("term", "weight") for name in self.term_names)

        fits, rows = targets.unscaled.shape[:2]
        spectra = targets.unscaled.reshape(fits, rows, targets.target_count, -1)
        lines = spectra.shape[3]

        # This marks up to five of each spectrum's highest peaks, and one line on either side of each.
        near_peak = peak_mask(spectra.reshape(-1, lines), width=1).reshape(spectra.shape)
        peak_line_counts = near_peak.sum(axis=3, keepdims=True)
        peak_weights = near_peak / peak_line_counts
        all_lines = np.full(fits, lines)
        counts = {"mse": all_lines, "peak": peak_line_counts.mean(axis=(1, 2)), "correlation": all_lines}
        self.line_counts = targets.to_tensor(np.column_stack([counts[name] for name in self.term_names]))

        centred = spectra - spectra.mean(axis=3, keepdims=True)
        norms = np.linalg.norm(centred, axis=3, keepdims=True)
        unit_spectra = np.divide(centred, norms, out=np.zeros_like(centred), where=norms > 0)
        scaled = targets.scaled.view(spectra.shape)
        self.references = torch.stack([scaled, targets.to_tensor(peak_weights), targets.to_tensor(unit_spectra)], 3)
        self.low, self.span = _normalised_scaling(targets, norms)

    def terms(self, prediction: Tensor, minibatch: Tensor) -> Tensor:
        """Return the unweighted terms of each spectrum, [fits, batch * targets, terms]."""
        references = gather_minibatch(self.references, minibatch).flatten(1, 2)
        true, peak_weights, unit_spectra = references.unbind(2)
        squared_errors = (prediction.reshape(true.shape) - true).square()
        terms = [squared_errors.mean(2)]
        if "peak" in self.term_names:
            terms.append(torch.linalg.vecdot(squared_errors, peak_weights))
        if "correlation" in self.term_names:
            unscaled = torch.addcmul(self.low, prediction, self.span).view(true.shape)
            centred = unscaled - unscaled.mean(2, keepdim=True)
            projection = torch.linalg.vecdot(centred, unit_spectra)
            inverse_norm = (centred.square().sum(2) + SQUARED_NORM_FLOOR).rsqrt()
            terms.append(reciprocal_correlation(projection * inverse_norm))
        return torch.stack(terms, dim=2)

    def next_term_weights(self, terms: Tensor) -> Tensor:
        """Return the weights [fits, terms] for the minibatch that has these terms [fits, spectra, terms]."""
        return torch.ones_like(self.line_counts)

    def __call__(self, prediction: Tensor, minibatch: Tensor) -> Tensor:
        return self._loss_and_diagnostics(self.terms(prediction, minibatch))

    def value_and_gradient(self, prediction: Tensor, minibatch: Tensor) -> tuple[Tensor, Tensor]:
        if self.kernel is None:
            return super().value_and_gradient(prediction, minibatch)
        references = gather_minibatch(self.references, minibatch).flatten(1, 2)
        terms = references.new_empty(references.shape[:3])
        term_gradients = torch.empty_like(references)
        self.kernel(terms, term_gradients, prediction.float().contiguous(), references, self.low, self.span)
        values = self._loss_and_diagnostics(terms[:, :, self.included])
        # The loss is a weighted sum of means over the spectra, so its gradient is the same sum of the terms' gradients.
        # The weights are the last columns of `values`. They are shaped [fits, 1, terms, 1] to multiply the gradients.
        weights = values[:, None, -len(self.term_names) :, None]
        spectrum_count = references.shape[1]
        gradient = (weights / spectrum_count * term_gradients[:, :, self.included]).sum(2)
        return values, gradient.view(prediction.shape)

    def _loss_and_diagnostics(self, terms: Tensor) -> Tensor:
        """Return [fits, 1 + 2 * terms]: the loss, then the mean of each term, then the weight of each term."""
        weights = self.next_term_weights(terms.detach())
        means = terms.mean(1)
        loss = (weights * means).sum(1, keepdim=True)
        return torch.cat([loss, means.detach(), weights], dim=1)


def _normalised_scaling(targets: TrainingTargets, norms: Array) -> tuple[Tensor, Tensor]:
    """Return the targets' `low` and `span`, without each target's overall offset and size.

    A correlation depends on neither. Removing them here lets float32 suffice for data in any unit.

    Args:
        targets: The true spectra and their scaling.
        norms: The norm of each centred true spectrum, [fits, rows, targets, 1].
    """
    shape = (len(norms), 1, targets.target_count, -1)
    low = targets.low.reshape(shape)
    span = targets.span.reshape(shape)
    # A target's size is its largest norm over the rows, or 1 if all its spectra are flat.
    size = np.where(norms.any(axis=1, keepdims=True), norms.max(axis=1, keepdims=True), 1.0)
    normalised_low = targets.to_tensor((low - low.mean(axis=3, keepdims=True)) / size)
    normalised_span = targets.to_tensor(span / size)
    return normalised_low.flatten(2).contiguous(), normalised_span.flatten(2).contiguous()


class AdaptiveEinn(Einn):
    """The EINN loss with adaptive weights, 1 / (sigma * sqrt(N)) for each term (the paper's Eq. 10).

    N is the number of lines that the term covers. sigma is an exponentially weighted running standard deviation of the
    term's values over the samples. The weights are rescaled to sum to the number of terms, as the equal weights do.
    """

    needs_initial_predictions = True

    def initialise(self, prediction: Tensor, minibatch: Tensor) -> None:
        # Both are taken over the spectra, and are [fits, terms].
        self.variance, self.mean = torch.var_mean(self.terms(prediction, minibatch), dim=1, correction=0)

    def next_term_weights(self, terms: Tensor) -> Tensor:
        """Update the running statistics with this minibatch, and return the weights that follow from them."""
        self.mean.lerp_(terms.mean(1), _RUNNING_AVERAGE_RATE)
        self.variance.lerp_((terms - self.mean[:, None]).square().mean(1), _RUNNING_AVERAGE_RATE)
        weights = (self.variance.clamp(min=_DEVIATION_FLOOR**2) * self.line_counts).rsqrt()
        return weights * (len(self.term_names) / weights.sum(1, keepdim=True))

    def state(self) -> list[Tensor]:
        return [self.mean, self.variance]


def make_loss(
    component: Component, options: dict[str, Any], targets: TrainingTargets, einn_kernel: EinnKernel | None
) -> BatchedLoss:
    """Build a registered loss with the user's options. An EINN loss gets the backend's kernel, if there is one.

    Args:
        component: The registry's record of the loss, whose `factory` is the registered function or class.
        options: Keyword arguments for that factory.
        targets: The true spectra.
        einn_kernel: The compiled kernel of the numba or Triton backend, or None to use automatic differentiation.
    """
    # A user's factory is the loss function itself, and a built-in one makes a `BatchedLoss`.
    if not component.built_in:
        return PluginLoss(targets, partial(component.factory, **options))
    loss: BatchedLoss = component.factory(targets, **options)
    if isinstance(loss, Einn):
        loss.kernel = einn_kernel
    return loss
