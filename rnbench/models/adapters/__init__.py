"""Adapters that put each kind of model behind the common `Learner` interface of `rnbench.models.contract`.

There are three kinds: PyTorch networks, the built-in classical models, and users' estimators with `fit` and `predict`.
Only the adapters and `Learner` itself ask what kind a model is. All other code calls `learner_for`.

A registered `Model` holds a model's name and the factory that makes it, and its `adapter` names its kind. A learner
wraps that record, and can train the model, restore it from a file and estimate its cost.
"""

from rnbench.models.adapters.estimators import ClassicalLearner, EstimatorLearner
from rnbench.models.adapters.networks import NetworkLearner
from rnbench.models.contract import Learner
from rnbench.registry import Model

_LEARNER_TYPES: dict[str, type[Learner]] = {
    "network": NetworkLearner,
    "classical": ClassicalLearner,
    "estimator": EstimatorLearner,
}


def learner_for(model: Model) -> Learner:
    """Return the learner that trains a registered model."""
    return _LEARNER_TYPES[model.adapter](model)
