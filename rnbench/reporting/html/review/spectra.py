"""The spectra before and after the changes, and both against the limit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from rnbench.data import Array
from rnbench.decisions.passing import Passing
from rnbench.reporting.html.blocks import Block, Listing, Note
from rnbench.reporting.html.charts import Axis, Key, Trace, dots, frequency_axis, lines, spectra, thinned
from rnbench.reporting.html.labels import level_label
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.review.review import CHANGED, START, Review, condition_names
from rnbench.reporting.html.styles import Style
from rnbench.reporting.table import Column
from rnbench.surrogate.effects import Designs
from rnbench.surrogate.intervals import CONFIDENCE

_LIMIT = Style("#d55e00", width=2.2)
_OCTAVES = {"third octave": "Third-octave band, Hz", "octave": "Octave band, Hz"}
_LINES, _BANDS = "lines", "bands"
_NO_SPECTRA = (
    "This model is from an earlier rnbench, and cannot give the spectrum of an unbuilt variant or its chance of "
    "passing a limit. Fit it again to get them."
)


def before_and_after(review: Review) -> Iterator[Block]:
    if review.spectra is None:
        yield Note(_NO_SPECTRA)
        return
    schema, plots = review.question.fitted.schema, []
    for channel, name in zip(schema.targets, review.drawn, strict=False):
        curves = _curves(review, review.spectra[review.spectra["target"] == name])
        plots.append(spectra(schema.freq, Axis(level_label(channel)), curves, name))
    caption = "The shade is a 90 % interval, without the scatter of any one run. `--spectra` writes the numbers."
    yield review.chart("spectra", "Predicted spectra", plots, caption + review.averaged + review.undrawn)


def against_limit(review: Review) -> Iterator[Block]:
    if review.passing is None or review.against is None:
        return
    levels, plots = _Levels(review.question, review.passing.limit), []
    targets = list(review.against.sort_values("margin")["target"].unique())
    for target in sorted(map(review.targets.index, targets[: len(review.drawn)])):
        conditions, points = levels.at_worst(review.design, target)
        for (kind, weighting), own in points.groupby(["kind", "weighting"], sort=False):
            plot = _compared(review, own, str(kind), "dB" if weighting == "none" else f"dB({weighting})")
            plots.append(replace(plot, title=", ".join([review.targets[target], *conditions])))
    caption = "Levels are in the limit's own weighting and band width, with a 90 % interval for one run."
    if len(levels.settings) > 1:
        caption += " Each target is shown under the conditions where its margin is least."
    if len(targets) > len(review.drawn):
        caption += f" The {len(review.drawn)} targets with the least margin are drawn."
    yield review.chart("limit", "Levels and the limit", plots, caption)
    yield _chances(review, review.against)


class _Levels(Passing):
    """The levels that a limit judges."""

    def at_worst(self, design: Designs, target: int) -> tuple[list[str], pd.DataFrame]:
        """The conditions under which a target has least margin, in words, and a row for each point that holds there."""
        question, limit = self.question, self.limit
        margins = np.where(limit.target == target, self.margins(design)[0], np.inf)
        worst = margins.min(axis=1).argmin()
        start, changed = (
            question.variants.spectra_under(own, self.settings[[worst]])[0, 0] for own in (question.start, design)
        )
        runs = changed + self.run_errors(design)
        low, high = np.quantile(limit.levels(runs), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
        about = {"name": limit.name, "freq": limit.freq[:, 1], "weighting": limit.weighting, "limit": limit.level}
        about["kind"] = list(map(_kind, limit.name, limit.freq[:, 1]))
        found = {"start": limit.levels(start), "predicted": limit.levels(changed), "low": low, "high": high}
        points = pd.DataFrame(about | found).assign(margin=margins[worst])[np.isfinite(margins[worst])]
        # Where a general limit and a particular one overlap, the tighter decides.
        points = points.sort_values("margin").drop_duplicates(["name", "freq", "weighting"]).sort_values("freq")
        conditions = zip(question.fitted.schema.covariates, self.settings[worst], strict=True)
        return [f"{own.name} {own.shown(value)}" for own, value in conditions if not np.isnan(value)], points


def _kind(name: str, centre: float) -> str:
    kinds = {f"{centre:g} Hz": _LINES} | {f"{kind} {centre:g} Hz": kind for kind in _OCTAVES}
    return kinds.get(name, _BANDS)


def _curves(review: Review, rows: pd.DataFrame) -> list[Trace]:
    start, predicted, low, high = rows[["start", "predicted", "low", "high"]].to_numpy().T
    if not review.draws_changes:
        return [Trace(review.question.start_name, CHANGED, predicted, low, high)]
    return [Trace(review.question.start_name, START, start), Trace("changed", CHANGED, predicted, low, high)]


def _compared(review: Review, points: pd.DataFrame, kind: str, unit: str) -> Plot:
    if kind == _BANDS:
        return _by_band(review, points, unit)
    if kind == _LINES:
        freq: Array = review.question.fitted.schema.freq
        # Lines that have no limit leave a gap.
        points = points.set_index("freq").reindex(freq[(points["freq"].min() <= freq) & (freq <= points["freq"].max())])
        points = points.iloc[thinned(-points["margin"].fillna(np.inf).to_numpy())].reset_index(names="freq")
    along = points["freq"].to_numpy()
    x = Axis(_OCTAVES[kind], log=True, ticks=along.tolist()) if kind in _OCTAVES else frequency_axis(along)
    curves = [*_curves(review, points), Trace("limit", _LIMIT, points["limit"].to_numpy())]
    return lines(
        x, Axis(f"{'Level' if kind == _LINES else 'Band level'}, {unit}"), along, curves, markers=kind != _LINES
    )


def _by_band(review: Review, points: pd.DataFrame, unit: str) -> Plot:
    """Bands differ in level far more than from their limits, so each is drawn as that difference."""
    curves, limit = _curves(review, points), points["limit"].to_numpy()
    rows = [
        pd.DataFrame({"x": own.values, "low": own.low, "high": own.high}, dtype=float)
        .sub(limit, axis=0)
        .assign(row=range(len(points)), key=key)
        for key, own in enumerate(curves)
    ]
    names = [f"{name}: {level:.4g} {unit}" for name, level in zip(points["name"], limit, strict=True)]
    keys = [Key(own.label, own.style) for own in curves]
    return dots(Axis("Over the limit, dB"), names, keys, pd.concat(rows, ignore_index=True), mark=0, legend=True)


def _chances(review: Review, rows: pd.DataFrame) -> Listing:
    units = {own.name: own.label for own in review.question.fitted.schema.covariates}
    columns = [Column("Target", rows["target"])]
    for name in condition_names(rows):
        columns.append(Column(units.get(name, name), rows[name], "g" if rows[name].dtype.kind == "f" else ""))
    for prefix, group in [("start_", "Before"), ("", "After")] if review.draws_changes else [("", "")]:
        columns.append(Column("passes, %", 100 * rows[f"{prefix}probability"], ".0f", group))
        columns.append(Column("margin, dB", rows[f"{prefix}margin"], "+z.1f", group))
    columns.append(Column("Least margin at", rows["worst"]))
    caption = "The chance that one run passes, and how far the predicted level stays under the limit where it is worst."
    return Listing("limit", review.table("Chance of passing", columns, f"{review.said} {caption}"))
