"""Replaces the Python objects in a call of `rnbench.run` by names, so that the rest of planning sees only names.

A caller may give scikit-learn regressors as models, and a `Dataset` as data. They may be in the suite (the description
of the benchmark, given as a dict) or in the overrides (the keyword arguments that change the suite).
"""

from collections.abc import Iterable, Mapping
from typing import Any

from rnbench import registry
from rnbench.benchmark.planning.overrides import Overrides
from rnbench.data import Dataset
from rnbench.fits.suite import SuiteSource
from rnbench.registry.regressor_factory import as_factory
from rnbench.utils.errors import InputError

# Shown in messages as the origin of a model that was given as an object.
_ORIGIN = "the call of rnbench.run"


def replace_objects_by_names(suite: SuiteSource, overrides: Overrides) -> tuple[SuiteSource, Overrides]:
    """Register each regressor under the name of its class, and move a suite's `Dataset`s to the overrides.

    Returns:
        Changed copies of the suite and the overrides.
    """
    overrides = overrides.copy()
    names_by_id: dict[int, str] = {}  # An object that is given twice is registered once.

    def with_name(entry: Any) -> Any:
        """Replace the regressor in an item of `models`, which is a name, a regressor or a dict with a `model`."""
        if isinstance(entry, str):
            return entry
        if isinstance(entry, Mapping):
            return {**entry, "model": with_name(entry["model"])} if "model" in entry else entry
        if id(entry) not in names_by_id:
            names_by_id[id(entry)] = _register(entry)
        return names_by_id[id(entry)]

    models = overrides.get("models")
    if models is not None and not isinstance(models, str):
        overrides["models"] = [with_name(entry) for entry in _as_list(models)]
    if isinstance(suite, Mapping):
        suite = dict(suite)
        if "models" in suite:
            suite["models"] = [with_name(entry) for entry in _as_list(suite["models"])]
        if isinstance(suite.get("data"), Dataset):
            dataset = suite.pop("data")
            # The argument `data` takes precedence over the suite's data.
            overrides["data"] = overrides.get("data") or dataset
        prior = suite.get("prior")
        if any(isinstance(source, Dataset) for source in (prior if isinstance(prior, list | tuple) else [prior])):
            del suite["prior"]
            if overrides.get("prior") is None:
                overrides["prior"] = prior
    return suite, overrides


def _as_list(models: Any) -> list[Any]:
    # A name and a scikit-learn pipeline can be iterated over, but each is a single model.
    if isinstance(models, str) or hasattr(models, "fit") or not isinstance(models, Iterable):
        return [models]
    return list(models)


def _register(regressor: Any) -> str:
    """Register a regressor or its class under an unused name, such as `Ridge` or `Ridge-2`, and return that name."""
    is_class = isinstance(regressor, type)
    if not (hasattr(regressor, "fit") and (is_class or hasattr(regressor, "get_params"))):
        raise InputError(
            f"A model is a name or a scikit-learn regressor, not a {type(regressor).__name__}. "
            "Register anything else with @rnbench.model or @rnbench.estimator, and give its name."
        )
    class_name: str = regressor.__name__ if is_class else type(regressor).__name__
    taken = {model.name for model in registry.registered(registry.Model)}
    name = class_name
    number = 1
    while name in taken:
        number += 1
        name = f"{class_name}-{number}"
    # The description is empty. The adapter "estimator" trains a model through its `fit` and `predict` methods.
    registry.add(registry.Model(name, "", as_factory(regressor), adapter="estimator", origin=_ORIGIN))
    return name
