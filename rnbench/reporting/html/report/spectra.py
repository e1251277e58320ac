"""Predicted beside measured spectra, the builds that are predicted worst, and where along a spectrum the errors lie."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rnbench.data import Array, Channel
from rnbench.data.spectra import peak_mask
from rnbench.reporting.html.blocks import Block, Listing, Note
from rnbench.reporting.html.charts import Axis, Key, dots, evenly
from rnbench.reporting.html.labels import difference_unit, run_names, short, with_unit
from rnbench.reporting.html.report.views import MOST_DRAWN, StudyView, SuiteView
from rnbench.reporting.html.styles import INK, SOLID, Style
from rnbench.reporting.html.viewer import Case, Viewer, room_for
from rnbench.reporting.html.weightings import alike, as_measured, views_of
from rnbench.reporting.table import Column
from rnbench.utils.names import natural

_AT_PEAKS = ("mpe", "max_pe")
_ELSEWHERE = ("skill", *_AT_PEAKS)  # metrics that other tables show
_WORST_SHOWN, _FAULTS, _MOST_TARGETS = 8, 3, 12


def _keys(suite: SuiteView, labels: Sequence[str]) -> list[Key]:
    """The best model's line is solid, which is easiest to follow along a jagged spectrum."""
    best, *others = suite.keys(labels)
    return [Key(best.label, replace(best.style, dash=SOLID)), *others]


