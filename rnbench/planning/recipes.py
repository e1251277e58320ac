"""Resolves a model's settings, and refuses those that it does not take."""

import inspect
from collections.abc import Mapping
from typing import Any

from rnbench import registry, yamlfile
from rnbench.catalogue import ENGINE_VERSION
from rnbench.errors import InputError, unknown
from rnbench.planning.fits import Recipe
from rnbench.planning.suite import Protocol, Suite
from rnbench.plugins import code_version
from rnbench.registry import Component
from rnbench.seeds import digest
from rnbench.training.settings import Choice, Settings

# Factory parameters that rnbench fills in.
_CONTEXT = {"channels", "lines", "freq", "seed"}


def make_recipe(suite: Suite, name: str, own: Mapping[str, Any], protocol: Protocol = "grouped") -> Recipe:
    """The model's published settings, under the suite's, under its `own` in that suite."""
    model = registry.get("model", name)
    shared = yamlfile.validate(Settings, dict(suite.settings), f"suite {suite.name}: settings")
    training = Settings.model_fields.keys() if model.network else {"augmentation"}
    options = {key: value for key, value in own.items() if key not in training}
    _check_options(model, options, also=set(training))
    given = {key: value for key, value in own.items() if key in training}
    if model.network:
        given = {**model.recipe, **suite.settings, **given}
    else:
        # Estimators learn from measured rows, except where the papers' pool is all there is.
        given = {"augmentation": shared.augmentation if protocol == "paper" else "none", **given}
    settings = yamlfile.validate(Settings, given, f"suite {suite.name}: {name}")
    loss, augmentation = _chosen("loss", settings.loss), _chosen("augmentation", settings.augmentation)
    code = digest(ENGINE_VERSION, *map(code_version, (model, loss, augmentation)))
    return Recipe(model, options, settings, loss, augmentation, suite.rows.model_dump(), code)


def _chosen(kind: registry.Kind, choice: Choice) -> Component:
    component = registry.get(kind, choice.name)
    _check_options(component, choice.options, also=set())
    return component


def _check_options(component: Component, options: Mapping[str, Any], also: set[str]) -> None:
    if not options:
        return
    parameters = component.parameters
    if any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    handed_over = _CONTEXT if component.kind == "model" else {"a", "b", "rng", "prediction", "target", "targets"}
    known = parameters.keys() - handed_over
    for key, value in options.items():
        if key not in known:
            raise InputError(f"{component.name}: {unknown('setting', key, known | also)}")
        default = parameters[key].default
        if isinstance(default, int | float) and isinstance(value, str):
            raise InputError(f"{component.name}: {key} is the text {value!r}. Give a value like {default!r}.")
