"""The list of built-in datasets, protocols, augmentations, models, losses and metrics, and the built-in suites.

Every entry gives the address of its code as "module:name", so importing this file imports no model. When a change to
a component alters its results, raise its `version`, so that stored fits are trained again.

AFW-LSTM (an LSTM with adaptive feature weighting) and EINN (the empirical-informed neural network) are the networks of
the two papers that rnbench reproduces, which the README names. `Component` and its subclasses in `components.py`
explain the fields of the entries.

A build is one configuration of a vehicle, and a row or sample is one measurement of it. A line is one frequency of a
spectrum, and a target is a response channel to predict. A protocol is a rule for splitting the rows into training and
test sets, and a fit is one model that was trained on one split.
"""

from pathlib import Path
from typing import Any

from rnbench import registry
from rnbench.registry import RANKING_PROTOCOL, Augmentation, DataSource, Loss, Metric, Model, Protocol, Scale

# The version of the code that every fit shares: splits, scaling, the training loop and the metrics.
ENGINE_VERSION = 3
# The version of the code that only fits with prior data use: pre-training, and the stacking of other models.
TRANSFER_VERSION = 1
# The version of the code that only fits with early stopping use.
EARLY_STOPPING_VERSION = 2


def _network(name: str, summary: str, address: str, **published_settings: Any) -> Model:
    """Describe a neural network. Its `address` is relative to `models.networks`, and the keywords are its defaults."""
    address = f"models.networks.{address}"
    return Model(name, summary, address, adapter="network", defaults=published_settings, gpu=True)


def _classical(name: str, summary: str, address: str, **fields: Any) -> Model:
    """Describe a model that is not a neural network. Its `address` is relative to `models`."""
    return Model(name, summary, f"models.{address}", adapter="classical", **fields)


def _metric(name: str, summary: str, label: str, **scale_fields: Any) -> Metric:
    """Describe a metric. Each has a function of its own name, except that all errors of band levels share one."""
    function = "band_error" if "band" in scale_fields else name
    return Metric(name, summary, f"benchmark.metrics:{function}", scale=Scale(label, **scale_fields))


# The default settings of the networks. docs/methods.md says which are from the papers, and which are ours.
# `hidden` is the size of the LSTM's state, `filters` the number of convolution filters, and `kernel` their length in
# lines. `gate` selects the form of the layer that weights the inputs.
_LSTM = {"hidden": 64, "dropout": 0.4}
_SHORT_FILTERS = {"filters": 12, "kernel": 2}
_AFW_CNN = {**_SHORT_FILTERS, "dropout": 0.4, "gate": "full", "optimizer": "sgd"}
_CNN = {"filters": 48, "kernel": 3, "lr_decay": 0.9}

# The fields of `Scale` for an error in the target's unit, a relative error, and a score whose best value is 1.
# The "z" in a format prints a value that rounds to zero without a minus sign.
_ERROR = {"unit": "target", "lowest": 0}
_PERCENT = {"unit": "%", "lowest": 0, "format": "z.2f"}
_SCORE = {"higher_is_better": True, "highest": 1}

_DATASETS = [
    DataSource("sim-afw", "Simulated: 16 builds, 48 channels, 300 lines", "datasets.simulator:afw"),
    DataSource("sim-einn", "Simulated: 20 builds, 30 channels, 141 lines", "datasets.simulator:einn"),
    DataSource(
        "sim-campaign", "Simulated: 16 builds, 6 conditions, 4 seats, a few gaps", "datasets.simulator:full_campaign"
    ),
    DataSource("sim-paths", "Simulated: 16 builds, time signals of four knuckles", "datasets.simulator:paths"),
    DataSource(
        "sim-hostile", "Simulated: time signals of one side, soft bushes, loud wind", "datasets.simulator:hostile"
    ),
    DataSource(
        "sim-coupled",
        "Simulated: time signals of a car with parts in series",
        "datasets.simulator:coupled_vehicle",
    ),
    DataSource("sim-null", "Simulated: targets unrelated to the inputs", "datasets.simulator:unrelated"),
]

_PROTOCOLS = [
    Protocol(
        RANKING_PROTOCOL,
        "tests on builds that the model never saw",
        "fits.protocols:ByBuild",
        title="Unseen builds",
        applies_to="unseen builds",
    ),
    Protocol(
        "family",
        "tests on whole families that the model never saw",
        "fits.protocols:ByFamily",
        title="A new family",
        applies_to="builds of a new family",
        version=2,
        needs=(
            "several families of builds, and a build whose parts occur in only one of them. "
            "Name the families in a Family column of the build sheet, or as a Dataset's `family`"
        ),
        units="families",
        min_units=4,
    ),
    Protocol(
        "forward",
        "tests on builds that were measured after all that the model saw",
        "fits.protocols:Forward",
        title="Later builds",
        applies_to="builds measured later",
        needs="builds of several dates. Give them in a Date column of the build sheet, or as a Dataset's `date`",
        units="later builds",
    ),
    Protocol(
        "paper",
        "augments before it splits, so it tests on blends of training builds",
        "fits.protocols:AugmentFirst",
        title="The papers' protocol",
        leaks=True,
    ),
]

