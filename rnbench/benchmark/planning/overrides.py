"""What the command line, or the caller of `run`, changes in a suite."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from rnbench import registry
from rnbench.data import Dataset
from rnbench.fits.search_spaces import varied
from rnbench.fits.suite import Suite, checked_suite
from rnbench.models.adapters import learner_for
from rnbench.registry import Model, Protocol
from rnbench.utils.errors import InputError, unknown


class Overrides(TypedDict, total=False):
    data: str | Path | Dataset | None
    models: Any  # names, as a list or with commas, and scikit-learn regressors
    protocol: str | None
    inputs: str | None
    splits: int | None
    epochs: int | None
    trials: int | None
    seed: int | None
    plugins: Sequence[str | Path]


def apply_overrides(suites: Sequence[Suite], overrides: Overrides, plugin_models: Sequence[str]) -> list[Suite]:
    """Suites that are left with no model or no protocol drop out."""
    for key in overrides.keys() - Overrides.__annotations__.keys():
        raise InputError(unknown("argument", key, Overrides.__annotations__))
    chosen = _names(overrides.get("models"))
    listed = {entry.model for suite in suites for entry in suite.models}
    hosts = [suite for suite in suites if suite.add_plugins] or (suites if chosen else [])
    guests = [name for name in chosen or plugin_models if name not in listed]
    if overrides.get("trials") is not None and not any(entry.search for suite in suites for entry in suite.models):
        raise InputError("--trials is the budget of each `search`, and this suite has none. The suite `tuned` has.")
    changed = []
    for suite in suites:
        fields = suite.model_dump()
        entries = [entry for entry in fields["models"] if not chosen or entry["model"] in chosen]
        fields["models"] = entries + (guests if suite in hosts else [])
        fields["protocols"] = _protocols(suite, overrides, alone=len(suites) == 1)
        if overrides.get("protocol"):
            fields["optional"] = []
        fields["inputs"] = overrides.get("inputs") or suite.inputs
        if overrides.get("inputs") == "design" and not overrides.get("protocol"):
            fields["protocols"] = {
                name: own for name, own in fields["protocols"].items() if not registry.get(Protocol, name).leaks
            }
        if (seed := overrides.get("seed")) is not None:
            fields["seed"] = seed
        if (epochs := overrides.get("epochs")) is not None:
            _set_epochs(fields, epochs)
        if (trials := overrides.get("trials")) is not None:
            fields["trials"] = trials
            for entry in entries:
                entry["search"].pop("trials", None)
        if fields["models"] and fields["protocols"]:
            changed.append(checked_suite(fields, f"suite {suite.name}"))
    if not changed:
        raise InputError("No suite has both those models and that protocol. Leave out --models or --protocol.")
    return changed


def _names(models: str | Sequence[str] | None) -> list[str]:
    if models is None:
        return []
    if not all(isinstance(name, str) for name in models):
        raise InputError("`models` takes names and regressors. For settings and grids, give the suite as a dict.")
    names = [name.strip() for name in (models.split(",") if isinstance(models, str) else models)]
    if not any(names):
        raise InputError("--models is empty. Name some, as in --models ridge,cnn.")
    return [registry.get(Model, name).name for name in dict.fromkeys(names) if name]


def _protocols(suite: Suite, overrides: Overrides, alone: bool) -> dict[str, int]:
    counts = suite.protocols
    if only := overrides.get("protocol"):
        counts = {only: counts.get(only, max(counts.values()))} if alone or only in counts else {}
    splits = overrides.get("splits")
    return counts if splits is None else dict.fromkeys(counts, splits)


def _set_epochs(fields: dict[str, Any], epochs: int) -> None:
    fields["settings"]["epochs"] = epochs
    for entry in fields["models"]:
        if isinstance(entry, dict) and "epochs" in learner_for(registry.get(Model, entry["model"])).training_settings:
            entry["settings"].pop("epochs", None)
            entry["grid"].pop("epochs", None)
            entry["search"].pop("epochs", None)
            if not varied(entry["search"]):
                entry["search"] = {}
