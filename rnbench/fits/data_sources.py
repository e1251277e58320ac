"""Loads the dataset that a suite or the option `--data` names, and prepares it for training.

A source is a `Dataset`, a dataset file, a manifest (the YAML file that describes measurement files to import), or the
name of a registered dataset such as the simulator. A `Choice` is such a name together with options. A suite is the
file that lists the data and the models to compare.
"""

import logging
from pathlib import Path

from rnbench import registry
from rnbench.data import Dataset
from rnbench.data.files import load_dataset
from rnbench.data.part_units import with_parts_in_decibels
from rnbench.data.splits import FOLDS
from rnbench.fits.recipes import checked_options
from rnbench.preprocessing.imputation import mask_dead_sensors
from rnbench.preprocessing.quality import check_quality
from rnbench.preprocessing.quality.polarity import reversed_against_majority, without_cross_spectra_of
from rnbench.preprocessing.suitability import check_trainable
from rnbench.training.settings import Choice
from rnbench.utils.errors import InputError, reported_as_input_error
from rnbench.utils.names import printable

log = logging.getLogger(__name__)


def load_data(source: str | Path | Choice | Dataset) -> Dataset:
    """Return a validated dataset from any kind of source. A registered name takes precedence over a file."""
    if isinstance(source, Dataset):
        return source.rebuild()  # This validates it again, because its arrays may have been changed in place.
    choice = source if isinstance(source, Choice) else Choice(name=str(source))
    if not _is_registered(choice.name):
        path = Path(choice.name)
        if path.suffix and choice.options:
            raise InputError(f"{choice.name} is a file, so it takes no {', '.join(choice.options)}. Leave that out.")
        if path.suffix.lower() in (".yaml", ".yml"):
            return _import_manifest(choice.name)
        if path.suffix or path.exists():
            return load_dataset(choice.name)
    return _make_registered_dataset(choice)


def _is_registered(name: str) -> bool:
    return any(component.name == name for component in registry.registered(registry.DataSource))


def _import_manifest(path: str) -> Dataset:
    """Import a manifest's measurements, and log the notes that `rnbench import` prints."""
    from rnbench.io.campaign.importing import import_campaign

    imported = import_campaign(path)
    for note in imported.notes:
        log.warning(printable(note))
    return imported.dataset


def _make_registered_dataset(choice: Choice) -> Dataset:
    """Call a registered dataset's function with the options. The registry refuses an unknown name."""
    component = registry.get(registry.DataSource, choice.name)
    options = checked_options(component, choice.options)
    # If a built-in dataset fails with its default options, the error is a bug in rnbench, and not bad input.
    may_be_users_fault = not component.built_in or bool(options)
    with reported_as_input_error(f"The dataset {choice.name!r} could not be made", may_be_users_fault):
        dataset = component.call(options=options)
    if not isinstance(dataset, Dataset):
        raise InputError(f"The dataset {choice.name!r} is a {type(dataset).__name__}. Return an rnbench.Dataset.")
    return dataset.rebuild().replace(name=choice.name)


def source_name(source: str | Path | Dataset) -> Path | str:
    """Return what identifies a source as the input of an output file: the path that it loads, or else its name."""
    if isinstance(source, Dataset):
        return source.name
    return Path(source) if Path(source).exists() and not _is_registered(str(source)) else str(source)


def load_training_data(source: str | Path | Choice | Dataset) -> Dataset:
    """Load a dataset and prepare it for training."""
    return prepare_for_training(load_data(source))


def prepare_for_training(dataset: Dataset, fewest_builds: int = FOLDS) -> Dataset:
    """Prepare a dataset for training, or refuse it if it cannot be learnt from.

    The inputs that give a part's stiffness or damping against frequency are converted to dB. Dead sensors are marked as
    missing, and so are the cross-spectra of runs in which a sensor has the opposite polarity to that in most runs. The
    findings, which are the warnings of the quality checks, are attached to the result. By default, the data needs one
    build (prototype) for each of the `FOLDS` folds of cross-validation.
    """
    prepared = mask_dead_sensors(with_parts_in_decibels(dataset))
    check_trainable(prepared, fewest_builds)
    if not dataset.findings:  # An imported dataset has been checked already.
        new_findings = check_quality(prepared).findings["message"]
        prepared = prepared.replace(findings=(*prepared.findings, *new_findings))
    return without_cross_spectra_of(prepared, reversed_against_majority(prepared))
