"""The design review's sections on the predicted spectra before and after the changes, and on the limit curve.

The changes apply to a start, which is one build (prototype) or the average build. A target is a predicted channel,
usually a microphone. `review.draws_changes` is false if there are no changes or their effect cannot be estimated.

A limit curve consists of points, and each point limits the level of one spectral line, octave band, third-octave band
or named band, at one target. A margin is the limit minus the predicted level, in dB. A setting is one tested
combination of operating conditions. `LimitCheck` compares a design with the limit in every setting, and `against` is
the result, with a row for each target and setting.

In the data of a plot, the column `key` is the index of each mark's legend entry.

A design holds each part's stiffness or damping and the design factors, such as the tyre brand. A weighting is a
frequency weighting, such as "A" or "none". A run is one measurement of a build.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.decisions.limit_check import LimitCheck
from rnbench.reporting.html.blocks import Block, ChartBlock, Note, TableBlock
from rnbench.reporting.html.charts import (
    Axis,
    LegendEntry,
    Trace,
    dot_plot,
    frequency_axis,
    line_plot,
    peak_preserving_indices,
    spectrum_plot,
)
from rnbench.reporting.html.labels import decibel_unit, level_label
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.review.review import Review, condition_names
from rnbench.reporting.html.styles import DASHED, GREY, Style
from rnbench.reporting.table import Column
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.intervals import CONFIDENCE

_START_STYLE = Style(GREY, DASHED, "square", width=1.3)
_PREDICTED_STYLE = Style("#0072b2", width=1.8)
_LIMIT_STYLE = Style("#d55e00", width=2.2)

# The kinds of point in a limit curve are these two and the keys of `_OCTAVE_AXIS_TITLES`.
_SPECTRAL_LINE = "spectral line"
_NAMED_BAND = "named band"
_OCTAVE_AXIS_TITLES = {"third octave": "Third-octave band, Hz", "octave": "Octave band, Hz"}


def predicted_spectra_blocks(review: Review) -> Iterator[Block]:
    """Yield a chart of each target's spectrum before and after the changes, or a note if the model gives none."""
    if review.spectra is None:
        yield Note(
            "This model is from an earlier rnbench, and cannot give the spectrum of an unbuilt variant or its chance "
            "of passing a limit. Fit it again to get them."
        )
        return
    schema = review.question.fitted.schema
    plots = []
    for target in schema.targets[: len(review.charted_targets)]:
        traces = _prediction_traces(review, review.spectra[review.spectra["target"] == target.name])
        plots.append(spectrum_plot(schema.freq, Axis(level_label(target)), traces, target.name))
    caption = "The shade is a 90 % interval, without the scatter of any one run. `--spectra` writes the numbers."
    caption += review.averaging_caption + review.omitted_targets_caption
    yield review.chart("spectra", "Predicted spectra", plots, caption)


def limit_blocks(review: Review) -> Iterator[Block]:
    """Yield a chart of the levels and the limit curve, and a table of the probabilities of meeting it, if given."""
    if review.limit_check is None or review.against is None:
        return
    yield _limit_chart(review, review.limit_check, review.against)
    yield _probability_table(review, review.against)


def _prediction_traces(review: Review, levels: pd.DataFrame) -> list[Trace]:
    """Return the curves of the columns `start` and `predicted`, the latter with its interval from `low` to `high`."""
    start, predicted, low, high = levels[["start", "predicted", "low", "high"]].to_numpy().T
    start_name = review.question.start_name
    if not review.draws_changes:
        return [Trace(start_name, _PREDICTED_STYLE, predicted, low, high)]
    return [Trace(start_name, _START_STYLE, start), Trace("changed", _PREDICTED_STYLE, predicted, low, high)]


