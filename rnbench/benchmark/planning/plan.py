"""Makes the plan of a study: every cell of its results, and the fits that fill them.

A study runs one or more suites. A suite describes a benchmark, and each of its entries is a model with settings. A cell
is one entry on one train/test split. It has a point for each combination of hyperparameters that it tries. A fit is one
training with fixed settings, and is identified by its key.

Fits are trained in stages. Each round of the searches waits for the round before it. Then come the refits: the best
point of each cell is trained on the cell's whole training set, as in nested cross-validation.

A search tries a few points in each round, and sends a request to a searcher, such as Optuna, for the next ones. A
point's `trials` are the fits that score it. Its `reported_fits` are needed only if it is chosen. `FitErrors` maps the
key of each finished fit to its test RMSE.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self, Unpack

from rnbench import registry
from rnbench.benchmark.planning.cells import Cell, cells_of
from rnbench.benchmark.planning.objects import replace_objects_by_names
from rnbench.benchmark.planning.overrides import Overrides, apply_overrides
from rnbench.benchmark.planning.priors import load_sources, usable_sources, uses_prior, with_twins
from rnbench.benchmark.planning.search import FitErrors, Request, Suggestions
from rnbench.benchmark.planning.suite_checks import (
    check_size,
    restrict_to_dataset,
    warn_of_overridden_plugins,
    warn_of_unequal_budgets,
)
from rnbench.data import Dataset
from rnbench.fits.data_sources import load_training_data
from rnbench.fits.fit import Fit
from rnbench.fits.prior_data import PriorSource, Source, as_source_list
from rnbench.fits.suite import Suite, SuiteSource, load_suites
from rnbench.registry.plugins import load_plugins
from rnbench.utils.errors import InputError


@dataclass(frozen=True)
class Plan:
    """Everything that a study trains.

    Attributes:
        name: The study's name, which is also the default name of its results folder.
        suites: The suites, with overrides applied and without what cannot run on their data.
        datasets: The datasets, by their fingerprint (content hash).
        cells: The cells of all suites.
        priors: The sources of prior data of each suite that has any, by the suite's name.
    """

    name: str
    suites: list[Suite]
    datasets: dict[str, Dataset]
    cells: list[Cell]
    priors: dict[str, list[PriorSource]] = field(default_factory=dict)

    @property
    def rounds(self) -> int:
        """The number of rounds of the longest search, or 1 if there is no search."""
        return max(cell.search.rounds if cell.search else 1 for cell in self.cells)

    @property
    def requests(self) -> list[Request]:
        """The distinct requests that searchers must answer before the plan can continue."""
        return list({cell.request.key: cell.request for cell in self.cells if cell.request}.values())

    def replayed(self, errors: FitErrors, suggestions: Suggestions) -> Self:
        """Return the plan with every search advanced as far as the known errors and suggestions allow."""
        return replace(self, cells=[cell.replayed(errors, suggestions) for cell in self.cells])

    def with_placeholders(self) -> Self:
        """Return the plan with every search filled up with placeholder points, to estimate its cost."""
        return replace(self, cells=[cell.with_placeholders() for cell in self.cells])

    def first_fits(self) -> list[Fit]:
        """Return the fits that wait for no other."""
        return self.round_fits(0)

    def round_fits(self, number: int) -> list[Fit]:
        """Return the fits of one round, which wait only for those of earlier rounds."""
        fits: list[Fit] = []
        for cell in self.cells:
            for point in cell.points_in_round(number):
                # A point without trials is its cell's only one, so its reported fits need not wait for a choice.
                fits += point.trials or point.reported_fits
        return _distinct(fits)

    def refits(self, errors: FitErrors | None = None) -> list[Fit]:
        """Return the reported fits of the points that inner cross-validation has chosen.

        Args:
            errors: The errors of the finished fits. If None, each cell's middle point is used, for an estimate.
        """
        fits: list[Fit] = []
        for cell in self.cells:
            # Without inner cross-validation, the rounds have already trained the final fit. Either the cell has one
            # point, or it uses `paper`, the protocol of the reproduced papers, which scores a point by its final fit.
            if not any(fit.split.inner for fit in cell.points[0].trials):
                continue
            point = cell.points[len(cell.points) // 2] if errors is None else cell.best_point(errors)
            if point is not None:
                fits += point.reported_fits
        return _distinct(fits)

    def fits(self, errors: FitErrors | None = None) -> list[Fit]:
        """Return the fits of every round, followed by the `refits` for these `errors`."""
        round_fits = [fit for number in range(self.rounds) for fit in self.round_fits(number)]
        return _distinct([*round_fits, *self.refits(errors)])


def _distinct(fits: Iterable[Fit]) -> list[Fit]:
    return list({fit.key: fit for fit in fits}.values())


def make_plan(suite: SuiteSource, **overrides: Unpack[Overrides]) -> Plan:
    """Plan every fit that a suite asks for.

    Args:
        suite: A built-in suite's name, a YAML file, or a dict with the keys of one. It may include other suites.
        **overrides: Changes to the suite, such as `data` and `models`. See `Overrides`.

    Raises:
        InputError: The suite, the overrides or the data are not valid, or do not fit together.
    """
    plugin_components = load_plugins(overrides.get("plugins", ()))
    plugin_models = [component.name for component in plugin_components if component.kind == "model"]
    # A model that was given as a Python object is registered under a name only until planning ends.
    with registry.temporary_registrations():
        suite, overrides = replace_objects_by_names(suite, overrides)
        name, suites = load_suites(suite)
        suites = apply_overrides(suites, overrides, plugin_models)
        prior = overrides.get("prior")
        given_prior = None if prior is None else as_source_list(prior)
        check_size(suites, has_given_prior=bool(given_prior))
        warn_of_unequal_budgets(suites)
        data = overrides.get("data")
        given_dataset = None if data is None else load_training_data(data)
        return _plan_suites(name, suites, given_dataset, given_prior)


def _plan_suites(
    name: str, suites: list[Suite], given_dataset: Dataset | None, given_prior: list[Source] | None
) -> Plan:
    """Plan each suite on the given dataset and prior data, or on those that the suite names where none is given."""
    planned_suites = []
    datasets: dict[str, Dataset] = {}
    cells: list[Cell] = []
    priors_by_suite = {}
    loaded_priors: dict[tuple[str, str], list[PriorSource]] = {}
    for suite in suites:
        dataset = _prepare_dataset(given_dataset or _load_suite_data(suite), suite, datasets)
        dataset = datasets.setdefault(dataset.fingerprint, dataset)  # Suites with equal data share one object.
        planned_suite = restrict_to_dataset(suite, dataset)
        warn_of_overridden_plugins(planned_suite)

        # Suites with the same data and sources share them, so that they are matched and logged once.
        prior_key = (dataset.fingerprint, repr(suite.prior) if given_prior is None else "")
        if prior_key not in loaded_priors:
            loaded_priors[prior_key] = load_sources(suite.prior if given_prior is None else given_prior, dataset)
        priors = loaded_priors[prior_key]
        if priors:
            priors_by_suite[suite.name] = priors
        planned_suite = with_twins(planned_suite, priors)
        planned_suites.append(planned_suite)
        for entry in planned_suite.models:
            sources = usable_sources(entry, priors) if uses_prior(planned_suite, entry.variant) else ()
            cells += cells_of(planned_suite, entry, dataset, sources)
    if given_dataset:
        name = f"{name}-{given_dataset.name}"
    return Plan(name, planned_suites, datasets, cells, priors_by_suite)


def _load_suite_data(suite: Suite) -> Dataset:
    if suite.data is None:
        raise InputError(f"The suite {suite.name} has no data of its own. Give yours with --data FILE.")
    return load_training_data(suite.data)


def _prepare_dataset(dataset: Dataset, suite: Suite, datasets: dict[str, Dataset]) -> Dataset:
    """Give a dataset the suite's frequency bands, and a name that none of the plan's other `datasets` has."""
    if suite.bands:
        dataset = dataset.rebuild(bands=suite.bands)
    other_names = {other.name for fingerprint, other in datasets.items() if fingerprint != dataset.fingerprint}
    if dataset.name in other_names:
        return dataset.replace(name=f"{dataset.name}-{suite.name}")
    return dataset
