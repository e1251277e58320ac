"""Tests a user's plugin in seconds, on a small simulated campaign, and explains each failure."""

import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from rnbench.data.dataset import Array, Dataset
from rnbench.errors import InputError, describe
from rnbench.execution.worker import make_trainer, run_job
from rnbench.planning.fits import Fit, Split
from rnbench.planning.jobs import make_jobs
from rnbench.planning.recipes import make_recipe
from rnbench.planning.sources import check_can_be_split, load_data
from rnbench.planning.suite import Entry, RowCounts, Suite
from rnbench.plugins import load_plugins
from rnbench.registry import Component
from rnbench.results.records import Record
from rnbench.simulator import simulate
from rnbench.training.networks import build
from rnbench.training.stack import stacked_layout

# It raises if the component fails, and may return a remark.
Check = Callable[[Component, Dataset], str | None]


class Failure(Exception):
    """A check's own finding, as opposed to an error in the plugin's code."""


def check(file: str | Path, data: str | Path | Dataset | None = None) -> pd.DataFrame:
    """One row for each check of each component that the file registers. A component stops at its first failure."""
    components = load_plugins([file])
    if not components:
        raise InputError(f'{file} registers nothing. Decorate a factory, as in @rnbench.model("my-model").')
    dataset = simulate(builds=10) if data is None else load_data(data)
    check_can_be_split(dataset)
    rows = [(item.kind, item.name, *row) for item in components for row in _run_checks(item, dataset, Path(file))]
    return pd.DataFrame(rows, columns=["kind", "name", "check", "passed", "remark"])


def _run_checks(component: Component, dataset: Dataset, file: Path) -> Iterator[tuple[str, bool, str]]:
    for name, test in _CHECKS["network" if component.network else component.kind].items():
        try:
            yield name, True, test(component, dataset) or ""
        except Exception as error:
            frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file.resolve())
            ]
            place = f" ({file.name}, line {frames[-1].lineno})" if frames else ""
            yield name, False, str(error) if isinstance(error, Failure) else describe(error) + place
            return


def _fit(component: Component, dataset: Dataset) -> Fit:
    """Two short epochs, the second batch of each a short one. Losses and augmentations are tried on `cnn`."""
    model = component.name if component.kind == "model" else "cnn"
    own: dict[str, str] = {} if component.kind == "model" else {component.kind: component.name}
    suite = Suite(name="check", models=[Entry(model=model)], rows=RowCounts(train=13), settings={"epochs": 2})
    return Fit(dataset.fingerprint, make_recipe(suite, model, own), Split("grouped", 0, seed=0))


def _trained(component: Component, dataset: Dataset) -> Record:
    (job,) = make_jobs([_fit(component, dataset)], {dataset.fingerprint: dataset})
    (record,) = [record for update in run_job(job, dataset) for record in update.records]
    if not record.ok:
        raise Failure(f"A short fit failed: {record.status}")
    return record


def _module(component: Component, dataset: Dataset) -> torch.nn.Module:
    return build(component, {}, len(dataset.channels), dataset.freq, seed=0)


