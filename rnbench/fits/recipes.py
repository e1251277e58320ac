"""Resolves a model's settings, and refuses those that it does not take."""

import inspect
import logging
from collections.abc import Collection, Mapping
from typing import Any

from rnbench import registry
from rnbench.fits.suite import Suite
from rnbench.models.adapters import learner_for
from rnbench.models.contract import Recipe
from rnbench.registry import JUDGING, Augmentation, Component, Loss, Model, Protocol
from rnbench.registry.descriptions import is_plain
from rnbench.registry.plugins import code_of
from rnbench.training.settings import Choice, Settings
from rnbench.utils import yamlfile
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import printable

log = logging.getLogger(__name__)

# Parameters of factories that rnbench fills in.
_HANDED_OVER = {
    "model": {"channels", "lines", "freq", "seed", "inputs", "targets"},
    "augmentation": {"a", "b", "rng"},
    "loss": {"prediction", "target", "targets"},
}


def make_recipe(suite: Suite, model: str | Model, own: Mapping[str, Any], protocol: str = JUDGING) -> Recipe:
    """The model's published settings, under the suite's, under its `own` in that suite."""
    model = registry.get(Model, model) if isinstance(model, str) else model
    learner = learner_for(model)
    yamlfile.validate(Settings, dict(suite.settings), f"suite {suite.name}: settings")
    own = yamlfile.respelled(own, [*learner.training_settings, *model.defaults])
    given = {**model.defaults, **learner.inherits(suite.settings, registry.get(Protocol, protocol).leaks), **own}
    training = {key: given.pop(key) for key in learner.training_settings & given.keys()}
    options = _own_defaults(model) | checked_options(model, given, also=learner.training_settings)
    settings = yamlfile.validate(Settings, training, f"suite {suite.name}: {model.name}")
    if settings.scaling == "suited":
        # docs/methods.md has the measurements. A user's network may rely on values in [0, 1].
        suited = "centred" if model.built_in else model.defaults.get("scaling", Settings().scaling)
        settings = yamlfile.validate(Settings, training | {"scaling": suited}, model.name)
    loss, augmentation = registry.get(Loss, settings.loss.name), registry.get(Augmentation, settings.augmentation.name)
    chosen = {
        "loss": checked_choice(loss, settings.loss),
        "augmentation": checked_choice(augmentation, settings.augmentation),
    }
    code = code_of(model, loss, augmentation)
    return Recipe(
        learner, options, settings.model_copy(update=chosen), loss, augmentation, suite.rows.model_dump(), code
    )


def warn_of_overridden_settings(suite: Suite, model: Model, explicit: Collection[str], remedy: str) -> None:
    """Log every setting that a plugin's model was registered with and that the suite's `settings` replace.

    Args:
        suite: The suite whose `settings` apply to all networks.
        model: The registered model. Nothing is logged for a built-in one, whose recipe is the suite's to choose.
        explicit: The settings that the user gave for this model in particular. They are not listed.
        remedy: A sentence that says how to keep the registered values.
    """
    if model.built_in:
        return
    candidates = model.defaults.keys() & suite.settings.keys()
    candidates -= {yamlfile.spelled(name, model.defaults) for name in explicit}
    if suite.settings.get("scaling") == "suited":  # This value asks for the model's registered scaling.
        candidates.discard("scaling")
    changes = []
    for name in sorted(candidates):
        registered = _normalised(name, model.defaults[name], model.name)
        used = _normalised(name, suite.settings[name], f"suite {suite.name}: settings")
        if used != registered:
            changes.append(f"{name} is {used} instead of {registered}")
    if changes:
        message = f"The suite {suite.name} overrides settings of the model {model.name}: {'; '.join(changes)}. {remedy}"
        log.warning("%s", printable(message))


def _normalised(name: str, value: Any, source: str) -> Any:
    """Return a training setting in its standard spelling, so that `mixup` equals `{name: mixup}`."""
    return yamlfile.validate(Settings, {name: value}, source).model_dump()[name]


def _own_defaults(model: Model) -> dict[str, Any]:
    """Those of a user's factory, so that a fit's record is complete. The catalogue holds the built-in ones."""
    handed_over = {*_HANDED_OVER["model"], "device"}
    return {
        name: each.default
        for name, each in ({} if model.built_in else model.parameters).items()
        if is_plain(each.default) and each.kind is not each.POSITIONAL_ONLY and name not in handed_over
    }


def checked_choice(component: Component, choice: Choice) -> Choice:
    return choice.model_copy(update={"options": checked_options(component, choice.options)})


def checked_options(component: Component, options: Mapping[str, Any], also: Collection[str] = ()) -> dict[str, Any]:
    """The options as its factory spells them. Those that it does not take are refused, with `also` as suggestions."""
    if isinstance(component, Model) and component.built_in:
        defaults = component.defaults
    elif not options or any(each.kind is inspect.Parameter.VAR_KEYWORD for each in component.parameters.values()):
        return dict(options)
    else:
        parameters = component.parameters.items()
        defaults = {name: each.default for name, each in parameters if name not in _HANDED_OVER.get(component.kind, ())}
    options = yamlfile.respelled(options, defaults)
    for key, value in options.items():
        if key not in defaults:
            raise InputError(f"{component.name}: {unknown('setting', key, {*defaults, *also})}")
        if isinstance(defaults[key], int | float) and isinstance(value, str):
            raise InputError(f"{component.name}: {key} is the text {value!r}. Give a value like {defaults[key]!r}.")
    return options