def _limit_chart(review: Review, limit_check: LimitCheck, against: pd.DataFrame) -> ChartBlock:
    """Draw a plot for each target, kind of point and weighting, under the conditions with the smallest margin."""
    targets_by_margin = list(against.sort_values("margin")["target"].unique())
    max_targets = len(review.charted_targets)
    target_indices = sorted(review.targets.index(target) for target in targets_by_margin[:max_targets])
    plots = []
    for target_index in target_indices:
        setting, margins = _worst_setting(limit_check, review.design, target_index)
        points = _limit_points(limit_check, review.design, setting, margins)
        title = ", ".join([review.targets[target_index], *_describe_setting(review, setting)])
        for (kind, weighting), rows in points.groupby(["kind", "weighting"], sort=False):
            plot = _limit_plot(review, rows, str(kind), decibel_unit(str(weighting)))
            plots.append(replace(plot, title=title))

    caption = "Levels are in the limit's own weighting and band width, with a 90 % interval for one run."
    if len(limit_check.settings) > 1:
        caption += " Each target is shown under the conditions where its margin is least."
    if len(targets_by_margin) > max_targets:
        caption += f" The {max_targets} targets with the least margin are drawn."
    return review.chart("limit", "Levels and the limit", plots, caption)


def _worst_setting(limit_check: LimitCheck, design: Designs, target_index: int) -> tuple[Array, Array]:
    """Find the operating conditions under which a target has its smallest margin.

    Returns:
        The setting, which is the value of each condition, [covariates], and the margins there in dB, [points]. A margin
        is infinite if the point belongs to another target or does not apply in this setting.
    """
    # `Designs` can hold many designs along a first axis. Here it holds one.
    all_margins = limit_check.margins(design)[0]  # [settings, points]
    margins = np.where(limit_check.limit.target == target_index, all_margins, np.inf)
    worst = margins.min(axis=1).argmin()
    return limit_check.settings[worst], margins[worst]


def _describe_setting(review: Review, setting: Array) -> list[str]:
    """Return the operating conditions in words, such as "speed 80 km/h". Other covariates are NaN, and left out."""
    covariates = zip(review.question.fitted.schema.covariates, setting, strict=True)
    return [
        f"{covariate.name} {covariate.format_value(value)}" for covariate, value in covariates if not np.isnan(value)
    ]