def _inputs(dataset: Dataset, rows: int) -> torch.Tensor:
    return torch.rand(rows, *dataset.X.shape[1:], generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def _shapes(component: Component, dataset: Dataset) -> str:
    module = _module(component, dataset).eval()
    for rows in (1, 3):
        shape, wanted = tuple(module(_inputs(dataset, rows)).shape), (rows, len(dataset.freq))
        if shape != wanted:
            raise Failure(
                f"A batch of {rows} gives shape {shape}, not {wanted}. Name the axis in squeeze(), as in squeeze(-1)."
            )
    return f"{sum(weight.numel() for weight in module.parameters()):,} parameters"


@torch.no_grad()
def _independence(component: Component, dataset: Dataset) -> None:
    module, x = _module(component, dataset).eval(), _inputs(dataset, 3)
    together = module(x)
    if not together.isfinite().all():
        raise Failure("The untrained network gives NaN or infinity for inputs in [0, 1].")
    if not torch.equal(together, module(x)):
        raise Failure("Two predictions from the same input differ. Use nn.Dropout, or pass training=self.training.")
    if not torch.allclose(together[2:], module(x[2:]), rtol=1e-4, atol=1e-5):
        raise Failure("A sample's prediction depends on the others in its batch. Is batch_first=True missing?")


def _gradients(component: Component, dataset: Dataset) -> None:
    module = _module(component, dataset)
    loss = module(_inputs(dataset, 3)).sub(0.5).square().mean()
    if not loss.requires_grad:
        raise Failure("No gradient reaches any weight. Look for detach(), no_grad() or a trip through NumPy.")
    loss.backward()
    for name, weight in module.named_parameters():
        if weight.requires_grad and weight.grad is None:
            raise Failure(f"No gradient reaches {name}. Use it in forward(), or remove or freeze it.")
        if weight.grad is not None and not weight.grad.isfinite().all():
            raise Failure(f"The gradient of {name} is not finite. Look for a root or logarithm of zero.")
    hidden = [
        name
        for part in module.modules()
        for name, value in vars(part).items()
        if isinstance(value, list | tuple)
        and any(isinstance(item, torch.nn.Module) and item not in set(module.modules()) for item in value)
    ]
    if hidden:
        raise Failure(f"The layers in `{hidden[0]}` would never be trained. Put them in an nn.ModuleList.")


def _training(component: Component, dataset: Dataset) -> None:
    _trained(component, dataset)


def _determinism(component: Component, dataset: Dataset) -> None:
    first, second = (_trained(component, dataset) for _ in range(2))
    if not np.allclose(first.y_pred, second.y_pred, rtol=1e-6, atol=0):
        raise Failure(
            "The same fit gave two results. Draw random numbers from PyTorch's generator, or from the `seed` or "
            "`rng` that is handed in, and keep no state between fits."
        )


def _stacking(component: Component, dataset: Dataset) -> str:
    if stacked_layout(_module(component, dataset), *dataset.X.shape[1:]) is None:
        return "trains one fit at a time; only an nn.Sequential of the layers listed in the docs is stacked"
    fit = _fit(component, dataset)
    trainer, (network,) = make_trainer([fit], [fit.parts(dataset)], dataset, "cpu")
    X = fit.parts(dataset).train.X
    stacked = network.y_scaler.invert(trainer.evaluate(trainer.all_rows)[0].numpy())
    if not np.allclose(stacked, network.predict(X), rtol=0, atol=1e-4 * np.ptp(dataset.y)):
        raise Failure("The stacked network differs from the plain one. Wrap it in an nn.Module of your own.")
    return "trains in stacks"


def _mixing(component: Component, dataset: Dataset) -> None:
    a, b = ((dataset.X[row].copy(), dataset.y[row].copy()) for row in (0, 1))
    x, y = component.factory(a, b, np.random.default_rng(0))
    if (np.shape(x), np.shape(y)) != (a[0].shape, a[1].shape):
        raise Failure(f"It returns shapes {np.shape(x)} and {np.shape(y)}, not {a[0].shape} and {a[1].shape}.")


def _scoring(component: Component, dataset: Dataset) -> None:
    def score(error: Array | float) -> float:
        return float(component.call(dataset.y.copy(), dataset.y + error, freq=dataset.freq, in_db=dataset.target.in_db))

    exact, noisy = score(0.0), score(np.random.default_rng(0).normal(1, 1, dataset.y.shape) * dataset.y.std())
    if np.isnan(noisy):
        raise Failure("It gives NaN for ordinary predictions.")
    if exact < noisy if component.higher_is_better else exact > noisy:
        raise Failure(
            f"Exact predictions score {exact:g} and poor ones {noisy:g}. Is higher_is_better the wrong way round?"
        )


def _dataset(component: Component, dataset: Dataset) -> str:
    made = load_data(component.name)
    check_can_be_split(made)
    if load_data(component.name).fingerprint != made.fingerprint:
        raise Failure("Two calls give different data, so a run could never be resumed. Seed every random draw.")
    return repr(made)


_FITTING: dict[str, Check] = {"training": _training, "determinism": _determinism}
_CHECKS: dict[str, dict[str, Check]] = {
    "network": {
        "shapes": _shapes,
        "independence": _independence,
        "gradients": _gradients,
        **_FITTING,
        "stacking": _stacking,
    },
    "model": _FITTING,
    "loss": _FITTING,
    "augmentation": {"shapes": _mixing, **_FITTING},
    "metric": {"direction": _scoring},
    "dataset": {"contents": _dataset},
}
