"""Names -> components: datasets, protocols, augmentations, models, losses and metrics."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

from rnbench.registry import user_code
from rnbench.registry.regressor_factory import as_factory
from rnbench.utils.errors import InputError, unknown


@dataclass(frozen=True)
class Component:
    """One registered thing. A built-in one gives its factory's address, so that listing it imports nothing."""

    kind: ClassVar[str]
    name: str
    summary: str
    target: str | Callable[..., Any]
    _: KW_ONLY
    version: int = 1
    origin: str = "rnbench"  # the module that registered it

    @property
    def built_in(self) -> bool:
        return isinstance(self.target, str)

    @property
    def factory(self) -> Any:
        return pkgutil.resolve_name(f"rnbench.{self.target}") if isinstance(self.target, str) else self.target

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        try:
            return inspect.signature(self.factory).parameters
        except ValueError:  # a class written in C
            return {}

    def call(self, *arguments: Any, options: Mapping[str, Any] | None = None, **context: Any) -> Any:
        """Call the factory with its options, and with those parts of the context that it asks for by name."""
        asked = self.parameters
        wanted = {name: value for name, value in context.items() if name in asked}
        return self.factory(*arguments, **{**wanted, **(options or {})})


class DataSource(Component):
    kind = "dataset"


class Augmentation(Component):
    kind = "augmentation"


class Loss(Component):
    kind = "loss"


@dataclass(frozen=True, kw_only=True)
class Protocol(Component):
    """A way to divide samples into training and test rows. One that `leaks` is shown, but gives no verdict.

    `next_build` is what its errors hold for, as in "the RMSE on a new family". `needs` is what data must have for it.
    A verdict takes the errors of at least `fewest` of its `units`.
    """

    kind = "protocol"
    title: str
    next_build: str = ""
    needs: str = ""
    units: str = "builds"
    fewest: int = 8
    leaks: bool = False

    @property
    def label(self) -> str:
        return f"{self.name} (leaks)" if self.leaks else self.name


@dataclass(frozen=True, kw_only=True)
class Model(Component):
    """`adapter` and `gpu` are for `rnbench.learners` alone, which turns each kind of model into a Learner.

    It may be shown `cross_spectra` where the data has them, or be unable to run without.
    """

    kind = "model"
    adapter: Literal["network", "classical", "estimator"]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    gpu: bool = False
    cross_spectra: Literal["", "used", "needed"] = ""


@dataclass(frozen=True)
class Scale:
    """How to read a metric. Results store it, so that they can be compared without the plugin that made them."""

    label: str
    unit: Literal["target", "%", ""] = ""
    higher_is_better: bool = False
    lowest: float | None = None
    highest: float | None = None
    format: str = ".4g"  # of values that are not in the target's unit
    band: str = ""  # the band whose level it judges


@dataclass(frozen=True, kw_only=True)
class Metric(Component):
    kind = "metric"
    scale: Scale


Kind = TypeVar("Kind", bound=Component)
Factory = TypeVar("Factory", bound=Any)

# The protocol that every ranking and verdict comes from.
JUDGING = "grouped"

_components: dict[tuple[str, str], Any] = {}


def add(component: Component) -> None:
    """Register a component. A plugin may replace itself, as when a notebook cell runs again."""
    taken = _components.get((component.kind, component.name))
    if taken and taken.origin != component.origin:
        raise InputError(f"The {component.kind} name {component.name!r} is taken by {taken.origin}. Choose another.")
    _components[component.kind, component.name] = component


def get(kind: type[Kind], name: str) -> Kind:
    """The component of that name. An `InputError` suggests the nearest if there is none."""
    if not isinstance(found := _components.get((kind.kind, name)), kind):
        raise InputError(unknown(kind.kind, name, [component.name for component in registered(kind)]))
    return found


def registered(kind: type[Kind]) -> list[Kind]:
    """All components of a kind, in the order in which they were registered."""
    return [component for component in _components.values() if isinstance(component, kind)]


@contextmanager
def temporarily() -> Iterator[None]:
    """What is registered within it is gone afterwards."""
    before = set(_components)
    try:
        yield
    finally:
        for key in _components.keys() - before:
            del _components[key]


def _decorator(kind: type[Component], name: str, **traits: Any) -> Callable[[Factory], Factory]:
    if not isinstance(name, str) or not name or "," in name:
        raise InputError(f'Give the {kind.kind} a name without commas, as in @rnbench.{kind.kind}("my-{kind.kind}").')

    def register(factory: Factory) -> Factory:
        summary = (factory.__doc__ or "").strip().partition("\n")[0]
        # Not the factory's own module, which for a class from a library would be that library.
        origin = sys._getframe(1).f_globals.get("__name__", "")
        add(kind(name, summary, as_factory(factory), origin=origin, **traits))
        user_code.closure({}, [origin])  # reads its source now, while that is still the code that ran
        return factory

    return register


def model(name: str, **settings: Any) -> Callable[[Factory], Factory]:
    """Register `(channels, lines, **options) -> torch.nn.Module`, with default `settings` such as `lr=0.01`.

    The module maps scaled inputs `[batch, channels, lines]` to scaled spectra `[batch, lines]`.
    """
    return _decorator(Model, name, adapter="network", defaults=settings, gpu=True)


def estimator(name: str, *, gpu: bool = False, cross_spectra: bool = False) -> Callable[[Factory], Factory]:
    """Register a class or factory of objects with `fit(X, y)` and `predict(X)`, or a scikit-learn regressor.

    They see unscaled NumPy arrays, `X[rows, channels, lines]` and `y[rows, lines]`; a regressor gets flat rows. With
    `gpu`, each fit gets a GPU if the run has any, and a factory that names `device` is told "cuda" or "cpu".

    With `cross_spectra`, both methods also get `cross_spectra[rows, n, n, lines]`, of the inputs whose places a factory
    gets as `sensors`. For `fit` alone, the target follows those inputs.
    """
    return _decorator(Model, name, adapter="estimator", gpu=gpu, cross_spectra="needed" if cross_spectra else "")


def dataset(name: str) -> Callable[[Factory], Factory]:
    """Register `(**options) -> rnbench.Dataset`."""
    return _decorator(DataSource, name)


def augmentation(name: str) -> Callable[[Factory], Factory]:
    """Register `(a, b, rng, **options) -> (x, y)`, where a and b are the `(x, y)` of two training rows."""
    return _decorator(Augmentation, name)


def loss(name: str) -> Callable[[Factory], Factory]:
    """Register `(prediction, target, **options) -> scalar tensor`, on scaled `[batch, lines]` tensors."""
    return _decorator(Loss, name)


def metric(name: str, *, higher_is_better: bool = False) -> Callable[[Factory], Factory]:
    """Register `(y_true, y_pred) -> float`, on `[samples, lines]` arrays in the target's own unit."""
    return _decorator(Metric, name, scale=Scale(name, higher_is_better=higher_is_better))
