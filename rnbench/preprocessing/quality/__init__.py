"""Checks that a campaign is fit to learn from, and measures how well its runs repeat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnbench.data import Array, Channel, Dataset
from rnbench.data.spectra import power_sum
from rnbench.preprocessing.quality.channels import duplicates, faults_in_every_run
from rnbench.preprocessing.quality.confounding import unlearnable
from rnbench.preprocessing.quality.outlier_findings import outlier_findings, outlier_table
from rnbench.preprocessing.quality.outliers import condition_residuals, find_outliers
from rnbench.preprocessing.quality.polarity import polarity_findings
from rnbench.preprocessing.quality.repeats import repeat_labels, scatter


@dataclass(frozen=True)
class Quality:
    """What the checks found. Repeats are runs of one build at the same set conditions."""

    scatter: Array  # the standard deviation between repeats, [targets, lines]; NaN without repeats
    findings: pd.DataFrame  # check, message
    levels: pd.DataFrame  # run, build, channel, unit, overall, overall_a, offset; NaN where a spectrum is missing
    outliers: pd.DataFrame  # name, channel, deviation (dB), from_hz, to_hz, compared_with; the largest first

    @property
    def repeatability(self) -> float:
        """The RMS of `scatter`: the error that no model can beat by knowing only the build and its conditions."""
        known = self.scatter[~np.isnan(self.scatter)]
        return float(np.sqrt(np.mean(known**2))) if known.size else np.nan


def check_quality(dataset: Dataset) -> Quality:
    """Look for dead, doubled, mis-scaled and distorted channels, and for parts whose effect cannot be learnt."""
    spectra = dict(zip(dataset.targets, dataset.Y.swapaxes(0, 1), strict=True)) if dataset.has_target else {}
    spectra |= dict(zip(dataset.channels, dataset.X.swapaxes(0, 1), strict=True))
    measured = {
        channel: levels
        for channel, levels in spectra.items()
        if channel.in_db and not channel.is_design and not np.isnan(levels[:, 0]).all()
    }
    setting = dataset.setting
    offsets = {channel: np.median(condition_residuals(levels, setting), axis=1) for channel, levels in measured.items()}
    outliers = list(find_outliers(dataset, measured))
    findings = [
        *faults_in_every_run(measured, dataset.freq),
        *duplicates(measured, dataset.sample.tolist()),
        *outlier_findings(outliers, dataset.freq),
        *polarity_findings(dataset),
        *unlearnable(dataset),
    ]
    levels = [
        (*run, channel.name, channel.unit, *figures)
        for channel, own in measured.items()
        for *run, figures in zip(
            dataset.sample.tolist(),
            dataset.group.tolist(),
            zip(*_overall_levels(channel, own, dataset.freq), offsets[channel], strict=True),
            strict=True,
        )
    ]
    return Quality(
        scatter(dataset, repeat_labels(dataset)),
        pd.DataFrame(findings, columns=["check", "message"]),
        pd.DataFrame(levels, columns=["run", "build", "channel", "unit", "overall", "overall_a", "offset"]),
        outlier_table(outliers, dataset.freq),
    )


def _overall_levels(channel: Channel, spectra: Array, freq: Array) -> tuple[Array, Array]:
    """Unweighted, and A-weighted where that means something."""
    weighted = power_sum(spectra + channel.gains(freq, "A")) if channel.may_be_sound else np.full(len(spectra), np.nan)
    return power_sum(spectra + channel.gains(freq)), weighted
