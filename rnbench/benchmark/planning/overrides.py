"""Applies overrides to suites: the changes that the command line, or the caller of `rnbench.run`, asks for.

A suite describes a benchmark: its data, its entries (models with their settings), and its protocols (ways to split the
data), each with a number of splits. A suite is changed as a dict of its fields, and is then validated again. A study
runs one or more suites. An entry may tune its hyperparameters with a `grid` of values, or with a `search`, whose
`trials` is the number of points (combinations of values) to try.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from rnbench import registry
from rnbench.data import Dataset
from rnbench.fits.prior_data import Source
from rnbench.fits.search_spaces import searched_settings
from rnbench.fits.suite import Suite, checked_suite
from rnbench.models.adapters import learner_for
from rnbench.registry import Model, Protocol
from rnbench.utils.errors import InputError, unknown_name_message


class Overrides(TypedDict, total=False):
    """The keyword arguments that change a suite. One that is missing or None changes nothing.

    Attributes:
        data: The dataset to use in every suite.
        prior: The prior data of every suite: one or several sources, each given as `data` is. With an empty list,
            there is none.
        models: The models to run: names, as a list or separated by commas, and scikit-learn regressors.
        protocol: The only protocol to run.
        inputs: What a model sees of the test rows: "measured" inputs, or "design" parameters only. The first include
            accelerations, for example, and the second are values such as the stiffness of parts.
        splits: The number of splits of every protocol.
        epochs: The number of epochs of every network.
        trials: The number of points that every hyperparameter search tries.
        seed: The random seed.
        plugins: Python files that register further models, metrics and other components.
    """

    data: str | Path | Dataset | None
    prior: Source | Sequence[Source] | None
    models: Any
    protocol: str | None
    inputs: str | None
    splits: int | None
    epochs: int | None
    trials: int | None
    seed: int | None
    plugins: Sequence[str | Path]


def apply_overrides(suites: Sequence[Suite], overrides: Overrides, plugin_models: Sequence[str]) -> list[Suite]:
    """Return the suites with all overrides but `data` and `prior` applied, except any left without model or protocol.

    Args:
        suites: The suites of a study.
        overrides: The changes to make. Its `models` must already be names.
        plugin_models: The models that the plugins register. They are added unless `models` is given.
    """
    for key in overrides:
        if key not in Overrides.__annotations__:
            raise InputError(unknown_name_message("argument", key, Overrides.__annotations__))
    chosen = _model_names(overrides.get("models"))
    entries = [entry for suite in suites for entry in suite.models]
    if overrides.get("trials") is not None and not any(entry.search for entry in entries):
        raise InputError("--trials is the budget of each `search`, and this suite has none. The suite `tuned` has.")

    # Models that no suite lists are added to the suites that accept plugins. Chosen ones must run in any case.
    listed = {entry.model for entry in entries}
    new_models = [name for name in chosen or plugin_models if name not in listed]
    accepting_suites = [suite for suite in suites if suite.add_plugins]
    if chosen and not accepting_suites:
        accepting_suites = list(suites)

    changed = []
    for suite in suites:
        fields = suite.model_dump()
        if chosen:
            fields["models"] = [entry for entry in fields["models"] if entry["model"] in chosen]
        fields["protocols"] = _splits_by_protocol(suite, overrides, is_only_suite=len(suites) == 1)
        _override_settings(fields, overrides)
        if suite in accepting_suites:
            fields["models"] = [*fields["models"], *new_models]
        if fields["models"] and fields["protocols"]:
            changed.append(checked_suite(fields, f"suite {suite.name}"))
    if not changed:
        raise InputError("No suite has both those models and that protocol. Leave out --models or --protocol.")
    return changed


def _model_names(models: str | Sequence[str] | None) -> list[str]:
    """Return the distinct, registered names in the `models` override."""
    if models is None:
        return []
    if isinstance(models, str):
        models = models.split(",")
    if not all(isinstance(name, str) for name in models):
        raise InputError("`models` takes names and regressors. For settings and grids, give the suite as a dict.")
    names = [name.strip() for name in models if name.strip()]
    if not names:
        raise InputError("--models is empty. Name some, as in --models ridge,cnn.")
    return [registry.get(Model, name).name for name in dict.fromkeys(names)]


def _splits_by_protocol(suite: Suite, overrides: Overrides, is_only_suite: bool) -> dict[str, int]:
    """Return the protocols that a suite runs, each with its number of splits."""
    counts = suite.protocols
    protocol = overrides.get("protocol")
    if protocol:
        # A single suite runs the protocol even if it does not list it. Among several, such a suite is left out.
        if protocol not in counts and not is_only_suite:
            return {}
        # A protocol that the suite does not list gets the suite's largest number of splits.
        counts = {protocol: counts.get(protocol, max(counts.values()))}
    elif overrides.get("inputs") == "design":
        # A protocol with data leakage tests on blends of the vehicles that it trains on, so it cannot test a new
        # design.
        counts = {name: count for name, count in counts.items() if not registry.get(Protocol, name).leaks}
    splits = overrides.get("splits")
    return counts if splits is None else dict.fromkeys(counts, splits)


def _override_settings(fields: dict[str, Any], overrides: Overrides) -> None:
    """Apply the overrides that choose neither models nor splits to a suite's fields, in place."""
    if overrides.get("protocol"):
        fields["optional"] = []  # A protocol that was asked for by name may not be skipped.
    if overrides.get("inputs"):
        fields["inputs"] = overrides["inputs"]
    if overrides.get("seed") is not None:
        fields["seed"] = overrides["seed"]
    if overrides.get("epochs") is not None:
        fields["settings"]["epochs"] = overrides["epochs"]
        for entry in fields["models"]:
            _remove_epochs(entry)
    if overrides.get("trials") is not None:
        fields["trials"] = overrides["trials"]
        for entry in fields["models"]:
            entry["search"].pop("trials", None)  # An entry's own number would take precedence over the suite's.


def _remove_epochs(entry: dict[str, Any]) -> None:
    """Remove `epochs` from a network's entry, in place, so that the suite's value applies."""
    # A learner is the object that trains a model. For a model that is not a network, `epochs` is left alone.
    learner = learner_for(registry.get(Model, entry["model"]))
    if "epochs" not in learner.training_settings:
        return
    for section in ("settings", "grid", "search"):
        entry[section].pop("epochs", None)
    # A search that varied only `epochs` has nothing left to vary.
    if not searched_settings(entry["search"]):
        entry["search"] = {}
