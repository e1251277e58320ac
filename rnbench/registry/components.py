"""The records that describe registered components: one class for each kind of thing that users choose by name.

A component's factory is the class or function that does its work or makes the object that does. A build is one
configuration of a vehicle, and a target is a response channel, such as a microphone, whose spectrum is predicted.

A row is one measurement of a build, and a fit is one model that was trained on one split of the rows. A verdict is the
outcome of a statistical comparison of two models: one is better, they are equivalent, or it is undecided.
"""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal


@dataclass(frozen=True)
class Component:
    """A named class or function in the registry.

    Attributes:
        kind: The word for this kind of component in messages, such as "model".
        name: The name by which users choose it.
        summary: One line for `rnbench list`.
        target: The factory, and not a response channel. A built-in one gives its address within rnbench instead, as in
            "models.baselines:ridge", so that listing it imports nothing.
        version: The version of a built-in component's code. Stored fits of another version are trained again.
        origin: The name of the module that registered it.
    """

    kind: ClassVar[str]
    name: str
    summary: str
    target: str | Callable[..., Any]
    _: KW_ONLY
    version: int = 1
    origin: str = "rnbench"

    @property
    def built_in(self) -> bool:
        """Whether it is part of rnbench, and not of a plugin."""
        return isinstance(self.target, str)

    @property
    def factory(self) -> Any:
        """The class or function itself, which is imported if necessary."""
        if isinstance(self.target, str):
            return pkgutil.resolve_name(f"rnbench.{self.target}")
        return self.target

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """The factory's parameters, by name."""
        try:
            return inspect.signature(self.factory).parameters
        except ValueError:  # A class that is written in C may have no signature.
            return {}

    def call(self, *arguments: Any, options: Mapping[str, Any] | None = None, **context: Any) -> Any:
        """Call the factory and return its result.

        Args:
            *arguments: Positional arguments.
            options: The user's keyword arguments. All are passed, and they take precedence over `context`.
            **context: Values that rnbench offers, such as `freq`. Only those that the factory names are passed.
        """
        parameters = self.parameters
        keywords = {name: value for name, value in context.items() if name in parameters}
        keywords.update(options or {})
        return self.factory(*arguments, **keywords)


class DataSource(Component):
    """A function that returns a `Dataset`."""

    kind = "dataset"


class Augmentation(Component):
    """A function that makes a synthetic training row from two measured rows."""

    kind = "augmentation"


class Loss(Component):
    """A training loss for neural networks."""

    kind = "loss"


@dataclass(frozen=True, kw_only=True)
class Protocol(Component):
    """An evaluation protocol: a way to divide a dataset into training and test rows.

    Attributes:
        title: Its heading in reports.
        applies_to: What its errors apply to. It completes a phrase such as "the RMSE on ...".
        needs: What a dataset must contain for this protocol, as a phrase for messages. It is empty if any dataset will
            do.
        units: The plural name of the independent units that are tested, such as "builds" or "families". A family is a
            group of similar builds, such as those of one donor car.
        min_units: The smallest number of tested units from which a verdict on two models is given.
        leaks: Whether it has data leakage between training and test sets. Its results are shown, but give no verdict.
    """

    kind = "protocol"
    title: str
    applies_to: str = ""
    needs: str = ""
    units: str = "builds"
    min_units: int = 8
    leaks: bool = False

    @property
    def label(self) -> str:
        """Its name, with a warning if it has data leakage."""
        return f"{self.name} (leaks)" if self.leaks else self.name


@dataclass(frozen=True, kw_only=True)
class Model(Component):
    """A model that predicts spectra.

    Only `rnbench.models.contract` and its adapters may read `adapter` and `gpu`. An adapter wraps one kind of model in
    the interface that all models share, so that no other code depends on the kind.

    Attributes:
        adapter: The kind of model: a PyTorch network, a built-in classical (not neural) model such as ridge regression,
            or a user's estimator, which has its own `fit` and `predict`.
        defaults: Its default settings.
        gpu: Whether it can use a GPU.
        cross_spectra: Whether it gets the cross-spectra, which hold the phase between channels. It is "used" if it gets
            them whenever the data has them, "needed" if it cannot run without them, and empty if it never gets them.
    """

    kind = "model"
    adapter: Literal["network", "classical", "estimator"]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    gpu: bool = False
    cross_spectra: Literal["", "used", "needed"] = ""


@dataclass(frozen=True)
class Scale:
    """How to read and display the values of a metric.

    Results store these fields, so that they can be compared without the plugin that defined the metric.

    Attributes:
        label: The metric's heading in tables.
        unit: "target" for the unit of the target, "%" for a percentage, or empty for none.
        higher_is_better: Whether a higher value is better.
        lowest: The smallest possible value, if there is one.
        highest: The largest possible value, if there is one.
        format: The Python format specification for values that are not in the target's unit.
        band: The name of the frequency band whose level is scored, or empty for a metric of the whole spectrum.
    """

    label: str
    unit: Literal["target", "%", ""] = ""
    higher_is_better: bool = False
    lowest: float | None = None
    highest: float | None = None
    format: str = ".4g"
    band: str = ""


@dataclass(frozen=True, kw_only=True)
class Metric(Component):
    """A function that scores predictions, with the `scale` on which its values are read."""

    kind = "metric"
    scale: Scale