_AUGMENTATIONS = [
    Augmentation("none", "The measured rows only", "preprocessing.augmentation:none"),
    Augmentation("mixup", "A random blend of two rows", "preprocessing.augmentation:mixup"),
    Augmentation("cutmix", "A random band of lines from another row", "preprocessing.augmentation:cutmix"),
    Augmentation("cutmix-afw", "Upper half blended with another row", "preprocessing.augmentation:cutmix_afw"),
]

_MODELS = [
    _network("lstm", "LSTM along frequency", "recurrent:lstm", **_LSTM),
    _network("cnn-lstm", "Convolution, then LSTM", "recurrent:cnn_lstm", **_SHORT_FILTERS, **_LSTM),
    _network("afw-cnn", "Feature gate, convolution, dense head", "convolutional:afw_cnn", **_AFW_CNN),
    _network("afw-lstm", "Feature gate, then LSTM", "recurrent:afw_lstm", **_LSTM, gate="full"),
    _network("cnn", "Two convolutions and a dense head", "convolutional:cnn", **_CNN),
    _network("einn", "cnn with peak and correlation losses", "convolutional:cnn", **_CNN, loss="einn"),
    _network("einn-fixed", "einn with equal loss weights", "convolutional:cnn", **_CNN, loss="einn-fixed"),
    _classical(
        "auto", "Recommended: path sums, smooth regressions and kernels, blended", "auto:auto", cross_spectra="used"
    ),
    _classical("paths", "Transfer paths through the parts, from cross-spectra", "paths:paths", cross_spectra="needed"),
    _classical("otpa", "Operational transfer path analysis, from cross-spectra", "otpa:otpa", cross_spectra="needed"),
    _classical("mean", "The training mean, whatever the inputs", "baselines:mean"),
    _classical("knn", "Mean of the nearest training rows", "baselines:nearest_neighbours"),
    _classical("ridge", "Ridge regression on all lines at once", "baselines:ridge"),
    _classical("ridge-per-line", "One ridge regression for each line", "baselines:ridge_per_line"),
    _classical("pls", "Partial least squares", "baselines:partial_least_squares"),
    _classical("gp", "Gaussian process, RBF kernel", "baselines:gaussian_process"),
]

_LOSSES = [
    Loss("mse", "Mean squared error", "training.losses:MeanSquaredError"),
    Loss("einn", "MSE + peak MSE + 1/r, adaptively weighted", "training.losses:AdaptiveEinn"),
    Loss("einn-fixed", "MSE + peak MSE + 1/r", "training.losses:Einn"),
]

_METRICS = [
    _metric("rmse", "Root mean squared error", "RMSE", **_ERROR),
    _metric("mae", "Mean absolute error", "MAE", **_ERROR),
    _metric("r2", "Pooled R squared", "R²", **_SCORE, format="z.3f"),
    _metric("skill", "1 - RMSE / the training mean's", "Skill", **_SCORE, format="+z.0%"),
    _metric("mre", "Mean relative error, %", "MRE", **_PERCENT),
    _metric("max_re", "Each sample's largest relative error, %", "MaxRE", **_PERCENT),
    _metric("mpe", "Mean relative error at the peaks, %", "MPE", **_PERCENT),
    _metric("max_pe", "Each sample's largest peak error, %", "MaxPE", **_PERCENT),
    _metric("dba_error", "Error in the A-weighted level of all lines", "Overall (A)", **_ERROR, band="overall dB(A)"),
    _metric("boom_error", "Error in the 20-60 Hz level, dB", "Boom", **_ERROR, band="boom"),
    _metric("rumble_error", "Error in the 60-160 Hz level, dB", "Rumble", **_ERROR, band="rumble"),
    _metric("cavity_error", "Error in the 180-250 Hz level, dB", "Cavity", **_ERROR, band="cavity"),
]


def register_built_in() -> None:
    """Add all built-in components to the registry. Importing rnbench calls this."""
    for component in (*_DATASETS, *_PROTOCOLS, *_AUGMENTATIONS, *_MODELS, *_LOSSES, *_METRICS):
        registry.add(component)


def suite_files() -> dict[str, Path]:
    """Return the YAML files of the built-in suites, by name. A suite states which models to compare, and how.

    The files are inside the package in a wheel, and in `benchmarks/suites/` in a checkout.
    """
    package = Path(__file__).parents[1]
    folder = package / "suites"
    if not folder.is_dir():
        folder = package.parent / "benchmarks" / "suites"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
