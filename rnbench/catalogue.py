"""The built-in components. Raise a version when a change alters results, so that stored fits are redone."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnbench import registry
from rnbench.registry import Component

if TYPE_CHECKING:
    import pandas as pd

# Splits, scaling, the training loop and the metrics, which every fit shares.
ENGINE_VERSION = 1


def _network(name: str, summary: str, target: str, **recipe: Any) -> Component:
    return Component("model", name, summary, f"models.{target}", network=True, recipe=recipe)


_BUILT_IN = [
    Component("dataset", "sim-afw", "Simulated: 16 builds, 48 channels, 300 lines", "simulator:afw"),
    Component("dataset", "sim-einn", "Simulated: 20 builds, 30 channels, 141 lines", "simulator:einn"),
    Component("dataset", "sim-null", "Simulated: targets unrelated to the inputs", "simulator:unrelated"),
    Component("augmentation", "none", "The measured rows only", "data.augmentation:none"),
    Component("augmentation", "mixup", "A random blend of two rows", "data.augmentation:mixup"),
    Component("augmentation", "cutmix", "A random band of lines from another row", "data.augmentation:cutmix"),
    Component("augmentation", "cutmix-afw", "Upper half blended with another row", "data.augmentation:cutmix_afw"),
    _network("lstm", "LSTM along frequency", "recurrent:lstm"),
    _network("cnn-lstm", "Convolution, then LSTM", "recurrent:cnn_lstm"),
    _network("afw-cnn", "Feature gate, convolution, dense head", "convolutional:afw_cnn", optimizer="sgd"),
    _network("afw-lstm", "Feature gate, then LSTM", "recurrent:afw_lstm"),
    _network("cnn", "Two convolutions and a dense head", "convolutional:cnn", lr_decay=0.9),
    _network("einn", "cnn with peak and correlation losses", "convolutional:cnn", lr_decay=0.9, loss="einn"),
    _network("einn-fixed", "einn with equal loss weights", "convolutional:cnn", lr_decay=0.9, loss="einn-fixed"),
    Component("model", "auto", "Recommended: path sums, smooth regressions and kernels, blended", "models.auto:Auto"),
    Component("model", "mean", "The training mean, whatever the inputs", "models.baselines:Mean"),
    Component("model", "knn", "Mean of the nearest training rows", "models.baselines:NearestNeighbours"),
    Component("model", "ridge", "Ridge regression on all lines at once", "models.baselines:Ridge"),
    Component("model", "ridge-per-line", "One ridge regression for each line", "models.baselines:RidgePerLine"),
    Component("model", "pls", "Partial least squares", "models.baselines:PartialLeastSquares"),
    Component("model", "gp", "Gaussian process, RBF kernel", "models.baselines:GaussianProcess"),
    Component("loss", "mse", "Mean squared error", "training.losses:MeanSquaredError"),
    Component("loss", "einn", "MSE + peak MSE + 1/r, adaptively weighted", "training.losses:AdaptiveEinn"),
    Component("loss", "einn-fixed", "MSE + peak MSE + 1/r", "training.losses:Einn"),
    Component("metric", "rmse", "Root mean squared error", "results.metrics:rmse"),
    Component("metric", "mae", "Mean absolute error", "results.metrics:mae"),
    Component("metric", "r2", "Pooled R squared", "results.metrics:r2", higher_is_better=True),
    Component("metric", "skill", "1 - RMSE / the training mean's", "results.metrics:skill", higher_is_better=True),
    Component("metric", "mre", "Mean relative error, %", "results.metrics:mre"),
    Component("metric", "max_re", "Each sample's largest relative error, %", "results.metrics:max_re"),
    Component("metric", "mpe", "Mean relative error at the peaks, %", "results.metrics:mpe"),
    Component("metric", "max_pe", "Each sample's largest peak error, %", "results.metrics:max_pe"),
    Component("metric", "dba_error", "Error in overall level, dB(A)", "results.metrics:dba_error"),
    Component("metric", "boom_error", "Error in the 20-60 Hz level, dB", "results.metrics:boom_error"),
    Component("metric", "rumble_error", "Error in the 60-160 Hz level, dB", "results.metrics:rumble_error"),
    Component("metric", "cavity_error", "Error in the 180-250 Hz level, dB", "results.metrics:cavity_error"),
]


def register_built_in() -> None:
    for component in _BUILT_IN:
        registry.add(component)


def suite_files() -> dict[str, Path]:
    """The built-in suites: inside the package in a wheel, and in `benchmarks/` in a checkout."""
    package = Path(__file__).parent
    checkout = package.parent / "benchmarks"
    folder = package / "suites" if (package / "suites").is_dir() else checkout
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def listing(plugins: Iterable[str | Path] = ()) -> list[tuple[str, str, str]]:
    """The kind, name and summary of every suite and component."""
    import yaml

    from rnbench.plugins import load_plugins

    load_plugins(plugins)
    suites = [("suite", name, yaml.safe_load(path.read_bytes())["description"]) for name, path in suite_files().items()]
    return suites + [(item.kind, item.name, item.summary) for item in registry.registered()]


def components(plugins: Iterable[str | Path] = ()) -> "pd.DataFrame":
    """What `rnbench list` shows."""
    import pandas as pd

    return pd.DataFrame(listing(plugins), columns=["kind", "name", "summary"])
