"""The scores that are printed in the two papers whose models rnbench implements.

The report shows them beside rnbench's results, for reference. The papers' data is private, so rnbench's results come
from other data and are not expected to match.

AFW stands for adaptive feature weighting, and EINN for empirical-informed neural network.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Paper:
    """A paper and its published scores.

    Attributes:
        name: A short name for headings.
        title: The paper's full title.
        suite: The name of the built-in benchmark definition that repeats its experiment.
        metrics: The names of its metrics in rnbench.
        scores: The values of `metrics` in that order, by model and then by "train", "test" or "validation".
        remark: A caveat that is shown with the scores.
    """

    name: str
    title: str
    suite: str
    metrics: tuple[str, ...]
    scores: Mapping[str, Mapping[str, tuple[float, ...]]]
    remark: str


AFW = Paper(
    name="AFW-LSTM paper",
    title="Research on Vehicle Road Noise Prediction Based on AFW-LSTM",
    suite="afw",
    # The two errors are in dB, and R² has no unit.
    metrics=("rmse", "mae", "r2"),
    scores={
        "lstm": {"test": (1.91, 2.69, 0.901), "validation": (1.85, 2.67, 0.891)},
        "cnn-lstm": {"test": (1.90, 2.72, 0.890), "validation": (1.94, 2.73, 0.871)},
        "afw-cnn": {"test": (1.76, 2.61, 0.913), "validation": (2.00, 2.77, 0.908)},
        "afw-lstm": {"test": (1.74, 2.60, 0.924), "validation": (1.84, 2.66, 0.912)},
    },
    remark="Published errors are in dB, as printed. MAE cannot exceed RMSE, so those two labels are probably swapped.",
)

EINN = Paper(
    name="EINN paper",
    title="A Novel Empirical-Informed Neural Network Method for Vehicle Tire Noise Prediction",
    suite="einn",
    # Relative errors in percent: the mean and each sample's largest, first over all lines and then at the peaks.
    metrics=("mre", "max_re", "mpe", "max_pe"),
    scores={
        "cnn": {"train": (3.0, 7.5, 5.8, 5.9), "test": (3.4, 6.8, 5.9, 6.4)},
        "einn-fixed": {"train": (2.2, 6.3, 2.3, 3.3), "test": (2.5, 5.8, 2.1, 3.4)},
        "einn": {"train": (1.1, 2.0, 0.8, 1.0), "test": (1.3, 2.2, 0.7, 1.0)},
    },
    remark="Relative errors of levels in dB depend on the reference and on how loud the vehicle is.",
)

# The EINN paper's mean relative test error of its adaptive model, in percent, with and without mixup augmentation.
# Mixup adds training rows that are weighted averages of two measured ones.
EINN_MRE_WITH_MIXUP = EINN.scores["einn"]["test"][0]
EINN_MRE_WITHOUT_MIXUP = 2.32
