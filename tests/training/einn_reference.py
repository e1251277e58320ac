"""A slow and simple version of the adaptive EINN loss, which the tests compare `rnbench.training.losses` with.

It handles one network and one spectrum at a time, with SciPy's peak finder and PyTorch's correlation. It shares no code
and no constants with the product. `docs/methods.md` defines the loss.
"""

import numpy as np
import torch
from scipy.signal import find_peaks

PEAK_COUNT = 5
PEAK_DISTANCE_LINES = 5


def peak_lines(spectrum):
    """Return the indices of a spectrum's highest peaks and of their neighbours. Without a peak, its maximum counts."""
    peaks, _ = find_peaks(spectrum, distance=PEAK_DISTANCE_LINES)
    highest = sorted(peaks, key=lambda line: -spectrum[line])[:PEAK_COUNT]
    if not highest:
        highest = [spectrum.argmax()]
    with_neighbours = {line + offset for line in highest for offset in (-1, 0, 1)}
    return sorted(line for line in with_neighbours if 0 <= line < len(spectrum))


def reciprocal_with_tangent(correlation):
    """Return 1/r above r = 0.1, and the tangent at that point below it."""
    return 1 / correlation if correlation > 0.1 else 20 - 100 * correlation


class EinnReference:
    """The loss of one network, in which each target's spectrum is a sample.

    Args:
        model: The network.
        X: The scaled inputs, [rows, channels, lines].
        y: The scaled true spectra, [rows, targets * lines].
        fit: The `FitSetup` that has the unscaled spectra and their scaler.
    """

    def __init__(self, model, X, y, fit):
        rows, _, lines = X.shape
        self.model = model
        self.X = X
        self.scaled_truth = y.view(rows, -1, lines)
        self.unscaled_truth = torch.from_numpy(fit.train.Y)
        self.low = torch.from_numpy(fit.network.y_scaler.low).view(-1, lines)
        self.span = torch.from_numpy(fit.network.y_scaler.span).view(-1, lines)
        self.peaks = [[peak_lines(spectrum) for spectrum in row] for row in fit.train.Y]
        mean_peak_lines = np.mean([len(indices) for row in self.peaks for indices in row])
        self.line_counts = torch.tensor([lines, mean_peak_lines, lines])
        initial_terms = self.terms(torch.arange(rows)).detach()
        self.mean = initial_terms.mean(0)
        self.variance = initial_terms.var(0, correction=0)

    def terms(self, rows):
        """Return the MSE, the peak MSE and 1/r of each spectrum of these rows, [rows * targets, 3]."""
        terms = []
        for row, spectra in zip(rows.tolist(), self.model(self.X[rows]).double(), strict=True):
            for target, prediction in enumerate(spectra.view(self.low.shape)):
                squared_errors = (prediction - self.scaled_truth[row, target]) ** 2
                peak_mse = squared_errors[self.peaks[row][target]].mean()
                unscaled = prediction * self.span[target] + self.low[target]
                correlation = torch.corrcoef(torch.stack([unscaled, self.unscaled_truth[row, target]]))[0, 1]
                terms.append(torch.stack([squared_errors.mean(), peak_mse, reciprocal_with_tangent(correlation)]))
        return torch.stack(terms)

    def loss(self, rows):
        """Update the running statistics of the terms with these rows, and return their weighted loss."""
        terms = self.terms(rows)
        self.mean = 0.9 * self.mean + 0.1 * terms.detach().mean(0)
        self.variance = 0.9 * self.variance + 0.1 * ((terms.detach() - self.mean) ** 2).mean(0)
        weights = 1 / (self.variance.sqrt() * self.line_counts.sqrt())
        normalised_weights = 3 * weights / weights.sum()
        return (normalised_weights * terms.mean(0)).sum()
