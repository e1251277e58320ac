"""What a scikit-learn regressor lacks: it takes one flat row for each sample, and may predict only one value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rnbench.data import Array


@dataclass(frozen=True)
class Flattened:
    """A fitted regressor whose columns are each channel's lines, channel after channel."""

    regressor: Any

    def predict(self, X: Array) -> Any:
        return self.regressor.predict(X.reshape(len(X), -1)).reshape(len(X), -1)


def fit_flat(regressor: Any, X: Array, y: Array, fit: Callable[[Any, Array, Array], Any]) -> Flattened:
    """Fit all lines at once or, if the regressor refuses that, a copy of it for each line."""
    from sklearn.base import clone
    from sklearn.multioutput import MultiOutputRegressor

    rows = X.reshape(len(X), -1)
    try:
        return Flattened(fit(clone(regressor), rows, y if y.shape[1] > 1 else y[:, 0]))
    except ValueError:
        return Flattened(fit(MultiOutputRegressor(regressor), rows, y))
