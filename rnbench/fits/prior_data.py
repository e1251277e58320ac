"""Loads prior data: measurements or simulations of other vehicles that help to train a model of a new one.

A source is whatever the option `--data` takes, such as last year's campaign or a set of finite-element results. The
commands `fit` and `run` load their sources here.

That may be a `Dataset`, its file, a manifest that lists files of measurements, or the name of a registered dataset. A
`Choice` is such a name with options. A run is one measurement, and a dataset's `sample` holds the runs' names.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rnbench.data import Dataset
from rnbench.data.part_units import with_parts_in_decibels
from rnbench.fits.data_sources import load_data
from rnbench.fits.prior_matching import in_schema_of
from rnbench.fits.shared_runs import NO_COPY, find_copies
from rnbench.preprocessing.imputation import mask_dead_sensors
from rnbench.preprocessing.quality.polarity import reversed_against_majority, without_cross_spectra_of
from rnbench.training.settings import Choice
from rnbench.utils.errors import InputError
from rnbench.utils.names import printable

log = logging.getLogger(__name__)

Source = str | Path | Choice | Dataset


@dataclass(frozen=True)
class PriorSource:
    """One source of prior data, matched to the new vehicle's data.

    Attributes:
        name: What reports call it. It differs from the names of the other sources.
        dataset: Its runs in the schema of the new data. A spectrum or covariate that the source lacks is NaN, possibly
            in all runs. A line outside its frequency range has the same value in all runs.
        notes: Sentences that name everything that could not be matched.
        original: The source before it was matched, or None if `dataset` was made in another way.
    """

    name: str
    dataset: Dataset
    notes: tuple[str, ...]
    original: Dataset | None = None


def load_priors(sources: Source | Iterable[Source] | None, new: Dataset) -> list[PriorSource]:
    """Load sources of prior data, match them to the new data, and log what could not be matched.

    Args:
        sources: One or several datasets, dataset files, manifests or registered names.
        new: The new vehicle's data, prepared for training. It may have any number of builds, and need not have measured
            targets.

    Raises:
        InputError: If a source has no microphone or no frequency in common with the new data, holds any of its runs, or
            is given twice.
    """
    originals = [load_data(source) for source in as_source_list(sources)]
    datasets = [_corrected(original) for original in originals]
    priors: list[PriorSource] = []
    for index, dataset in enumerate(datasets):
        _check_holds_no_new_runs(dataset, new)
        for earlier in datasets[:index]:
            _check_differs(dataset, earlier)
        name = _distinct_name(dataset.name, [prior.name for prior in priors])
        matched, notes = in_schema_of(new, dataset.replace(name=name))
        priors.append(PriorSource(name, matched, tuple(notes), originals[index]))
    for prior in priors:
        for note in prior.notes:
            log.warning(printable(note))
    return priors


def as_source_list(sources: Source | Iterable[Source] | None) -> list[Source]:
    """Return the argument `prior`, which may be one source or none, as a list."""
    if sources is None:
        return []
    listed = list(sources) if isinstance(sources, Iterable) and not isinstance(sources, Source) else [sources]
    for source in listed:
        if not isinstance(source, Source):
            raise InputError(
                f"A prior cannot be of the type {type(source).__name__}. Give a Dataset, a file or a registered name."
            )
    return listed


def _corrected(dataset: Dataset) -> Dataset:
    """Correct a source as training data is corrected. It may have any number of builds.

    The parts' stiffness and damping are converted to dB, and dead sensors are marked as missing. A run loses its
    cross-spectra if one of its sensors has the opposite polarity to that in most runs.
    """
    if not dataset.has_target or not len(dataset.measured_targets[0]):
        raise InputError(f"The prior {dataset.name} has no microphone spectra, so nothing can be learnt from it.")
    dataset = mask_dead_sensors(with_parts_in_decibels(dataset))
    return without_cross_spectra_of(dataset, reversed_against_majority(dataset))


def _check_holds_no_new_runs(source: Dataset, new: Dataset) -> None:
    original_of_row = find_copies(source, new)
    is_copy = original_of_row != NO_COPY
    if is_copy.any():
        row = is_copy.argmax()
        raise InputError(
            f"The prior {source.name} holds runs of the new vehicle ({is_copy.sum()} of its {len(source)}): its run "
            f"{source.sample.item(row)!r} has the spectrum of {new.sample.item(original_of_row[row])!r} in {new.name}. "
            "The errors would be too optimistic. Remove those runs from the prior."
        )


def _check_differs(source: Dataset, other: Dataset) -> None:
    """Refuse two sources if one has only runs of the other. They may share some, such as a simulated baseline."""
    for part, whole in ((source, other), (other, source)):
        if (find_copies(part, whole) != NO_COPY).all():
            raise InputError(
                f"The same prior is given twice: all runs of {part.name} are also in {whole.name}. Give it once."
            )


def _distinct_name(name: str, taken: Sequence[str]) -> str:
    candidates = [name, *(f"{name} ({number})" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)
