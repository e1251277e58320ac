"""Find out which road-noise model you can trust with a few measured prototypes."""

import pkgutil
from typing import TYPE_CHECKING, Any

from rnbench.catalogue import components, register_built_in
from rnbench.errors import InputError
from rnbench.registry import augmentation, dataset, estimator, loss, metric, model

if TYPE_CHECKING:
    from rnbench.data.dataset import Channel as Channel
    from rnbench.data.dataset import Dataset as Dataset
    from rnbench.data.files import load_dataset as load_dataset
    from rnbench.data.files import save_dataset as save_dataset
    from rnbench.execution.resources import Resources as Resources
    from rnbench.results.tables import Results as Results
    from rnbench.simulator import simulate as simulate
    from rnbench.study import dry_run as dry_run
    from rnbench.study import run as run

__version__ = "0.1.0"
__all__ = ["InputError", "augmentation", "components", "dataset", "estimator", "loss", "metric", "model"]

register_built_in()

# Imported on first use, so that `rnbench --help` does not wait for pandas.
_HOMES = {
    "Channel": "data.dataset",
    "Dataset": "data.dataset",
    "Resources": "execution.resources",
    "Results": "results.tables",
    "dry_run": "study",
    "load_dataset": "data.files",
    "run": "study",
    "save_dataset": "data.files",
    "simulate": "simulator",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rnbench' has no attribute {name!r}")
    return pkgutil.resolve_name(f"rnbench.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_HOMES])
