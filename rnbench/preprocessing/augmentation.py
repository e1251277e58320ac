"""Data augmentation: makes synthetic training rows, each from two measured rows, which are called its parents.

A mixer is a function that makes one row from two. The built-in mixers are here, and plugins can register others.
`Augmenter` chooses the parents and applies a mixer. The two papers that rnbench reproduces, on the empirical-informed
neural network (EINN) and on the LSTM with adaptive feature weighting (AFW-LSTM), both enlarge their few measurements in
this way.

A row is one measurement of a build, which is one configuration of a vehicle. It has input spectra, such as
accelerations and the stiffness of parts, and the spectra of the targets, which are the response channels to predict. A
line is one frequency of a spectrum. A covariate is one value for each row, such as the speed or the road. Spectra are
usually levels in dB, and the built-in mixers blend these levels, not the powers. A family is a group of related builds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.covariates import label_combinations

# One row's inputs [channels, lines], and its target [lines] or targets [targets, lines].
Row = tuple[Array, Array]
Mixer = Callable[[Row, Row, np.random.Generator], Row]


def none(a: Row, b: Row, rng: np.random.Generator) -> Row:
    """Return the first row unchanged. This stands for no augmentation, so no extra rows are made with it."""
    return a


def mixup(a: Row, b: Row, rng: np.random.Generator, alpha: float = 1.0) -> Row:
    """Apply Mixup: (1 - w) a + w b for both the inputs and the target, with w drawn from Beta(alpha, alpha).

    These are equations 12 and 13 of the EINN paper.
    """
    return _blend(a, b, rng.beta(alpha, alpha))


def cutmix(a: Row, b: Row, rng: np.random.Generator) -> Row:
    """Apply CutMix along frequency: take a random band of lines from `b`, and the other lines from `a`."""
    lines = np.arange(a[1].shape[-1])
    start, stop = np.sort(rng.choice(len(lines) + 1, size=2, replace=False))
    is_in_band = (start <= lines) & (lines < stop)
    return _blend(a, b, is_in_band.astype(float))


def cutmix_afw(a: Row, b: Row, rng: np.random.Generator) -> Row:
    """Keep the lower half of the lines of `a`, and average the upper half with that of `b`.

    This follows the AFW-LSTM paper's description of CutMix in words. Its equations are those of Mixup.
    """
    lines = np.arange(a[1].shape[-1])
    return _blend(a, b, 0.5 * (lines >= len(lines) // 2))


def _blend(a: Row, b: Row, weight_of_b: float | Array) -> Row:
    """Return the weighted mean of two rows, with one weight or one for each line."""
    inputs = (1 - weight_of_b) * a[0] + weight_of_b * b[0]
    target = (1 - weight_of_b) * a[1] + weight_of_b * b[1]
    return inputs, target


@dataclass(frozen=True)
class Augmenter:
    """Adds synthetic rows to a dataset. The measured rows come first, and none of them is ever dropped.

    Attributes:
        mix: The mixer, or None to add no rows.
    """

    mix: Mixer | None

    def augmented_row_count(self, measured: int, total: int) -> int:
        """Return how many rows `augment` makes of this many `measured` rows, when it is asked for `total`."""
        return max(measured, total) if self.mix else measured

    def augment(self, rows: Dataset, total: int, seed: int) -> Dataset:
        """Return the measured `rows`, followed by enough synthetic rows to make `total`.

        Only rows that agree in all categorical covariates, such as the road, are mixed. Numeric covariates, such as the
        speed, are mixed as if they were further channels. A synthetic row takes its sample name, build, family and
        date from its first parent, and lacks any spectrum that either parent lacks. It has no cross-spectra, because a
        blend of levels has no phase.
        """
        measured_count = len(rows)
        if self.mix is None or total <= measured_count:
            return rows
        rng = np.random.default_rng(seed)
        is_numeric = ~rows.schema.categorical
        category_labels = label_combinations(list(rows.covariates.T[~is_numeric]), measured_count)
        parents = _draw_parents(category_labels, total - measured_count, rng)
        augmented = _with_copies_of_first_parents(rows, parents)

        channel_count = len(rows.channels)
        # Every numeric covariate becomes a constant spectrum, [rows, numeric covariates, lines]. After mixing, its mean
        # over the lines is the new value.
        covariate_channels = rows.covariates[:, is_numeric, None].repeat(len(rows.freq), axis=2)
        inputs = np.concatenate([rows.X, covariate_channels], axis=1)
        # A missing spectrum is NaN at all lines. The mixer gets zeros for it, and the result is marked as missing
        # again.
        input_is_missing = np.isnan(inputs[..., 0])
        target_is_missing = np.isnan(rows.y[..., 0])
        inputs = np.nan_to_num(inputs)
        targets = np.nan_to_num(rows.y)
        for row, (first, second) in enumerate(parents, start=measured_count):
            # The mixer gets copies, so that a plugin that works in place cannot alter the measurements.
            first_parent = (inputs[first].copy(), targets[first].copy())
            second_parent = (inputs[second].copy(), targets[second].copy())
            mixed_inputs = np.empty_like(inputs[first])
            # `y` is a view of the dataset's targets, so this overwrites the copy of the first parent in place.
            mixed_inputs[:], augmented.y[row] = self.mix(first_parent, second_parent, rng)
            mixed_inputs[input_is_missing[first] | input_is_missing[second]] = np.nan
            augmented.y[row][target_is_missing[first] | target_is_missing[second]] = np.nan
            augmented.X[row] = mixed_inputs[:channel_count]
            augmented.covariates[row, is_numeric] = mixed_inputs[channel_count:].mean(axis=1)
        return augmented


def _draw_parents(labels: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw pairs of rows that have the same label, [count, 2]. A row with a unique label is paired with itself.

    `labels`, [rows], are consecutive integers from zero, one for each combination of categories.
    """
    rows_by_label = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    pairs = []
    for _ in range(count):
        # Drawing the label of a random row chooses each label in proportion to its rows.
        label = rng.choice(labels) if len(rows_by_label) > 1 else 0
        rows = rows_by_label[label]
        pairs.append(rows[rng.choice(len(rows), size=2, replace=len(rows) < 2)])
    return np.array(pairs)


def _with_copies_of_first_parents(measured: Dataset, parents: Array) -> Dataset:
    """Append a copy of the first row of each pair in `parents`, marked as synthetic and without cross-spectra."""
    measured_count = len(measured)
    augmented = measured.take(np.concatenate([np.arange(measured_count), parents[:, 0]]))
    # `Dataset.parents` is [rows, 2], and a measured row is both of its own parents. So column 0 holds each row's index
    # in the whole dataset, of which `measured` may be a subset.
    augmented.parents[measured_count:] = measured.parents[parents, 0]
    # These masks say which inputs (`recorded`) and targets (`heard`) of a row have cross-spectra.
    if augmented.cross:
        augmented.cross.recorded[measured_count:] = False
        augmented.cross.heard[measured_count:] = False
    return augmented
