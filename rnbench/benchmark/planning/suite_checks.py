"""Checks suites while a study is planned, before anything is trained.

A suite describes a benchmark: its entries (models with their settings), and its protocols (ways to split the data),
each with a number of splits. A fit is one training of one entry on one split. An entry may try several points
(combinations of hyperparameters), from a grid or a search, and an inner cross-validation then scores each point. A
build is one configuration of the vehicle. A family is a set of related builds, such as those of one donor car.
"""

import logging
import math

from rnbench import registry
from rnbench.data import Dataset
from rnbench.fits.protocols import MIN_TRAINING_BUILDS
from rnbench.fits.recipes import warn_of_overridden_settings
from rnbench.fits.suite import Suite
from rnbench.models.adapters import learner_for
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

# The most fits in a plan. The limit refuses a mistyped grid before planning it takes much time and memory.
MAX_FITS = 200_000


def check_size(suites: list[Suite], has_given_prior: bool = False) -> None:
    """Raise an `InputError` if the suites ask for more than `MAX_FITS` fits.

    The count is approximate. It leaves out learning curves, and the final fit of each chosen point. Prior data
    doubles it, whether it is a suite's own or was given for all suites (`has_given_prior`).
    """
    fits = 0
    for suite in suites:
        splits = sum(suite.protocols.values()) * (2 if suite.prior or has_given_prior else 1)
        for entry in suite.models:
            grid_points = math.prod(len(values) for values in entry.grid.values())
            points = suite.trials_of(entry) if entry.search else grid_points
            inner_folds = suite.inner_splits if entry.grid or entry.search else 1
            fits += splits * points * inner_folds
    if fits > MAX_FITS:
        raise InputError(
            f"This plan has {fits:,} fits, and the limit is {MAX_FITS:,}. Use fewer splits, grid points or trials."
        )


def warn_of_unequal_budgets(suites: list[Suite]) -> None:
    """Warn of each suite whose hyperparameter searches try different numbers of points."""
    for suite in suites:
        budgets = {suite.trials_of(entry) for entry in suite.models if entry.search}
        if len(budgets) > 1:
            problem = f"The searches of {suite.name} have from {min(budgets)} to {max(budgets)} trials"
            log.warning("%s, which favours some. --trials N gives all the same.", problem)


def warn_of_overridden_plugins(suite: Suite) -> None:
    """Warn if the suite's settings replace training settings that a user's model declares."""
    remedy = "To keep the model's values, give them in the `settings` of its entry in a suite file."
    for entry in suite.models:
        model = registry.get(registry.Model, entry.model)
        warn_of_overridden_settings(suite, model, [*entry.settings, *entry.grid, *entry.search], remedy)


def restrict_to_dataset(suite: Suite, dataset: Dataset) -> Suite:
    """Return the suite with only the models and splits that can run on a dataset.

    Raises:
        InputError: No model can run, or the dataset lacks something that the suite requires.
    """
    _check_design_inputs(suite, dataset)
    protocols = _possible_splits(suite, dataset)
    return _with_possible_models(suite, dataset).model_copy(update={"protocols": protocols})


def _check_design_inputs(suite: Suite, dataset: Dataset) -> None:
    """Refuse a suite that predicts from design parameters only, if the dataset has none."""
    # A factor is a property such as the tyre brand. A design channel holds a part's stiffness or damping.
    has_design_inputs = dataset.schema.factors or any(channel.is_design for channel in dataset.channels)
    if suite.inputs == "design" and not has_design_inputs:
        raise InputError(
            f"{dataset.name} has no design inputs: no channel is a part's stiffness or damping, and it has no factors. "
            "Give those, or leave out `--inputs design`."
        )


def _possible_splits(suite: Suite, dataset: Dataset) -> dict[str, int]:
    """Return how many splits of each protocol the dataset allows. An optional protocol that has none is left out."""
    protocols = [registry.get(registry.Protocol, name) for name in suite.protocols]
    counts = {
        protocol.name: protocol.factory.possible_splits(dataset, suite.protocols[protocol.name])
        for protocol in protocols
    }
    for protocol in protocols:
        # An optional protocol is skipped only if another protocol can run.
        may_be_skipped = protocol.name in suite.optional and any(counts.values())
        if not counts[protocol.name] and not may_be_skipped:
            raise InputError(f"The protocol {protocol.name} cannot run on {dataset.name}: it needs {protocol.needs}.")
    # A user who has named families expects that protocol to run, and is told why it does not. "" means no family.
    declared_families = set(dataset.family.tolist()) - {""}
    if counts.get("family") == 0 and len(declared_families) > 1:
        log.warning(
            "The protocol family is left out, although the data names %d families. It needs a family of several "
            "builds, a build whose parts occur in no other family, and %d builds to train on outside that family.",
            len(declared_families),
            MIN_TRAINING_BUILDS,
        )
    return {name: count for name, count in counts.items() if count}


def _with_possible_models(suite: Suite, dataset: Dataset) -> Suite:
    """Return the suite without the models that cannot run on the dataset, and with the reasons in its note."""
    names = dict.fromkeys(entry.model for entry in suite.models)
    # A learner is the object that trains a model. It gives an empty reason if the model can run.
    reasons = {name: learner_for(registry.get(registry.Model, name)).why_cannot_run_on(dataset) for name in names}
    if all(reasons.values()):
        name, reason = reasons.popitem()
        raise InputError(f"The model {name} cannot run on {dataset.name}: {reason}.")
    notes = [f"{name} was left out: {reason}." for name, reason in reasons.items() if reason]
    return suite.model_copy(
        update={
            "models": [entry for entry in suite.models if not reasons[entry.model]],
            "learning_curve": [name for name in suite.learning_curve if not reasons.get(name)],
            "note": " ".join([suite.note, *notes]).strip(),
        }
    )
