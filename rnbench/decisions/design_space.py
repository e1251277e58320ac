"""The designs that `plan` may choose from, and their translation for the posterior.

Each part or design factor of the parts file has a few options: its fixed variants, or else rounded values across its
range. A part has a stiffness or a damping, and a design factor is any other property of a build (prototype). A category
is one whose variants have only names. The same design has three forms:

- A choice is the index of one option of each, so an array of choices is [builds, parts and design factors].
- `Designs` holds each part's level in dB, and each design factor's value.
- A point holds the standardised values that the posterior, a Gaussian process, works with. A category takes one column
  for each variant, and anything else takes one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from rnbench.data import Array, Schema
from rnbench.data.covariates import Covariate
from rnbench.io.parts_file import ListedPart, Option
from rnbench.surrogate.causes import Causes
from rnbench.surrogate.designs import Designs

_VALUES_IN_RANGE = 9  # The number is odd, so that the middle is one of them. More values gave no better plans.
# The uncertainty that a plan leaves is averaged over so many designs. Sobol' points need a power of two.
_REFERENCE_DESIGNS = 128


class Options(NamedTuple):
    """What one part or design factor may be.

    Attributes:
        part: Its row of the parts file.
        all: Its options.
        baseline: The index of the option that today's car has. Unless the file says, it is the first variant or the
            middle of the range.
        shares: The share of all allowed designs that each option stands for, [options].
    """

    part: ListedPart
    all: list[Option]
    baseline: int
    shares: Array


def options_of(part: ListedPart) -> Options:
    """List the variants or, for a range, values that are evenly spaced: in dB for a stiffness or damping."""
    if part.variants:
        baseline = part.variants.index(part.baseline) if part.baseline else 0
        return Options(part, list(part.variants), baseline, np.full(len(part.variants), 1 / len(part.variants)))
    spaced = (np.geomspace if part.is_part else np.linspace)(part.low, part.high, _VALUES_IN_RANGE)
    # The ends stay as they were typed.
    values = [part.low, *map(_rounded, spaced[1:-1], np.diff(spaced)), part.high]
    baseline_value = part.baseline.value if part.baseline else values[_VALUES_IN_RANGE // 2]
    distinct = np.unique([*values, baseline_value])
    # Each value stands for the stretch of the range that is nearest to it.
    scale = np.log(distinct) if part.is_part else distinct
    edges = np.concatenate([scale[:1], (scale[:-1] + scale[1:]) / 2, scale[-1:]])
    options = [Option("", value) for value in distinct.tolist()]
    return Options(part, options, distinct.tolist().index(baseline_value), np.diff(edges) / np.ptp(edges))


def _rounded(value: float, spacing: float) -> float:
    """Round to the largest of 1, 2 or 5 times a power of ten that is at most half of the spacing between values."""
    exponent = math.floor(math.log10(spacing / 2))
    power_of_ten = 10.0**exponent
    step = next((factor * power_of_ten for factor in (5, 2) if factor * power_of_ten <= spacing / 2), power_of_ten)
    # The outer rounding removes the error of binary fractions, as in 2.3000000000000003.
    return float(round(round(value / step) * step, -exponent))


class DesignSpace:
    """All combinations of the options of some parts and design factors.

    Attributes:
        options: The options of each.
        sizes: The number of options of each.
        baseline: The baseline's choice, [parts and design factors].
        reference: Choices that fill the space evenly, [designs, parts and design factors].
        causes: The parts and design factors as the posterior sees them. They are standardised over the `reference`.
    """

    def __init__(self, options: Sequence[Options]) -> None:
        self.options = options
        self.sizes = np.array([len(entry.all) for entry in options])
        self.baseline = np.array([entry.baseline for entry in options])
        self._is_part = np.array([entry.part.is_part for entry in options])
        self._values = [_values_for_posterior(entry) for entry in options]
        self.reference = self.choices_at(qmc.Sobol(len(options), seed=0).random(_REFERENCE_DESIGNS))
        self.causes = self.causes_of(self.reference)

    @property
    def effect_count(self) -> int:
        """The number of main effects: one for each number, and for a category one fewer than it has variants."""
        return sum(len(entry.all) - 1 if entry.part.is_category else 1 for entry in self.options)

    def choices_at(self, quantiles: Array) -> Array:
        """Turn numbers from 0 to 1, [designs, parts and design factors], into choices.

        Uniform random numbers give each option with the probability of its share.
        """
        columns = zip(self.options, quantiles.T, strict=True)
        return np.column_stack([np.searchsorted(np.cumsum(entry.shares)[:-1], column) for entry, column in columns])

    def designs(self, choices: Array) -> Designs:
        """Return the designs with these choices."""
        values = np.column_stack([values[column] for values, column in zip(self._values, choices.T, strict=True)])
        return Designs(values[:, self._is_part], values[:, ~self._is_part])

    def points(self, choices: Array) -> Array:
        """Return the points with these choices, [designs, columns]."""
        return self.causes.points(self.designs(choices))

    def causes_of(self, choices: Array) -> Causes:
        """Return the parts and design factors as a fit would see them, if builds with these choices were measured."""
        parts = [entry.part.name for entry in self.options if entry.part.is_part]
        factors = tuple(_as_covariate(entry.part) for entry in self.options if not entry.part.is_part)
        # `Causes` reads only the design factors from a schema. A plan has no driving conditions, hence the empty dict.
        schema = Schema(channels=(), targets=(), freq=np.empty(0), bands_by_target=(), covariates=factors)
        return Causes(parts, schema, self.designs(choices), {})


def _values_for_posterior(options: Options) -> Array:
    """Return each option's index if it is a category, its level in dB about the middle for a part, or its value."""
    if options.part.is_category:
        return np.arange(len(options.all), dtype=float)
    values = np.array([option.value for option in options.all])
    if not options.part.is_part:
        return values
    levels = 20 * np.log10(values)
    return np.asarray(levels - options.shares @ levels)


def _as_covariate(factor: ListedPart) -> Covariate:
    categories = tuple(variant.name for variant in factor.variants) if factor.is_category else ()
    return Covariate(factor.name, "factor", categories=categories)
