"""Quality checks, which find faulty measurements in a dataset and estimate how well its runs repeat.

A run is one measurement of a build, which is one configuration of a vehicle. The checks change no data. Each reports
findings: messages for the user, labelled with the kind of fault.

- `channels` finds faults that affect a channel in every run, and spectra that are copies of others.
- `outliers` finds runs and builds that differ from comparable ones, and `outlier_findings` describes them.
- `polarity` finds reversed sensors from their cross-spectra.
- `confounding` finds parts whose effects cannot be estimated.
- `repeats` estimates the repeatability.
- `signals` checks time signals. It runs during the import, because a dataset holds only spectra.

A target is a response channel to predict, such as a microphone, and a line is one frequency of a spectrum. A set point
is the value that a controlled condition was meant to have, such as a speed of 50 km/h.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnbench.data import Array, Channel, Dataset
from rnbench.data.part_units import with_parts_in_decibels
from rnbench.data.spectra import power_sum
from rnbench.preprocessing.quality.channels import channel_findings, duplicate_findings
from rnbench.preprocessing.quality.confounding import confounding_findings
from rnbench.preprocessing.quality.outlier_findings import outlier_findings, outlier_table
from rnbench.preprocessing.quality.outliers import condition_residuals, find_outliers
from rnbench.preprocessing.quality.polarity import polarity_findings
from rnbench.preprocessing.quality.repeats import repeatability_sd


@dataclass(frozen=True)
class Quality:
    """The results of the quality checks. Repeats are runs of one build at the same set points of all conditions.

    Attributes:
        scatter: The standard deviation between repeats in the targets' unit, [targets, lines]. It is NaN for a target
            that has no repeats.
        findings: A row for every problem, with the kind of `check` and a `message`.
        levels: A row for every measured channel in every run, with its `run`, `build`, `channel` and `unit`, and three
            values in dB. `overall` is its unweighted overall level, and `overall_a` the A-weighted one if it is sound.
            `offset` is its median difference from the runs at the same conditions. They are NaN for a missing spectrum.
        outliers: A row for every outlier, the largest first. It has the `name` of the run or build, the `channel`, the
            `deviation` in dB, the range `from_hz` to `to_hz`, and what it was `compared_with`.
    """

    scatter: Array
    findings: pd.DataFrame
    levels: pd.DataFrame
    outliers: pd.DataFrame

    @property
    def repeatability(self) -> float:
        """The RMS of `scatter`. No model that knows only the build and its conditions can have a smaller RMS error."""
        known = self.scatter[~np.isnan(self.scatter)]
        return float(np.sqrt(np.mean(known**2))) if known.size else np.nan


def check_quality(dataset: Dataset) -> Quality:
    """Look for dead, duplicated, wrongly scaled and distorted channels, and for parts whose effect cannot be learnt.

    Args:
        dataset: The measurements. Of the measured channels, only those whose unit is dB are checked. The
            tables of parts may be in dB or in a linear unit, such as N/mm.

    Returns:
        The findings, the outliers, the overall level of every spectrum, and the repeatability of the targets.

    Examples:
        Six builds are measured three times each, and one run has a doubled gain in one channel.

        >>> import numpy as np
        >>> import rnbench
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(100, 0.5, size=(18, 1, 50))
        >>> X[4] += 6
        >>> dataset = rnbench.Dataset(
        ...     X,
        ...     y=rng.normal(50, 0.5, size=(18, 50)),
        ...     freq=np.arange(20, 120, 2),
        ...     group=np.repeat(["B1", "B2", "B3", "B4", "B5", "B6"], 3),
        ...     channels=[rnbench.Channel("hub z", unit="dB re 1 µm/s²")],
        ... )
        >>> quality = rnbench.check_quality(dataset)
        >>> print(quality.findings["message"][0])
        Run 4 is 5.8 dB above the other runs of its build in hub z. That is about the size of a doubled gain.
        >>> round(quality.repeatability, 1)
        0.5
    """
    levels_by_channel = _measured_levels(dataset)
    outliers = list(find_outliers(dataset, levels_by_channel))
    findings = [
        *channel_findings(levels_by_channel, dataset.freq),
        *duplicate_findings(levels_by_channel, dataset.sample.tolist()),
        *outlier_findings(outliers, dataset.freq),
        *polarity_findings(dataset),
        *confounding_findings(with_parts_in_decibels(dataset)),
    ]
    return Quality(
        scatter=repeatability_sd(dataset),
        findings=pd.DataFrame(findings, columns=["check", "message"]),
        levels=_level_table(dataset, levels_by_channel),
        outliers=outlier_table(outliers, dataset.freq),
    )


def _measured_levels(dataset: Dataset) -> dict[Channel, Array]:
    """Return the spectra, [runs, lines], of the targets and then the inputs that were measured and are in dB.

    The stiffness and damping tables of parts (`is_design`) are left out, and so is a channel that no run has.
    """
    spectra_by_channel: dict[Channel, Array] = {}
    if dataset.has_target:
        spectra_by_channel.update(zip(dataset.targets, dataset.Y.swapaxes(0, 1), strict=True))
    spectra_by_channel.update(zip(dataset.channels, dataset.X.swapaxes(0, 1), strict=True))
    return {
        channel: levels
        for channel, levels in spectra_by_channel.items()
        if channel.in_db and not channel.is_design and not np.isnan(levels[:, 0]).all()
    }


def _level_table(dataset: Dataset, levels_by_channel: dict[Channel, Array]) -> pd.DataFrame:
    """Return the table `Quality.levels`."""
    setting = dataset.setting  # A label for every run, shared by the runs at the same set points.
    runs = list(zip(dataset.sample.tolist(), dataset.group.tolist(), strict=True))
    rows = []
    for channel, levels in levels_by_channel.items():
        # The gains, in dB for each line, remove the channel's own frequency weighting and convert a density to power.
        overall = power_sum(levels + channel.gains(dataset.freq))
        overall_a = np.full(len(levels), np.nan)
        # A channel may be sound unless its quantity or its unit names something else, such as an acceleration.
        if channel.may_be_sound:
            overall_a = power_sum(levels + channel.gains(dataset.freq, "A"))
        offsets = np.median(condition_residuals(levels, setting), axis=1)
        for row, (run, build) in enumerate(runs):
            rows.append((run, build, channel.name, channel.unit, overall[row], overall_a[row], offsets[row]))
    return pd.DataFrame(rows, columns=["run", "build", "channel", "unit", "overall", "overall_a", "offset"])
