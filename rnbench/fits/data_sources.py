"""From what a suite or `--data` names to a checked dataset."""

import logging
from pathlib import Path

from rnbench import registry
from rnbench.data import Dataset
from rnbench.data.files import load_dataset
from rnbench.data.part_units import with_parts_in_decibels
from rnbench.fits.recipes import checked_options
from rnbench.preprocessing.imputation import without_dead
from rnbench.preprocessing.quality import check_quality
from rnbench.preprocessing.quality.polarity import reversed_against_majority, without_cross_spectra_of
from rnbench.preprocessing.suitability import check_fit_to_learn_from
from rnbench.training.settings import Choice
from rnbench.utils.errors import InputError, reported_as_input_error
from rnbench.utils.names import printable


def load_data(source: str | Path | Choice | Dataset) -> Dataset:
    """A dataset as it is, from its file or manifest, or from the registry."""
    if isinstance(source, Dataset):
        return source.afresh()
    choice = source if isinstance(source, Choice) else Choice(name=str(source))
    registered = any(component.name == choice.name for component in registry.registered(registry.DataSource))
    if not registered and choice.options and Path(choice.name).suffix:
        raise InputError(f"{choice.name} is a file, so it takes no {', '.join(choice.options)}. Leave that out.")
    if not registered and Path(choice.name).suffix.lower() in (".yaml", ".yml"):
        return _from_manifest(choice.name)
    if not registered and (Path(choice.name).suffix or Path(choice.name).exists()):
        return load_dataset(choice.name)
    component = registry.get(registry.DataSource, choice.name)
    options = checked_options(component, choice.options)
    runs_user_code = not component.built_in or bool(options)
    with reported_as_input_error(f"The dataset {choice.name!r} could not be made", runs_user_code):
        dataset = component.call(options=options)
    if not isinstance(dataset, Dataset):
        raise InputError(f"The dataset {choice.name!r} is a {type(dataset).__name__}. Return an rnbench.Dataset.")
    return dataset.afresh().replace(name=choice.name)


def source_name(source: str | Path | Dataset) -> Path | str:
    """What stands for some data as the source of an output: its file, or else its name."""
    if isinstance(source, Dataset):
        return source.name
    return Path(source) if Path(source).exists() else str(source)


def _from_manifest(path: str) -> Dataset:
    """The notes of `rnbench import` are still said. Its findings travel with the dataset."""
    from rnbench.io.campaign.importing import import_campaign

    imported = import_campaign(path)
    for message in imported.notes:
        logging.getLogger(__name__).warning(printable(message))
    return imported.dataset


def load_training_data(source: str | Path | Choice | Dataset) -> Dataset:
    """Load a dataset and prepare it with `training_data`."""
    return training_data(load_data(source))


def training_data(given: Dataset) -> Dataset:
    """Prepare a dataset for training, or refuse it if it cannot be learnt from.

    The parts' tables are converted to dB. Dead sensors are marked as missing, and so are the cross-spectra of runs
    with a reversed sensor.
    """
    samples = without_dead(with_parts_in_decibels(given))
    check_fit_to_learn_from(samples)
    if not given.findings:  # An imported dataset has been checked already.
        samples = samples.replace(findings=(*samples.findings, *check_quality(samples).findings["message"]))
    return without_cross_spectra_of(samples, reversed_against_majority(samples))
