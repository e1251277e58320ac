"""Takes the Python objects out of a call of `run`, so that the rest of planning sees only names."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from rnbench import registry
from rnbench.benchmark.planning.overrides import Overrides
from rnbench.data import Dataset
from rnbench.fits.suite import SuiteSource
from rnbench.registry.regressor_factory import as_factory
from rnbench.utils.errors import InputError

GIVEN = "the call of rnbench.run"  # the origin of models that were given as objects


def with_objects_named(suite: SuiteSource, overrides: Overrides) -> tuple[SuiteSource, Overrides]:
    """Each regressor is registered under its class's name, and a suite's own Dataset becomes the `data` override."""
    overrides, names = overrides.copy(), dict[int, str]()

    def named(entry: Any) -> Any:
        if isinstance(entry, Mapping):
            return {**entry, "model": named(entry["model"])} if "model" in entry else entry
        if not isinstance(entry, str) and id(entry) not in names:
            names[id(entry)] = _registered(entry)
        return names.get(id(entry), entry)

    if (models := overrides.get("models")) is not None and not isinstance(models, str):
        overrides["models"] = list(map(named, _several(models)))
    if isinstance(suite, Mapping):
        suite = dict(suite)
        if "models" in suite:
            suite["models"] = list(map(named, _several(suite["models"])))
        if isinstance(suite.get("data"), Dataset):
            own = suite.pop("data")
            overrides["data"] = overrides.get("data") or own
    return suite, overrides


def _several(models: Any) -> list[Any]:
    """A pipeline can be iterated over too."""
    return (
        list(models)
        if isinstance(models, Iterable) and not isinstance(models, str) and not hasattr(models, "fit")
        else [models]
    )


def _registered(regressor: Any) -> str:
    if not (hasattr(regressor, "fit") and (isinstance(regressor, type) or hasattr(regressor, "get_params"))):
        raise InputError(
            f"A model is a name or a scikit-learn regressor, not a {type(regressor).__name__}. "
            "Register anything else with @rnbench.model or @rnbench.estimator, and give its name."
        )
    kind = (regressor if isinstance(regressor, type) else type(regressor)).__name__
    taken = {model.name for model in registry.registered(registry.Model)}
    name = next(name for n in count(1) if (name := f"{kind}-{n}" if n > 1 else kind) not in taken)
    registry.add(registry.Model(name, "", as_factory(regressor), adapter="estimator", origin=GIVEN))
    return name