def _limit_points(limit_check: LimitCheck, design: Designs, setting: Array, margins: Array) -> pd.DataFrame:
    """Return a row for each point that has a finite margin, by frequency, with its limit and the predicted levels.

    All levels are in dB, in the limit's weighting and bandwidth. `low` and `high` are the prediction interval of a
    single run, from the quantiles of simulated runs.
    """
    question = limit_check.question
    limit = limit_check.limit
    # `spectra_under` returns [designs, settings, targets, lines], and there is one design and one setting.
    start_spectra = question.variants.spectra_under(question.start, setting[None])[0, 0]  # [targets, lines]
    predicted_spectra = question.variants.spectra_under(design, setting[None])[0, 0]
    # Random draws of what one run of a new build would measure, shifted by the effect of this setting's conditions.
    simulated_runs = question.variants.draw_runs(design) + question.variants.condition_effects(setting[None])
    # `limit.levels` reduces the runs, [draws, targets, lines], to the level at each point, [draws, points].
    low, high = np.quantile(limit.levels(simulated_runs), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    centre_frequencies = limit.freq[:, 1]  # The columns are the lower edge, the centre and the upper edge, in Hz.
    points = pd.DataFrame(
        {
            "name": limit.name,
            "kind": list(map(_kind_of_point, limit.name, centre_frequencies)),
            "freq": centre_frequencies,
            "weighting": limit.weighting,
            "limit": limit.level,
            "start": limit.levels(start_spectra),
            "predicted": limit.levels(predicted_spectra),
            "low": low,
            "high": high,
            "margin": margins,
        }
    )
    points = points[np.isfinite(margins)]
    # If a general limit and a more specific one have the same point, the stricter one decides.
    return points.sort_values("margin").drop_duplicates(["name", "freq", "weighting"]).sort_values("freq")


def _kind_of_point(name: str, centre_frequency: float) -> str:
    """Recognise the kind of a point from its name, such as "62 Hz", "third octave 63 Hz" or "boom"."""
    frequency = f"{centre_frequency:g} Hz"
    if name == frequency:
        return _SPECTRAL_LINE
    for kind in _OCTAVE_AXIS_TITLES:
        if name == f"{kind} {frequency}":
            return kind
    return _NAMED_BAND


def _limit_plot(review: Review, points: pd.DataFrame, kind: str, unit: str) -> Plot:
    """Plot the predicted levels and the limit, for rows of `_limit_points` that share their kind and their unit."""
    if kind == _NAMED_BAND:
        return _named_band_plot(review, points, unit)
    if kind == _SPECTRAL_LINE:
        points = _spectral_lines_to_draw(points, review.question.fitted.schema.freq)
        x_axis = frequency_axis(points["freq"].to_numpy())
        y_axis = Axis(f"Level, {unit}")
    else:
        x_axis = Axis(_OCTAVE_AXIS_TITLES[kind], log=True, ticks=points["freq"].tolist())
        y_axis = Axis(f"Band level, {unit}")
    traces = [*_prediction_traces(review, points), Trace("limit", _LIMIT_STYLE, points["limit"].to_numpy())]
    return line_plot(x_axis, y_axis, points["freq"].to_numpy(), traces, markers=kind != _SPECTRAL_LINE)


def _spectral_lines_to_draw(points: pd.DataFrame, freq: Array) -> pd.DataFrame:
    """Return a row for each line in the limit's frequency range. A long range is thinned, keeping the least margins.

    A line without a limit gets NaN, which leaves a gap in the curves.
    """
    is_in_range = (points["freq"].min() <= freq) & (freq <= points["freq"].max())
    lines = points.set_index("freq").reindex(freq[is_in_range])
    excess_over_limit = -lines["margin"].fillna(np.inf).to_numpy()
    return lines.iloc[peak_preserving_indices(excess_over_limit)].reset_index(names="freq")


def _named_band_plot(review: Review, points: pd.DataFrame, unit: str) -> Plot:
    """Plot each band's level minus its limit, because bands differ far more from each other than from their limits."""
    traces = _prediction_traces(review, points)
    limits = points["limit"].to_numpy()
    dots_by_trace = []
    for trace_index, trace in enumerate(traces):
        levels = pd.DataFrame({"x": trace.values, "low": trace.low, "high": trace.high}, dtype=float)
        dots_by_trace.append(levels.sub(limits, axis=0).assign(row=range(len(points)), key=trace_index))
    dots = pd.concat(dots_by_trace, ignore_index=True)
    row_names = [f"{name}: {limit:.4g} {unit}" for name, limit in zip(points["name"], limits, strict=True)]
    series = [LegendEntry(trace.label, trace.style) for trace in traces]
    return dot_plot(Axis("Over the limit, dB"), row_names, series, dots, reference=0, legend=True)


def _probability_table(review: Review, against: pd.DataFrame) -> TableBlock:
    """Return the probability of meeting the limit and the smallest margin, by target and operating condition."""
    heading_by_name = {covariate.name: covariate.label for covariate in review.question.fitted.schema.covariates}
    columns = [Column("Target", against["target"])]
    for name in condition_names(against):
        spec = "g" if against[name].dtype.kind == "f" else ""
        columns.append(Column(heading_by_name.get(name, name), against[name], spec))
    if review.draws_changes:
        columns += _probability_columns(against["start_probability"], against["start_margin"], "Before")
        columns += _probability_columns(against["probability"], against["margin"], "After")
    else:
        columns += _probability_columns(against["probability"], against["margin"], "")
    columns.append(Column("Least margin at", against["worst"]))
    caption = "The chance that one run passes, and how far the predicted level stays under the limit where it is worst."
    return TableBlock("limit", review.table("Chance of passing", columns, f"{review.changes_sentence} {caption}"))


def _probability_columns(probabilities: "pd.Series[float]", margins: "pd.Series[float]", heading: str) -> list[Column]:
    return [Column("passes, %", 100 * probabilities, ".0f", heading), Column("margin, dB", margins, "+z.1f", heading)]
