"""Lets an object with scikit-learn's `get_params` stand where a factory does."""

import inspect
from typing import Any


class Template:
    """Calling it gives an unfitted copy of the regressor, with any of its parameters changed."""

    def __init__(self, regressor: Any) -> None:
        from sklearn.base import clone

        self.regressor = clone(regressor)

    def __call__(self, **parameters: Any) -> Any:
        from sklearn.base import clone

        return clone(self.regressor).set_params(**parameters)

    def get_params(self, deep: bool = False) -> dict[str, Any]:
        return {"regressor": self.regressor}

    @property
    def __signature__(self) -> inspect.Signature:
        parameters = [(name, value) for name, value in self.regressor.get_params().items() if name.isidentifier()]
        return inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value) for name, value in parameters]
        )


def as_factory(given: Any) -> Any:
    """A class or function stays as it is."""
    return Template(given) if hasattr(given, "get_params") and not isinstance(given, type) else given
