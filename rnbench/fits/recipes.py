"""Builds a recipe, which is a model with all its settings resolved, and refuses settings that the model does not take.

There are two kinds of setting. Training settings, such as `epochs`, are the fields of `Settings`. Options are arguments
of a component's factory, which is the function or class that was registered. A component is a registered model, loss,
augmentation or dataset. It is either built in, or comes from a user's plugin.

A suite is the file that lists the models to compare, with settings that all its networks share. A protocol is a rule
for splitting the data. A learner wraps a registered model in the interface that all models share, and its
`training_settings` are the fields of `Settings` that apply to that model.

The default protocol, `RANKING_PROTOCOL`, tests on builds (prototypes) that were not trained on. A protocol `leaks` if
it augments the data before it splits them, so that its test rows are blends of training builds. A target is a channel
to predict, usually a microphone.
"""

import inspect
import logging
from collections.abc import Collection, Mapping
from typing import Any

from rnbench import registry
from rnbench.fits.suite import Suite
from rnbench.models.adapters import learner_for
from rnbench.models.contract import Recipe
from rnbench.registry import RANKING_PROTOCOL, Augmentation, Component, Loss, Model, Protocol
from rnbench.registry.descriptions import is_json_scalar
from rnbench.registry.plugins import code_of
from rnbench.training.settings import Choice, Settings
from rnbench.utils import yamlfile
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import printable

log = logging.getLogger(__name__)

# For each kind of component, the factory's arguments that rnbench supplies. They are not options.
_SUPPLIED_ARGUMENTS = {
    "model": {"channels", "lines", "freq", "seed", "inputs", "targets"},
    "augmentation": {"a", "b", "rng"},
    "loss": {"prediction", "target", "targets"},
}


def make_recipe(
    suite: Suite, model: str | Model, overrides: Mapping[str, Any], protocol: str = RANKING_PROTOCOL
) -> Recipe:
    """Resolve all the settings of a model.

    The suite's `settings` override the model's registered defaults, and `overrides` override both.

    Args:
        suite: The suite that lists the model.
        model: The model or its registered name.
        overrides: The training settings and options that the user gave for this model in particular.
        protocol: The protocol's name. Models other than networks use augmentation only under one that `leaks`,
            because the augmented rows are then all that there is to train on.

    Returns:
        The recipe.

    Raises:
        InputError: A setting is unknown, or has a value that is not valid.
    """
    model = registry.get(Model, model) if isinstance(model, str) else model
    learner = learner_for(model)
    # This only checks the suite's settings, so that a mistake is reported even if this model does not inherit them.
    yamlfile.validate(Settings, dict(suite.settings), f"suite {suite.name}: settings")
    # This respells keys that differ from a known one, for example in case.
    overrides = yamlfile.with_known_keys(overrides, [*learner.training_settings, *model.defaults])
    from_suite = learner.inherited_settings(suite.settings, registry.get(Protocol, protocol).leaks)
    merged = {**model.defaults, **from_suite, **overrides}

    training_values = {name: value for name, value in merged.items() if name in learner.training_settings}
    option_values = {name: value for name, value in merged.items() if name not in learner.training_settings}
    options = _plugin_defaults(model) | checked_options(model, option_values, other_names=learner.training_settings)
    settings = _training_settings(model, training_values, f"suite {suite.name}: {model.name}")

    loss = registry.get(Loss, settings.loss.name)
    augmentation = registry.get(Augmentation, settings.augmentation.name)
    checked_choices = {
        "loss": _checked_choice(loss, settings.loss),
        "augmentation": _checked_choice(augmentation, settings.augmentation),
    }
    settings = settings.model_copy(update=checked_choices)
    # `code` holds a hash of the components' code, so that a stored result is not reused after that code has changed.
    # `suite.rows` holds the numbers of training, validation and test rows (samples) after augmentation.
    code = code_of(model, loss, augmentation)
    return Recipe(learner, options, settings, loss, augmentation, suite.rows.model_dump(), code)


def _training_settings(model: Model, values: dict[str, Any], source: str) -> Settings:
    """Validate training settings, and replace the scaling "suited" by the one that suits the model.

    The scaling says how a network's inputs and targets are normalised. "centred" subtracts the mean spectrum and
    divides by each channel's standard deviation. The default, "line", maps each frequency of each channel to [0, 1].
    """
    settings = yamlfile.validate(Settings, values, source)
    if settings.scaling != "suited":
        return settings
    # docs/methods.md has the measurements for built-in models. A user's network may rely on values in [0, 1].
    scaling = "centred" if model.built_in else model.defaults.get("scaling", Settings().scaling)
    return yamlfile.validate(Settings, values | {"scaling": scaling}, model.name)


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
    candidates -= {yamlfile.known_spelling(name, model.defaults) for name in explicit}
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


def _plugin_defaults(model: Model) -> dict[str, Any]:
    """Return the default options in the signature of a plugin's factory, so that a fit records all its options.

    A built-in model has its defaults in the registry instead.
    """
    if model.built_in:
        return {}
    # A default that cannot be stored as a plain JSON value is not recorded.
    # A factory may also be given `device`, if its model was registered for GPUs.
    supplied = {*_SUPPLIED_ARGUMENTS["model"], "device"}
    defaults = {}
    for name, parameter in model.parameters.items():
        is_option = name not in supplied and parameter.kind is not parameter.POSITIONAL_ONLY
        if is_option and is_json_scalar(parameter.default):
            defaults[name] = parameter.default
    return defaults


def _checked_choice(component: Component, choice: Choice) -> Choice:
    """Check the options in a `Choice`, which holds the name of a component, such as a loss, and its options."""
    return choice.model_copy(update={"options": checked_options(component, choice.options)})


def checked_options(
    component: Component, options: Mapping[str, Any], other_names: Collection[str] = ()
) -> dict[str, Any]:
    """Check that a component's factory takes these options.

    Args:
        component: The registered model, loss, augmentation or dataset.
        options: The options, whose names may be typed in any case.
        other_names: Further valid settings, which the message for an unknown option may suggest.

    Returns:
        The options, with their names spelled as in the factory.

    Raises:
        InputError: An option is unknown, or is text where its default is a number.
    """
    # A built-in model lists its options in the registry. Any other component has them in its factory's signature.
    if isinstance(component, Model) and component.built_in:
        defaults = component.defaults
    elif not options or _takes_any_keyword(component):
        return dict(options)
    else:
        supplied = _SUPPLIED_ARGUMENTS.get(component.kind, ())
        defaults = {name: parameter.default for name, parameter in component.parameters.items() if name not in supplied}
    options = yamlfile.with_known_keys(options, defaults)
    for name, value in options.items():
        if name not in defaults:
            raise InputError(f"{component.name}: {unknown_name_message('setting', name, {*defaults, *other_names})}")
        if isinstance(defaults[name], int | float) and isinstance(value, str):
            raise InputError(f"{component.name}: {name} is the text {value!r}. Give a value like {defaults[name]!r}.")
    return options


def _takes_any_keyword(component: Component) -> bool:
    return any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in component.parameters.values())
