"""Transfer path analysis for the user: which part carries the noise, in one build and condition or on average.

A build is one prototype, a run is one measurement of it, and a condition says how that was driven, such as its speed.
The analysis needs the cross-spectra between the accelerometers and the microphones, and each part's table of stiffness
or damping against frequency. A part is a component that carries vibration into the body, such as a bush or a strut.
"""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from rnbench.data import Dataset
from rnbench.decisions.requests import index_of, runs_at
from rnbench.fits.data_sources import load_data
from rnbench.models.paths.contributions import contributions
from rnbench.models.paths.tables import PathTables, path_tables
from rnbench.preprocessing.imputation import mask_dead_sensors
from rnbench.preprocessing.quality.polarity import (
    describe_reversed,
    reversed_against_majority,
    without_cross_spectra_of,
)
from rnbench.surrogate.fitted_model import FittedModel, load_model
from rnbench.utils.errors import InputError
from rnbench.utils.names import printable

log = logging.getLogger(__name__)

# Dataset files, and manifests, which say how to import a dataset. A file with any other suffix is read as a model.
_DATA_SUFFIXES = (".parquet", ".npz", ".yaml", ".yml")


def paths(
    model: str | Path | FittedModel | Dataset,
    *,
    build: str | None = None,
    at: Mapping[str, Any] | None = None,
    plugins: Iterable[str | Path] = (),
) -> PathTables:
    """Estimate each part's contribution to the level at each target (microphone), with 90 % intervals.

    Args:
        model: A model that was fitted on data with cross-spectra, or its file. It may also be that dataset itself, its
            file or its manifest.
        build: The build to answer for. By default, the mean power of all builds.
        at: Tested conditions to answer for, such as `{"speed": 80}`. By default, the mean power of all conditions.
        plugins: Files that register the model, if it is a user's own.

    Returns:
        The contributions in dB by band and by spectral line, and how much of the measured level they explain. Where the
        model misses too much, `ranked` is false, and `advice()` says what further measurements would help.

    Examples:
        >>> import rnbench
        >>> tables = rnbench.paths(rnbench.simulate("paths", builds=8))
        >>> cavity = tables.bands.query("band == 'cavity'")
        >>> cavity["part"].iloc[0], bool(cavity["ranked"].all())  # The loudest part comes first.
        ('front strut', True)
    """
    source = load_model_or_dataset(model, plugins)
    if isinstance(source, FittedModel):
        contributions_by_target = source.contributions  # `fit` has computed and stored them.
        builds = source.about.builds
        name = "The model's data"
    else:
        # `fit` uses one thread too. With more, the rounding of matrix products can depend on the number of cores.
        with threadpool_limits(1):
            contributions_by_target = contributions(source)
        builds = source.builds.tolist()
        name = source.name
    if not contributions_by_target:
        raise InputError(
            f"{name} has no cross-spectra with a target in two builds or more, and transfer paths need them. "
            "Import time signals that were recorded together, with each run's channels in one file."
        )
    # A target's contributions have one row for each pair of a build and a set of conditions. Their `covariates` hold
    # each row's conditions and design factors (such as the tyre brand), and their `build` its index into `builds`.
    selected_rows = {}
    for target, target_contributions in contributions_by_target.items():
        is_selected = runs_at(at or {}, source.schema, target_contributions.covariates, target_contributions.build)
        if build is not None:
            is_selected &= target_contributions.build == index_of("build", build, builds)
        if is_selected.any():
            selected_rows[target] = is_selected
    if not selected_rows:
        raise InputError(
            f"No run of {build or 'any build'}{' under those conditions' if at else ''} has all its cross-spectra "
            "and parts' tables. Choose another."
        )
    selected = {target: contributions_by_target[target] for target in selected_rows}
    return path_tables(selected, source.schema, selected_rows)


def load_model_or_dataset(
    source: str | Path | FittedModel | Dataset, plugins: Iterable[str | Path] = ()
) -> FittedModel | Dataset:
    """Load what `paths` was given, and clean a dataset as `fit` would.

    The spectra of dead sensors are marked as missing. A run in which a sensor has the opposite polarity to that in
    most runs loses its cross-spectra, because their phase is wrong. That leaves it out of the analysis.
    """
    if isinstance(source, FittedModel):
        return load_model(source, plugins)
    if not isinstance(source, Dataset) and Path(source).suffix.lower() not in _DATA_SUFFIXES:
        return load_model(source, plugins)
    dataset = mask_dead_sensors(load_data(source))
    reversed_sensors = reversed_against_majority(dataset)
    for message in describe_reversed(dataset, reversed_sensors, "the other runs"):
        log.warning(printable(f"{message} These runs are left out."))
    return without_cross_spectra_of(dataset, reversed_sensors)
