"""Makes and fits registered estimators. Needs no PyTorch."""

import inspect
import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnbench.data.dataset import Array, Channel
from rnbench.registry import Component


def seed_globals(seed: int) -> None:
    """For plugins that draw from the global generators."""
    random.seed(seed)
    np.random.seed(seed % 2**32)


def make_estimator(
    model: Component, options: Mapping[str, Any], inputs: Sequence[Channel], freq: Array, seed: int
) -> Any:
    return model.call(
        options=options, channels=len(inputs), lines=len(freq), freq=freq, inputs=inputs, seed=seed % 2**32
    )


def fit_estimator(estimator: Any, X: Array, y: Array, groups: Array) -> Any:
    """On copies, since a plugin may work in place."""
    wants_groups = "groups" in inspect.signature(estimator.fit).parameters
    estimator.fit(X.copy(), y.copy(), **({"groups": groups} if wants_groups else {}))
    return estimator
