"""Names -> factories, for datasets, augmentations, models, losses and metrics."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from rnbench.errors import InputError, unknown

Kind = Literal["dataset", "augmentation", "model", "loss", "metric"]
Factory = TypeVar("Factory", bound=Callable[..., Any])


@dataclass(frozen=True)
class Component:
    """One registered thing. Built-in ones name their factory, so that listing them imports nothing."""

    kind: Kind
    name: str
    summary: str
    target: str | Callable[..., Any]
    version: int = 1
    network: bool = False
    recipe: Mapping[str, Any] = field(default_factory=dict)
    higher_is_better: bool = False
    origin: str = "rnbench"  # the module that registered it

    @property
    def built_in(self) -> bool:
        return isinstance(self.target, str)

    @property
    def factory(self) -> Callable[..., Any]:
        found: Callable[..., Any] = (
            pkgutil.resolve_name(f"rnbench.{self.target}") if isinstance(self.target, str) else self.target
        )
        return found

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.factory).parameters

    def call(self, *arguments: Any, options: Mapping[str, Any] | None = None, **context: Any) -> Any:
        """Call the factory with its options, and with those parts of the context that it asks for by name."""
        asked = self.parameters
        wanted = {name: value for name, value in context.items() if name in asked}
        return self.factory(*arguments, **{**wanted, **(options or {})})


_components: dict[tuple[Kind, str], Component] = {}


def add(component: Component) -> None:
    """Register a component. A plugin may replace itself, as when a notebook cell runs again."""
    taken = _components.get((component.kind, component.name))
    if taken and taken.origin != component.origin:
        raise InputError(f"The {component.kind} name {component.name!r} is taken by {taken.origin}. Choose another.")
    _components[component.kind, component.name] = component


def get(kind: Kind, name: str) -> Component:
    if (kind, name) not in _components:
        raise InputError(unknown(kind, name, [component.name for component in registered(kind)]))
    return _components[kind, name]


def registered(kind: Kind | None = None) -> list[Component]:
    return [component for component in _components.values() if kind in (None, component.kind)]


def _decorator(kind: Kind, name: str, **traits: Any) -> Callable[[Factory], Factory]:
    if not isinstance(name, str) or not name or "," in name:
        raise InputError(f'Give the {kind} a name without commas, as in @rnbench.{kind}("my-{kind}").')

    def register(factory: Factory) -> Factory:
        summary = (factory.__doc__ or "").strip().partition("\n")[0]
        # Not the factory's own module, which for a class from a library would be that library.
        origin = sys._getframe(1).f_globals.get("__name__", "")
        add(Component(kind, name, summary, factory, origin=origin, **traits))
        return factory

    return register


def model(name: str, **recipe: Any) -> Callable[[Factory], Factory]:
    """Register `(channels, lines, **options) -> torch.nn.Module`, with default settings such as `lr=0.01`."""
    return _decorator("model", name, network=True, recipe=recipe)


def estimator(name: str) -> Callable[[Factory], Factory]:
    """Register a class or factory of objects with `fit(X, y)` and `predict(X)`, on unscaled NumPy arrays."""
    return _decorator("model", name)


def dataset(name: str) -> Callable[[Factory], Factory]:
    """Register `(**options) -> rnbench.Dataset`."""
    return _decorator("dataset", name)


def augmentation(name: str) -> Callable[[Factory], Factory]:
    """Register `(a, b, rng, **options) -> (x, y)`, where a and b are the `(x, y)` of two training rows."""
    return _decorator("augmentation", name)


def loss(name: str) -> Callable[[Factory], Factory]:
    """Register `(prediction, target, **options) -> scalar tensor`, on scaled `[batch, lines]` tensors."""
    return _decorator("loss", name)


def metric(name: str, *, higher_is_better: bool = False) -> Callable[[Factory], Factory]:
    """Register `(y_true, y_pred) -> float`, on `[samples, lines]` arrays in the target's own unit."""
    return _decorator("metric", name, higher_is_better=higher_is_better)
