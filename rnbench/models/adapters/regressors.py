"""Fits a scikit-learn regressor to spectra.

rnbench's inputs are [rows, channels, lines] and its outputs are [rows, lines], where a line is one frequency. A
scikit-learn regressor needs a flat vector of features for each row, and may be able to predict only one value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rnbench.data import Array


@dataclass(frozen=True)
class FlatInputRegressor:
    """A fitted regressor whose features are all lines of the first channel, then all of the second, and so on.

    Attributes:
        regressor: The scikit-learn regressor. Saved models contain the name of this attribute.
    """

    regressor: Any

    def predict(self, X: Array) -> Any:
        """Predict spectra [rows, lines] from inputs [rows, channels, lines]."""
        features = X.reshape(len(X), -1)
        return self.regressor.predict(features).reshape(len(X), -1)


def fit_on_flat_rows(
    regressor: Any, X: Array, y: Array, call_fit: Callable[[Any, Array, Array], Any]
) -> FlatInputRegressor:
    """Fit a regressor to all lines at once or, if it refuses several outputs, fit a copy of it to each line.

    Args:
        regressor: An unfitted scikit-learn regressor, which is left unchanged.
        X: The inputs, [rows, channels, lines].
        y: The spectra to predict, [rows, lines].
        call_fit: A function `(regressor, features, y)` that fits a regressor and returns it.
    """
    from sklearn.base import clone
    from sklearn.multioutput import MultiOutputRegressor

    features = X.reshape(len(X), -1)
    outputs = y if y.shape[1] > 1 else y[:, 0]  # scikit-learn expects a single output as a vector
    try:
        return FlatInputRegressor(call_fit(clone(regressor), features, outputs))
    except ValueError:
        return FlatInputRegressor(call_fit(MultiOutputRegressor(regressor), features, y))
