"""Extends the posterior, which knows a part by its mean level, to tables of another shape.

A part's tables give its stiffness or damping in dB at each line (frequency), usually one for each axis. Their mean over
all axes and lines is the part's level, and what remains is their shape. A build is one prototype. A design describes
one that may not exist: it starts from the tables of `designs.build`, or from the mean tables if that is None. Its own
`designs.tables`, [designs, tables, lines], replace those wherever they are not NaN. The posterior is a Gaussian process
of the spectrum as a function of the parts' levels.

The tables are among the fitted model's input channels, and `table_levels` converts them to dB. In `Designs`, `parts`
holds the levels relative to the average build, [designs, parts]. A design has either all tables of a part, or none.

A new shape has two components, which are treated differently:

- Its mean over the axes is an offset of the level at each line. The response of a linear structure at one frequency
  depends only on the stiffness at that frequency. So each line is predicted at the part's level at that line.
- The axes spread about that mean, in directions that the builds did not test. The sensitivity s to the whole part is
  the sum of the sensitivities to its axes. If those are independent and alike a priori, then the effect of a spread
  with the standard deviation d has a mean of zero and the standard deviation |s| d.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from rnbench.data import Array
from rnbench.data.parts import design_channels, table_levels, tables_of_parts
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.fitted_model import FittedModel

# A shape is new if it differs from that of every build by more than this at some line. A supplier's tolerance of 15 %
# is 1.2 dB.
SHAPE_TOLERANCE_DB = 1.5
_SAME_SHAPE_DB = 0.05  # Tables with three significant digits differ by this much through rounding alone.
# The Gaussian process is smooth in the level, so it hardly tells apart builds whose levels are closer than this.
_LEVEL_RESOLUTION_DB = 1.0
# The posterior is interpolated between levels this far apart. It is nearly straight over twice that distance.
_KNOT_SPACING_DB = 1.5


@dataclass(frozen=True)
class Reshaping:
    """How the shapes of some designs' tables differ from what the posterior assumes. All is in dB.

    Attributes:
        offsets: The difference averaged over each part's axes, [designs, parts, lines].
        spread: Its standard deviation over the axes, [designs, parts, lines].
    """

    offsets: Array
    spread: Array

    @property
    def is_reshaped(self) -> Array:
        """Whether each part differs at all, [designs, parts]."""
        return np.asarray(self.offsets.any(axis=2) | self.spread.any(axis=2))

    def at_each_line(self, evaluate: Callable[[Array], Array]) -> Array:
        """Evaluate a function of the parts' levels, with each line at its own levels.

        The function is interpolated linearly between knots, and the corrections for several parts are added.

        Args:
            evaluate: Returns spectra after adding some dB to each part's level, [parts]. They are [designs, lines], or
                [draws, lines] if they are random draws for one design.
        """
        unit_changes = np.eye(self.offsets.shape[1])
        at_mean_levels = evaluate(np.zeros(len(unit_changes)))
        spectra = at_mean_levels.copy()
        for part in np.flatnonzero(self.offsets.any(axis=(0, 2))):
            position = self.offsets[:, part] / _KNOT_SPACING_DB  # [designs, lines]
            for knot in np.setdiff1d([np.floor(position), np.ceil(position)], [0]):
                weight = (1 - np.abs(position - knot)).clip(0)
                spectra += weight * (evaluate(knot * _KNOT_SPACING_DB * unit_changes[part]) - at_mean_levels)
        return spectra


class TableShapes:
    """The shapes of the tables in a model's builds, with which those of designs are compared."""

    def __init__(self, fitted: FittedModel) -> None:
        schema = fitted.schema
        self._tables_of_parts = tables_of_parts(schema)
        self._line_count = len(schema.freq)
        self._levels = fitted.history.settings  # in dB relative to the average build, [builds, parts]
        self._tested = table_levels(schema, fitted.history.tables)  # in dB, [builds, tables, lines]
        self._mean = table_levels(schema, fitted.training.mean[design_channels(schema)])  # [tables, lines]

    def change(self, designs: Designs) -> Array:
        """Return what the designs' own shapes add to the tables that they start from, [designs, tables, lines]."""
        base = self._mean if designs.build is None else self._tested[designs.build]
        change = np.zeros((len(designs), *base.shape))
        if designs.tables is not None:
            for tables in self._tables_of_parts:
                change[:, tables] = _without_rounding(np.nan_to_num(_shape(designs.tables[:, tables] - base[tables])))
        return change

    def reshaping(self, designs: Designs) -> Reshaping:
        """Return the change of shape that the posterior has not learnt.

        If a soft and a hard variant differ in shape too, then the effect that was learnt for their levels includes that
        of their shapes. That portion of a design's change of shape is not counted again.
        """
        offsets, spread = np.zeros((2, *designs.parts.shape, self._line_count))
        change = self.change(designs)
        for part, tables in enumerate(self._tables_of_parts):
            if not change[:, tables].any():
                continue
            learnt = self._learnt_change(part, designs)
            # This is the least-squares share of the learnt change that each design has, [designs]. The tiny term makes
            # it zero, and not NaN, if nothing was learnt.
            share = np.sum(change[:, tables] * learnt, axis=(1, 2)) / np.sum(learnt**2 + 1e-300, axis=(1, 2))
            unlearnt = _without_rounding(change[:, tables] - share.clip(0, 1)[:, None, None] * learnt)
            offsets[:, part] = unlearnt.mean(axis=1)
            spread[:, part] = _without_rounding(unlearnt.std(axis=1, keepdims=True))[:, 0]
        return Reshaping(offsets, spread)

    def is_new(self, designs: Designs) -> Array:
        """Return whether each part has tables of a shape that no build had, [designs, parts]."""
        is_new = np.zeros(designs.parts.shape, dtype=bool)
        if designs.tables is not None:
            for part, tables in enumerate(self._tables_of_parts):
                for row in np.flatnonzero(~np.isnan(designs.tables[:, tables[0], 0])):
                    distances = np.abs(_shape(designs.tables[row, tables] - self._tested[:, tables])).max(axis=(1, 2))
                    is_new[row, part] = np.nanmin(distances) > SHAPE_TOLERANCE_DB
        return is_new

    def _learnt_change(self, part: int, designs: Designs) -> Array:
        """Return how the builds' shape changes from the start's level to each design's, [designs, axes, lines]."""
        tables = self._tables_of_parts[part]
        at_designs = self._usual_shape(part, designs.parts[:, part])
        if designs.build is None:
            return np.asarray(at_designs - _shape(self._mean[tables]))
        return np.asarray(at_designs - self._usual_shape(part, self._levels[[designs.build], part]))

    def _usual_shape(self, part: int, levels: Array) -> Array:
        """Estimate the builds' shape at some levels by Nadaraya-Watson regression, [levels, axes, lines]."""
        has_table = ~np.isnan(self._levels[:, part])
        distances = (levels[:, None] - self._levels[has_table, part]) / _LEVEL_RESOLUTION_DB
        shapes = _shape(self._tested[has_table][:, self._tables_of_parts[part]])
        return np.tensordot(softmax(-(distances**2) / 2, axis=1), shapes, 1)


def _shape(tables: Array) -> Array:
    """Subtract the level from one part's tables, [..., axes, lines]."""
    return np.asarray(tables - tables.mean(axis=(-2, -1), keepdims=True))


def _without_rounding(differences: Array) -> Array:
    """Set the differences of shape, [designs, axes, lines], to zero for each design in which all are negligible."""
    return np.asarray(differences * (np.abs(differences).max(axis=(1, 2), keepdims=True) > _SAME_SHAPE_DB))
