"""What a fitted model keeps of its builds and runs, so that the posterior can be computed when a question is asked.

A build is one prototype, a run is one measurement of it, and a target is a response channel such as a microphone. A
part's tables are the input channels that hold its stiffness or damping, and its level is their mean in dB. A covariate
is a design factor of a build, such as its tyre brand, or a condition of a run, such as its speed. A family is a group
of related builds, such as one donor car's. A what-if question asks what changing parts or design factors would do.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset, Schema
from rnbench.data.covariates import Covariate
from rnbench.data.families import families
from rnbench.data.parts import design_channels, part_channels, part_levels
from rnbench.data.units import could_be_levels
from rnbench.surrogate.build_order import build_times

FEWEST_BUILDS = 5  # for what-if answers without prior data
# With prior data, one build is enough for those. But cross-validation needs two builds to learn from and a third to
# test on, so with fewer no model is trained and no error is measured.
FEWEST_TO_CROSS_VALIDATE = 3
_RESPONSE_QUANTITIES = ("acceleration", "displacement", "force")  # These follow the parts, so they are no conditions.


def unclear_parts(dataset: Dataset) -> str:
    """Return why the parts' values do not say by what factor they changed, or an empty text if they do."""
    for channel, values in zip(dataset.channels, dataset.X.swapaxes(0, 1), strict=True):
        if not channel.is_design or channel.in_db:
            continue
        known = values[~np.isnan(values[:, 0])]
        remedy = 'Give it its unit, such as "dB re 1 N/m" or "N/mm", and fit again.'
        if (known <= 0).any():
            return f"The part's channel {channel.name!r} is not in dB, but has values that are not positive. {remedy}"
        if not channel.unit and could_be_levels(known):
            return f"The part's channel {channel.name!r} has no unit, and its values may be in dB or not. {remedy}"
    return ""


@dataclass(frozen=True)
class History:
    """What each build was made of, and what each run measured. A missing value is NaN.

    All arrays are empty if no what-if question can be answered. The names of the fields are keys in the model file.

    Attributes:
        settings: The level of each part in dB, relative to `centre`, [builds, parts].
        centre: The mean of those levels over the builds, [parts].
        tables: The parts' tables, averaged over each build's runs, [builds, tables, lines].
        time: When each build was tested, [builds]: a date in seconds, or else a rank in the order of testing. All are
            zero if neither is known.
        family: A label for each build's declared family, [builds]. A build without one has a label of its own. All are
            -1 if the data declares none.
        fold: The fold of cross-validation that held out each build, or -1 if none did, [builds].
        build: The index of each run's build, [runs].
        flat: The indices of the input channels that hold one number for each run, as when a speed is given as a
            channel. They count as further conditions.
        covariates: The values of the covariates and then of the flat channels, [runs, covariates + flat channels].
        levels: The level of every band of every target in dB, [runs, target bands].
        kept_runs: The indices of the runs that the posterior learns from. Large data is cut to a random sample of up
            to 200 builds and about 2,400 runs. Builds that cross-validation keeps together count as one.
        spectra: Their spectra in dB, [kept runs, targets, lines]. A model of format version 1 has none.
    """

    settings: Array
    centre: Array
    tables: Array
    time: Array
    family: Array
    fold: Array
    build: Array
    flat: Array
    covariates: Array
    levels: Array
    kept_runs: Array
    spectra: Array

    @classmethod
    def of(cls, dataset: Dataset, fold_of_run: Array, fewest_builds: int = FEWEST_BUILDS) -> Self:
        """Collect the history of a dataset, given the fold that held out each run, or -1.

        It is empty if any target has fewer than `fewest_builds` builds whose parts are all known.
        """
        schema = dataset.schema
        empty = cls(*np.empty((len(fields(cls)), 0)))
        if not (part_channels(schema) or schema.factors) or not schema.target_bands or unclear_parts(dataset):
            return empty
        _, first_runs, build = np.unique(dataset.group, return_index=True, return_inverse=True)
        levels = _mean_by_build(part_levels(schema, dataset.X), build)
        centre = np.nanmean(levels, axis=0)
        flat = _flat_channels(dataset)
        has_families = (dataset.family != "").any()
        family = np.unique(families(dataset), return_inverse=True)[1] if has_families else np.full(len(dataset), -1)
        # `sample` holds the runs' names.
        kept_runs = np.flatnonzero(np.isin(dataset.sample, dataset.subsample().sample))
        history = cls(
            settings=levels - centre,
            centre=centre,
            tables=_mean_by_build(dataset.X[:, design_channels(schema)], build),
            time=build_times(dataset)[0],
            family=family[first_runs],
            fold=pd.Series(fold_of_run).groupby(build).max().to_numpy(),
            build=build,
            flat=flat,
            covariates=np.hstack([dataset.covariates, dataset.X[:, flat, 0]]),
            levels=schema.all_levels(dataset.Y),
            kept_runs=kept_runs,
            spectra=dataset.Y[kept_runs],
        )
        build_counts = [len(np.unique(build[history.usable_runs(band)])) for band in range(len(schema.target_bands))]
        return history if min(build_counts) >= fewest_builds else empty

    @property
    def is_empty(self) -> bool:
        """Whether it holds nothing, so that no what-if question can be answered."""
        return not len(self.build)

    def usable_runs(self, target_band: int) -> Array:
        """Return a mask of the kept runs that have this band's level, and whose parts are all known, [runs]."""
        has_all_parts = ~np.isnan(self.settings.sum(axis=1))  # [builds]
        is_complete = ~np.isnan(self.levels[:, target_band]) & has_all_parts[self.build]
        return np.asarray(is_complete & np.isin(np.arange(len(self.build)), self.kept_runs))

    def factor(self, index: int) -> Array:
        """Return each build's value of the design factor with this index. Some of its runs may not state it."""
        # The maximum only serves to skip NaN.
        return pd.Series(self.covariates[:, index]).groupby(self.build).max().to_numpy()

    def conditions(self, schema: Schema) -> dict[Covariate, Array]:
        """Return each run's value, [runs], of every condition and flat channel."""
        flat_channels = [Covariate(schema.channels[index].name, "condition") for index in self.flat]
        columns = zip([*schema.covariates, *flat_channels], self.covariates.T, strict=True)
        return {covariate: values for covariate, values in columns if covariate.role == "condition"}


def _mean_by_build(values: Array, build: Array) -> Array:
    """Average `values`, [runs, ...], over the runs of each build that have them."""
    means = pd.DataFrame(values.reshape(len(values), values[0].size)).groupby(build).mean().to_numpy(float)
    return means.reshape(len(means), *values.shape[1:])


def _flat_channels(dataset: Dataset) -> Array:
    """Return the indices of the inputs that are the same at all lines, and are no table, level or response."""
    is_flat = ~np.any(np.ptp(dataset.X, axis=2) > 0, axis=0) & (len(dataset.freq) > 1)
    may_be_condition = [
        not (channel.is_design or channel.in_db or channel.measures in _RESPONSE_QUANTITIES)
        for channel in dataset.channels
    ]
    return np.flatnonzero(is_flat & np.array(may_be_condition, dtype=bool))
