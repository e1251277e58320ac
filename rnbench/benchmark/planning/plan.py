"""A plan: every cell of the results, and the fits that fill them."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, Unpack

from rnbench import registry
from rnbench.benchmark.planning.cells import Cell, cells_of
from rnbench.benchmark.planning.objects import with_objects_named
from rnbench.benchmark.planning.overrides import Overrides, apply_overrides
from rnbench.benchmark.planning.search import Answers, Outcomes, Request
from rnbench.data import Dataset
from rnbench.fits.data_sources import load_training_data
from rnbench.fits.fit import Fit
from rnbench.fits.protocols import FEWEST_TRAINING_BUILDS
from rnbench.fits.recipes import warn_of_overridden_settings
from rnbench.fits.suite import Suite, SuiteSource, load_suites
from rnbench.models.adapters import learner_for
from rnbench.registry.plugins import load_plugins
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

MAX_FITS = 200_000


@dataclass(frozen=True)
class Plan:
    name: str
    suites: list[Suite]
    datasets: dict[str, Dataset]  # by fingerprint
    cells: list[Cell]

    @property
    def rounds(self) -> int:
        return max(cell.search.rounds if cell.search else 1 for cell in self.cells)

    @property
    def requests(self) -> list[Request]:
        """What searchers must answer before the plan can go on."""
        return list({cell.request.key: cell.request for cell in self.cells if cell.request}.values())

    def retraced(self, outcomes: Outcomes, answers: Answers) -> Self:
        """With every search taken as far as these outcomes and answers lead."""
        return replace(self, cells=[cell.retraced(outcomes, answers) for cell in self.cells])

    def with_stand_ins(self) -> Self:
        """For an estimate: every search has its full number of points."""
        return replace(self, cells=[cell.with_stand_ins() for cell in self.cells])

    def first_fits(self) -> list[Fit]:
        """The fits that wait for no other."""
        return self.round_fits(0)

    def round_fits(self, number: int) -> list[Fit]:
        """The fits that wait only for those of earlier rounds."""
        points = (point for cell in self.cells for point in cell.round(number))
        return _distinct(fit for point in points for fit in point.trials or (point.final, *point.learning))

    def refits(self, outcomes: Outcomes | None = None) -> list[Fit]:
        """The fits of nested choices' winners. Without outcomes, each middle point stands in for an estimate."""
        nested = [cell for cell in self.cells if any(fit.split.inner for fit in cell.points[0].trials)]
        chosen = (cell.points[len(cell.points) // 2] if outcomes is None else cell.choice(outcomes) for cell in nested)
        return _distinct(fit for point in chosen if point for fit in (point.final, *point.learning))

    def fits(self, outcomes: Outcomes | None = None) -> list[Fit]:
        """Those of every round, and the `refits`."""
        rounds = (fit for number in range(self.rounds) for fit in self.round_fits(number))
        return _distinct([*rounds, *self.refits(outcomes)])


def _distinct(fits: Iterable[Fit]) -> list[Fit]:
    return list({fit.key: fit for fit in fits}.values())


def make_plan(suite: SuiteSource, **overrides: Unpack[Overrides]) -> Plan:
    """Every fit that a suite asks for, once its `overrides` are applied. Bad input is refused here."""
    plugin_models = [item.name for item in load_plugins(overrides.get("plugins", ())) if item.kind == "model"]
    with registry.temporarily():
        suite, overrides = with_objects_named(suite, overrides)
        name, suites = load_suites(suite)
        suites = apply_overrides(suites, overrides, plugin_models)
        _check_size(suites)
        _warn_of_unequal_budgets(suites)
        given = None if (data := overrides.get("data")) is None else load_training_data(data)
        datasets: dict[str, Dataset] = {}
        cells: list[Cell] = []
        for index, each in enumerate(suites):
            dataset = _for_suite(given or _own_data(each), each, datasets)
            dataset = datasets.setdefault(dataset.fingerprint, dataset)
            possible = {"protocols": _possible_splits(each, dataset)}
            suites[index] = fitted = _with_possible_models(each, dataset).model_copy(update=possible)
            cells += [cell for entry in fitted.models for cell in cells_of(fitted, entry, dataset)]
            _warn_of_overridden_plugins(fitted)
    return Plan(f"{name}-{given.name}" if given else name, suites, datasets, cells)


def _own_data(suite: Suite) -> Dataset:
    if suite.data is None:
        raise InputError(f"The suite {suite.name} has no data of its own. Give yours with --data FILE.")
    return load_training_data(suite.data)


def _for_suite(dataset: Dataset, suite: Suite, others: dict[str, Dataset]) -> Dataset:
    """With the suite's bands, and a name that no other dataset has."""
    dataset = dataset.afresh(bands=suite.bands) if suite.bands else dataset
    taken = any(other.name == dataset.name for key, other in others.items() if key != dataset.fingerprint)
    return dataset.replace(name=f"{dataset.name}-{suite.name}") if taken else dataset


def _with_possible_models(suite: Suite, dataset: Dataset) -> Suite:
    """Without the models that cannot run on the data. The suite's note says why."""
    names = dict.fromkeys(entry.model for entry in suite.models)
    reasons = {name: learner_for(registry.get(registry.Model, name)).cannot_run_on(dataset) for name in names}
    if all(reasons.values()):
        name, reason = reasons.popitem()
        raise InputError(f"The model {name} cannot run on {dataset.name}: {reason}.")
    said = [f"{name} was left out: {reason}." for name, reason in reasons.items() if reason]
    return suite.model_copy(
        update={
            "models": [entry for entry in suite.models if not reasons[entry.model]],
            "learning_curve": [name for name in suite.learning_curve if not reasons.get(name)],
            "note": " ".join([suite.note, *said]).strip(),
        }
    )


def _possible_splits(suite: Suite, dataset: Dataset) -> dict[str, int]:
    if suite.inputs == "design" and not (dataset.schema.factors or any(each.is_design for each in dataset.channels)):
        raise InputError(
            f"{dataset.name} has no design inputs: no channel is a part's stiffness or damping, and it has no factors. "
            "Give those, or leave out `--inputs design`."
        )
    protocols = [registry.get(registry.Protocol, name) for name in suite.protocols]
    possible = {each.name: each.factory.possible_splits(dataset, suite.protocols[each.name]) for each in protocols}
    for each in protocols:
        if not possible[each.name] and (each.name not in suite.optional or not any(possible.values())):
            raise InputError(f"The protocol {each.name} cannot run on {dataset.name}: it needs {each.needs}.")
    declared_families = set(dataset.family.tolist()) - {""}
    if possible.get("family") == 0 and len(declared_families) > 1:
        log.warning(
            "The protocol family is left out, although the data names %d families. It needs a family of several "
            "builds, a build whose parts occur in no other family, and %d builds to train on outside that family.",
            len(declared_families),
            FEWEST_TRAINING_BUILDS,
        )
    return {name: splits for name, splits in possible.items() if splits}


def _warn_of_unequal_budgets(suites: list[Suite]) -> None:
    for suite in suites:
        if len(budgets := sorted({suite.trials_of(entry) for entry in suite.models if entry.search})) > 1:
            unequal = f"The searches of {suite.name} have from {budgets[0]} to {budgets[-1]} trials"
            log.warning("%s, which favours some. --trials N gives all the same.", unequal)


def _warn_of_overridden_plugins(suite: Suite) -> None:
    remedy = "To keep the model's values, give them in the `settings` of its entry in a suite file."
    for entry in suite.models:
        model = registry.get(registry.Model, entry.model)
        warn_of_overridden_settings(suite, model, [*entry.settings, *entry.grid, *entry.search], remedy)


def _check_size(suites: list[Suite]) -> None:
    fits = sum(
        sum(suite.protocols.values())
        * (suite.trials_of(entry) if entry.search else math.prod(map(len, entry.grid.values())))
        * (suite.inner_splits if entry.grid or entry.search else 1)
        for suite in suites
        for entry in suite.models
    )
    if fits > MAX_FITS:
        raise InputError(
            f"This plan has {fits:,} fits, and the limit is {MAX_FITS:,}. Use fewer splits, grid points or trials."
        )