def predictions(study: StudyView) -> Iterator[Block]:
    for suite in study.scored_suites:
        if suite not in study.predicted_suites:
            yield Note(f"This folder holds no predictions of {suite.where}. Run the suite again to get them.")
    for suite in study.predicted_suites:
        curves = suite.tested.curves
        rows = suite.tested.rows.assign(mse=np.mean((curves[:, 1] - curves[:, 0]) ** 2, axis=1))
        room = room_for(curves.shape[1], curves.shape[2], 1 / len(study.predicted_suites))
        for places in alike(suite.data.targets):
            if len(own := rows[rows["place"].isin(places)]):
                offered = _offered(own, max(3, room * len(own) // len(rows)))
                yield _viewer(suite, suite.data.targets[places[0]], offered, len(own))
                yield from _worst_builds(suite, own.dropna(subset="mse"), offered.index)


def _worst_runs(rows: pd.DataFrame) -> pd.DataFrame:
    """Each build's worst spectrum, with the `build_mse` of all its `spectra`, the worst build first."""
    builds = rows.groupby("group")["mse"]
    rows = rows.assign(build_mse=builds.transform("mean"), spectra=builds.transform("size"))
    return rows.sort_values(["build_mse", "mse"], ascending=False, kind="stable").drop_duplicates("group")


def _offered(rows: pd.DataFrame, room: int) -> pd.DataFrame:
    """Each build's worst spectrum comes first, and then others from the best to the worst. In the order of names."""
    worst = _worst_runs(rows).index[: room - 1]
    others = rows.drop(index=worst).sort_values("mse", kind="stable").index
    chosen = rows.loc[[*worst, *others[evenly(len(others), room - len(worst))]]].sort_values("place", kind="stable")
    return chosen.sort_values(["group", "sample"], key=lambda names: names.map(lambda name: tuple(natural(name))))


def _viewer(suite: SuiteView, target: Channel, rows: pd.DataFrame, of: int) -> Viewer:
    data = suite.data
    runs = dict(zip(data.sample.tolist(), run_names(data), strict=True))
    cases = [
        Case((group, runs.get(sample, sample), data.targets[place].name), suite.tested.curves[index])
        for index, group, sample, place in rows[["group", "sample", "place"]].itertuples()
    ]
    depth = 3 if len(data.targets) > 1 else 2
    caption = f"It opens on the spectrum with the median error of {suite.ranked[0]}."
    if len(rows) < of:
        caption += f" {len(rows):,} of {of:,} spectra are offered: each build's worst, then others from best to worst."
    if len(suite.offered) < len(suite.ranked):
        caption += f" There is room for {len(suite.offered)} of the {len(suite.ranked)} models."
    return Viewer(
        suite.file("spectra"),
        suite.title("Predicted and measured"),
        [Key("measured", Style(INK, width=1.8)), *_keys(suite, suite.offered)],
        ticked=[0, *(1 + suite.offered.index(label) for label in suite.featured)],
        cases=[case._replace(path=case.path[:depth]) for case in cases],
        views=views_of(target, data.freq),
        choices=("Build", "Run", "Target")[:depth],
        start=int(np.argsort(rows["mse"].to_numpy(), kind="stable")[(rows["mse"].count() - 1) // 2]),
        difference=with_unit("Error", difference_unit(target)),
        decimals=suite.notation.decimals,
        caption=caption,
        stamp=suite.stamp(),
    )


def _worst_builds(suite: SuiteView, rows: pd.DataFrame, offered: "pd.Index[int]") -> Iterator[Block]:
    if rows.empty:
        return
    worst, several = _worst_runs(rows), len(suite.data.targets) > 1
    errors = suite.tested.curves[worst.index, 1] - suite.tested.curves[worst.index, 0]
    runs = worst["sample"] + (", " + worst["target"] if several else "")
    columns = [
        Column("Build", worst["group"]),
        suite.error("RMSE", np.sqrt(worst["build_mse"])),
        Column("Times the median", np.sqrt(worst["build_mse"] / (worst["build_mse"].median() or np.nan)), ".1f"),
    ]
    group = "Its worst spectrum" if worst["spectra"].max() > 1 else ""
    columns += [
        Column("Frequencies at fault", (_faults(suite, error) for error in errors), group=group),
        suite.error("Mean error", errors.mean(axis=1), group, signed=True),
    ]
    if group:
        columns += [suite.error("RMSE", np.sqrt(worst["mse"]), group), Column("Run", runs, group=group)]
    caption = "Errors, as in brackets, are predicted less measured, in the first split that tested each run."
    opens = {row: int(case) for row, case in enumerate(offered.get_indexer(worst.index)) if case >= 0}
    few = [Column(column.name, column.values[:_WORST_SHOWN], column.spec, column.group) for column in columns]
    subject = f"The builds that {short(suite.ranked[0])} predicts worst"
    yield Listing(suite.file("worst-builds"), suite.table(subject, few, caption), opens=opens)
    if len(worst) > _WORST_SHOWN:
        table = suite.table(f"All {len(worst):,} builds, the worst first", columns, caption)
        yield Listing(suite.file("builds"), table, opens=opens, folded=True)


def _faults(suite: SuiteView, error: Array) -> str:
    """The largest errors that lie apart from each other, the largest first."""
    lines = np.flatnonzero(peak_mask(np.pad(np.abs(error), 1)[None])[0, 1:-1])
    largest = lines[np.argsort(-np.abs(error[lines]), kind="stable")[:_FAULTS]]
    decimals = suite.notation.decimals - 1
    return ", ".join(f"{suite.data.freq[line]:.5g} Hz ({error[line]:+z.{decimals}f})" for line in largest)


def by_frequency(study: StudyView) -> Iterator[Block]:
    for suite in study.predicted_suites:
        data = suite.data
        drawn_ranks = list(map(suite.ranked.index, suite.drawn))
        rmse = suite.tested.rmse_by_line[:, drawn_ranks]
        tested = [(target.name, own) for target, own in zip(data.targets, rmse, strict=True) if np.isfinite(own).any()]
        if len(tested) > 1:
            tested.insert(0, ("All targets", suite.tested.overall_rmse_by_line[drawn_ranks]))
        yield Viewer(
            suite.file("frequency"),
            suite.title("Error by frequency"),
            _keys(suite, suite.drawn),
            ticked=list(map(suite.drawn.index, suite.featured)),
            cases=[Case([name] if len(tested) > 1 else [], own) for name, own in tested[: 1 + _MOST_TARGETS]],
            views=[as_measured(data.freq, with_unit("RMSE", suite.notation.unit))],
            choices=["Target"] if len(tested) > 1 else [],
            decimals=suite.notation.decimals,
            zero=True,
            bands=data.schema.bands[:-1],  # the last is all lines together
            stamp=suite.stamp(),
        )
        yield _other_metrics(suite)


def _other_metrics(suite: SuiteView) -> Listing:
    """The metrics that no other table shows, with those of plugins."""
    means = suite.means().loc[suite.ranked]
    scales = {name: own for name, own in suite.study.results.provenance.metrics.items() if means[name].notna().any()}
    bands = [suite.metric(name, means[name], "Error in level") for name, own in scales.items() if own.band]
    others = [
        suite.metric(name, means[name]) for name, own in scales.items() if not own.band and name not in _ELSEWHERE
    ]
    edges = ", ".join(map(str, suite.data.schema.all_bands))
    table = suite.table(
        "Errors by band" if bands else "Errors",
        [Column("Model", suite.ranked), *bands, *others],
        f"Mean absolute error of each level ({edges})." if bands else "",
    )
    return Listing(suite.file("errors"), table, suite.colours(suite.ranked))


def peaks(study: StudyView) -> Iterator[Block]:
    for suite in study.predicted_suites:
        low, middle, high = np.array([np.percentile(errors, (5, 50, 95)) for errors in suite.tested.peak_errors]).T
        means = suite.means().loc[suite.ranked]
        columns = [
            Column("Model", suite.ranked),
            *(suite.metric(name, means[name]) for name in _AT_PEAKS),
            *(
                suite.error(name, values, "Predicted less measured", signed=True)
                for name, values in (("low", low), ("median", middle), ("high", high))
            ),
        ]
        table = suite.table("Peak errors", columns, "From low to high lie nine peaks in ten.")
        yield Listing(suite.file("peaks"), table, suite.colours(suite.ranked), width="wide")
        labels, axis = suite.ranked[:MOST_DRAWN], Axis(with_unit("Predicted less measured", suite.notation.unit))
        points = pd.DataFrame({"x": middle, "low": low, "high": high})[:MOST_DRAWN]
        plot = dots(axis, labels, suite.keys(labels), points, mark=0)
        yield suite.chart("peaks", "Error at the peaks", [plot], width="narrow")
