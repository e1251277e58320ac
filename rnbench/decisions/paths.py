"""Which part carries the noise, in one build and condition or on average."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from rnbench.data import Dataset
from rnbench.decisions.proposals import place_of, runs_at
from rnbench.fits.data_sources import load_data
from rnbench.models.paths.contributions import contributions
from rnbench.models.paths.tables import PathTables, path_tables
from rnbench.preprocessing.imputation import without_dead
from rnbench.preprocessing.quality.polarity import (
    describe_reversed,
    reversed_against_majority,
    without_cross_spectra_of,
)
from rnbench.surrogate.model_file import FittedModel, load_model
from rnbench.utils.errors import InputError
from rnbench.utils.names import printable

_DATA_SUFFIXES = (".parquet", ".npz", ".yaml", ".yml")


def paths(
    model: str | Path | FittedModel | Dataset, *, build: str | None = None, at: Mapping[str, Any] | None = None
) -> PathTables:
    """Each part's contribution to each target, by band and by line, with 90 % intervals.

    Args:
        model: What `fit` returned for data with cross-spectra, or its file. Or that data, its file or its manifest.
        build: The build to answer for. By default, the mean power of all builds.
        at: Tested conditions to answer for, as in `{"speed": 80}`. By default, the mean power of them all.
    """
    source = model_or_data(model)
    if isinstance(source, FittedModel):
        found, builds, name = source.contributions, source.about.builds, "The model's data"
    else:
        with threadpool_limits(1):
            found, builds, name = contributions(source), source.builds.tolist(), source.name
    if not found:
        raise InputError(
            f"{name} has no cross-spectra with a target in two builds or more, and transfer paths need them. "
            "Import time signals that were recorded together, with each run's channels in one file."
        )
    cells = {}
    for target, own in found.items():
        chosen = runs_at(at or {}, source.schema, own.covariates, own.build)
        if (chosen := chosen & (build is None or own.build == place_of("build", build, builds))).any():
            cells[target] = chosen
    if not cells:
        raise InputError(
            f"No run of {build or 'any build'}{' under those conditions' if at else ''} has all its cross-spectra "
            "and parts' tables. Choose another."
        )
    return path_tables({target: found[target] for target in cells}, source.schema, cells)


def model_or_data(source: str | Path | FittedModel | Dataset) -> FittedModel | Dataset:
    if isinstance(source, FittedModel):
        return source
    if isinstance(source, Dataset) or Path(source).suffix.lower() in _DATA_SUFFIXES:
        dataset = without_dead(load_data(source))
        reversed_sensors = reversed_against_majority(dataset)
        for message in describe_reversed(dataset, reversed_sensors, "the other runs"):
            logging.getLogger(__name__).warning(printable(f"{message} These runs are left out."))
        return without_cross_spectra_of(dataset, reversed_sensors)
    return load_model(source)
