"""The registry, which maps names to the built-in components and to those that users add.

A component is something that a user chooses by name: a dataset, protocol, augmentation, model, loss or metric.
A protocol is a rule for splitting the rows of a dataset into training and test sets.
A plugin is a user's file or package that registers components with the decorators of this package.

- `components` defines the record that describes each kind of component.
- `catalogue` lists the built-in components.
- `plugins` loads plugins. It relies on `user_code` and `descriptions` to detect when a user's code has changed.

In the decorators' descriptions, a row or sample is one measurement of a vehicle, a line is one frequency of a spectrum,
and the target is the response channel to predict. A suite is a YAML file that lists the models to compare and their
settings. A fit is one model trained on one split. Unscaled values are in the unit of the data, usually dB. Scaled
values are normalised, as a neural network sees them.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from rnbench.registry import user_code
from rnbench.registry.components import Augmentation, Component, DataSource, Loss, Metric, Model, Protocol, Scale
from rnbench.registry.regressor_factory import as_factory
from rnbench.utils.errors import InputError, unknown_name_message

__all__ = [
    "RANKING_PROTOCOL",
    "Augmentation",
    "Component",
    "DataSource",
    "Loss",
    "Metric",
    "Model",
    "Protocol",
    "Scale",
    "add",
    "augmentation",
    "dataset",
    "estimator",
    "get",
    "loss",
    "metric",
    "model",
    "registered",
    "temporary_registrations",
]

Kind = TypeVar("Kind", bound=Component)
Factory = TypeVar("Factory", bound=Any)

# The name of the protocol by which models are ranked. It is cross-validation that holds out whole builds, where a build
# is one configuration of a vehicle.
RANKING_PROTOCOL = "grouped"

# All components, by their kind and name.
_components: dict[tuple[str, str], Any] = {}


def add(component: Component) -> None:
    """Register a component. A module may replace its own components, as happens when a notebook cell runs again.

    Raises:
        InputError: If another module has registered a component of this kind and name.
    """
    existing = _components.get((component.kind, component.name))
    if existing and existing.origin != component.origin:
        raise InputError(f"The {component.kind} name {component.name!r} is taken by {existing.origin}. Choose another.")
    _components[component.kind, component.name] = component


def get(kind: type[Kind], name: str) -> Kind:
    """Return the component of a kind, such as `Model`, that has this name.

    Raises:
        InputError: If there is none. The message suggests the most similar name.
    """
    component = _components.get((kind.kind, name))
    if not isinstance(component, kind):
        raise InputError(unknown_name_message(kind.kind, name, [other.name for other in registered(kind)]))
    return component


def registered(kind: type[Kind]) -> list[Kind]:
    """Return all components of a kind, in the order in which they were registered."""
    return [component for component in _components.values() if isinstance(component, kind)]


@contextmanager
def temporary_registrations() -> Iterator[None]:
    """Remove, at the end of a `with` block, the components whose names were first registered inside it."""
    keys_before = set(_components)
    try:
        yield
    finally:
        for key in _components.keys() - keys_before:
            del _components[key]


def _decorator(kind: type[Component], name: str, **fields: Any) -> Callable[[Factory], Factory]:
    """Return a decorator that registers its argument as a component with these further `fields`.

    The argument is called a factory: the class or function that does the component's work, or makes the object that
    does.
    """
    if not isinstance(name, str) or not name or "," in name:
        raise InputError(f'Give the {kind.kind} a name without commas, as in @rnbench.{kind.kind}("my-{kind.kind}").')

    def register(factory: Factory) -> Factory:
        summary = (factory.__doc__ or "").strip().partition("\n")[0]
        # The origin is the module that applies the decorator. The factory's module may be a library.
        origin = sys._getframe(1).f_globals.get("__name__", "")
        add(kind(name, summary, as_factory(factory), origin=origin, **fields))
        # This call remembers the module's source now, before the user can edit the file. Its result is not needed.
        user_code.with_imported_sources(known={}, module_names=[origin])
        return factory

    return register


def model(name: str, **settings: Any) -> Callable[[Factory], Factory]:
    """Register a neural network, which rnbench then trains.

    Decorate a class or function that makes a `torch.nn.Module`. It is given the counts `channels` and `lines`, and the
    frequencies `freq` in Hz, if it has parameters of those names. Its other keyword arguments are settings that a suite
    may vary. The module maps scaled inputs, [batch, channels, lines], to scaled spectra, [batch, lines].

    Args:
        name: The name under which the model is chosen and reported. It must not contain a comma.
        **settings: The model's default training settings, such as `lr=0.01`. Those of a suite take precedence.

    Returns:
        A decorator that registers a class or function and returns it unchanged.

    Examples:
        >>> import rnbench
        >>> @rnbench.model("pointwise", lr=0.01)
        ... def pointwise(channels):
        ...     '''A weighted sum of the channels.'''
        ...     import torch
        ...     return torch.nn.Sequential(torch.nn.Conv1d(channels, 1, 1), torch.nn.Flatten())
        >>> rnbench.components().query("name == 'pointwise'").values.tolist()
        [['model', 'pointwise', 'A weighted sum of the channels.']]
    """
    return _decorator(Model, name, adapter="network", defaults=settings, gpu=True)


def estimator(name: str, *, gpu: bool = False, cross_spectra: bool = False) -> Callable[[Factory], Factory]:
    """Register a model that trains itself, with the methods `fit(X, y)` and `predict(X)`.

    Decorate a class or function that makes such an object. Its methods get unscaled NumPy arrays: `X` is
    [rows, channels, lines] and `y` is [rows, lines]. A scikit-learn regressor may be registered too, and gets every row
    of `X` flattened, with all lines of one channel before those of the next.

    Args:
        name: The name under which the model is chosen and reported. It must not contain a comma.
        gpu: Whether every fit gets a GPU, if the run has any. A class or function with a parameter `device` is then
            given "cuda" or "cpu".
        cross_spectra: Whether both methods also get the argument `cross_spectra`, [rows, n, n, lines]. It is complex,
            with the powers 10^(level / 10) on its diagonal. The n channels are the inputs whose indices the class or
            function is given as `sensors`. In `fit`, the target follows those inputs.

    Returns:
        A decorator that registers a class, function or regressor and returns it unchanged.

    Examples:
        >>> import numpy as np
        >>> import rnbench
        >>> @rnbench.estimator("median")
        ... class Median:
        ...     '''The median of the training spectra.'''
        ...     def fit(self, X, y):
        ...         self.spectrum = np.median(y, axis=0)
        ...     def predict(self, X):
        ...         return np.tile(self.spectrum, (len(X), 1))
        >>> rnbench.components().query("name == 'median'").values.tolist()
        [['model', 'median', 'The median of the training spectra.']]
    """
    return _decorator(Model, name, adapter="estimator", gpu=gpu, cross_spectra="needed" if cross_spectra else "")


def dataset(name: str) -> Callable[[Factory], Factory]:
    """Register a function `(**options) -> rnbench.Dataset` as a source of data.

    Args:
        name: The name under which the data is chosen, as in `--data NAME`. It must not contain a comma.

    Returns:
        A decorator that registers a function and returns it unchanged.

    Examples:
        >>> import numpy as np
        >>> import rnbench
        >>> @rnbench.dataset("noise")
        ... def noise(builds=10):
        ...     '''Random levels.'''
        ...     X = np.random.default_rng(0).normal(60, 3, size=(builds, 2, 4))
        ...     return rnbench.Dataset(X, X.mean(axis=1), freq=[20, 40, 60, 80], group=np.arange(builds))
        >>> rnbench.components().query("name == 'noise'").values.tolist()
        [['dataset', 'noise', 'Random levels.']]
    """
    return _decorator(DataSource, name)


def augmentation(name: str) -> Callable[[Factory], Factory]:
    """Register a function `(a, b, rng, **options) -> (x, y)` that makes a synthetic training row from two others.

    `a` and `b` are the pairs `(x, y)` of two training rows, in which `x` is [channels, lines] and `y` holds the
    target's spectrum. Each numeric condition or design factor, such as the speed, is a further channel of `x` that is
    constant along the lines. `rng` is a `numpy.random.Generator`.

    Args:
        name: The value of the setting `augmentation` that chooses it. It must not contain a comma.

    Returns:
        A decorator that registers a function and returns it unchanged.

    Examples:
        >>> import rnbench
        >>> @rnbench.augmentation("midpoint")
        ... def midpoint(a, b, rng):
        ...     '''The mean of two rows.'''
        ...     return (a[0] + b[0]) / 2, (a[1] + b[1]) / 2
        >>> rnbench.components().query("name == 'midpoint'").values.tolist()
        [['augmentation', 'midpoint', 'The mean of two rows.']]
    """
    return _decorator(Augmentation, name)


def loss(name: str) -> Callable[[Factory], Factory]:
    """Register a function `(prediction, target, **options) -> scalar tensor` as a training loss for neural networks.

    `prediction` and `target` are tensors of scaled spectra, [batch, lines].

    Args:
        name: The value of the setting `loss` that chooses it. It must not contain a comma.

    Returns:
        A decorator that registers a function and returns it unchanged.

    Examples:
        >>> import rnbench
        >>> @rnbench.loss("absolute")
        ... def absolute(prediction, target):
        ...     '''Mean absolute error.'''
        ...     return (prediction - target).abs().mean()
        >>> rnbench.components().query("name == 'absolute'").values.tolist()
        [['loss', 'absolute', 'Mean absolute error.']]
    """
    return _decorator(Loss, name)


def metric(name: str, *, higher_is_better: bool = False) -> Callable[[Factory], Factory]:
    """Register a function `(y_true, y_pred) -> float` that scores predictions.

    Both arguments are arrays of spectra in the target's unit, [samples, lines].

    Args:
        name: The name of the metric's column in the results. It must not contain a comma.
        higher_is_better: Whether a higher score is better, as for R squared. By default, a lower one is.

    Returns:
        A decorator that registers a function and returns it unchanged.

    Examples:
        >>> import rnbench
        >>> @rnbench.metric("worst")
        ... def worst(y_true, y_pred):
        ...     '''The largest absolute error.'''
        ...     return abs(y_pred - y_true).max()
        >>> rnbench.components().query("name == 'worst'").values.tolist()
        [['metric', 'worst', 'The largest absolute error.']]
    """
    return _decorator(Metric, name, scale=Scale(label=name, higher_is_better=higher_is_better))
