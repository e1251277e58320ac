"""The one contract behind `run`, `fit` and `check`, and an adapter for each kind of model.

Nothing outside this package asks what kind a model is.
"""

from rnbench.models.adapters.estimators import Classical, Estimator
from rnbench.models.adapters.networks import Network
from rnbench.models.contract import Learner
from rnbench.registry import Model

_ADAPTERS: dict[str, type[Learner]] = {"network": Network, "classical": Classical, "estimator": Estimator}


def learner_for(model: Model) -> Learner:
    return _ADAPTERS[model.adapter](model)
