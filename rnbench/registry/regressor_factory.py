"""Lets users register a configured scikit-learn regressor, such as `Ridge(alpha=3)`, as a model.

The registry expects a factory: a class or function that makes a new model whenever it is called.
"""

import inspect
from typing import Any


class Template:
    """A factory that makes unfitted copies of a regressor.

    The module and the name of this class are part of a fit's key, the hash under which a trained model is stored.
    Changing either makes those models train again.
    """

    def __init__(self, regressor: Any) -> None:
        from sklearn.base import clone

        self.regressor = clone(regressor)

    def __call__(self, **parameters: Any) -> Any:
        """Return an unfitted copy of the regressor, with these parameters changed."""
        from sklearn.base import clone

        return clone(self.regressor).set_params(**parameters)

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        """Return the regressor as the only parameter, so that a fit's key describes it like any other estimator."""
        return {"regressor": self.regressor}

    @property
    def __signature__(self) -> inspect.Signature:
        """The regressor's parameters as keyword arguments, which tells rnbench what settings a user may vary."""
        parameters = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value)
            for name, value in self.regressor.get_params().items()
            if name.isidentifier()
        ]
        return inspect.Signature(parameters)


def as_factory(factory_or_regressor: Any) -> Any:
    """Wrap an object that has scikit-learn's `get_params` in a factory. Return a class or function unchanged."""
    is_regressor = hasattr(factory_or_regressor, "get_params") and not isinstance(factory_or_regressor, type)
    return Template(factory_or_regressor) if is_regressor else factory_or_regressor
