"""The sections of the quality page."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset
from rnbench.preprocessing.quality import Quality
from rnbench.preprocessing.quality.repeats import repeat_labels
from rnbench.reporting.html.blocks import Block, Chart, Listing, Section
from rnbench.reporting.html.charts import MOST_LINES, Axis, Key, Trace, evenly, spectra
from rnbench.reporting.html.frame import MOST_ROWS
from rnbench.reporting.html.labels import SIMULATED, difference_unit, level_label, settings, short, titled, with_unit
from rnbench.reporting.html.styles import DASHED, FAINT, INK, Style, nth_style
from rnbench.reporting.html.viewer import Case, Viewer, room_for
from rnbench.reporting.html.weightings import alike, views_of
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import listed, natural

MOST_TARGETS, MOST_RUNS, MOST_CELLS = 8, 24, 20_000
_WORST_SHOWN, _BACKGROUND_VALUES = 8, 40_000
_FULL_TINT = 6.0  # dB


def repeats(dataset: Dataset) -> Section:
    introduction = (
        "The runs of one build under the same conditions, and how far each lies from their mean. It opens on those "
        "that agree worst. A build's name in the table opens its runs."
    )
    blocks = [block for places in alike(dataset.targets) for block in _repeats(dataset, places)]
    return Section("repeats", "Repeats", introduction, blocks)


def _sets(dataset: Dataset, places: list[int]) -> pd.DataFrame:
    """A row for each set of repeats and each target that it has, the widest `spread` first."""
    sets, setting = [], settings(dataset)
    for rows in map(np.asarray, pd.Series(dataset.sample).groupby(repeat_labels(dataset)).indices.values()):
        for place in places:
            if len(own := rows[~np.isnan(dataset.Y[rows, place, 0])]):
                spread = np.sqrt(dataset.Y[own, place].var(axis=0, ddof=1).mean()) if len(own) > 1 else np.nan
                names = {
                    "Build": dataset.group[own[0]],
                    "Conditions": setting[own[0]],
                    "Target": dataset.targets[place].name,
                }
                sets.append(names | {"rows": own, "place": place, "spread": spread})
    table = pd.DataFrame(sets, columns=["Build", "Conditions", "Target", "rows", "place", "spread"])
    return table.sort_values("spread", ascending=False, kind="stable", ignore_index=True)


def _case(dataset: Dataset, path: list[str], rows: Array, place: int) -> Case:
    runs = dataset.Y[rows, place]
    mean = runs.mean(axis=0)
    shown = np.sort(np.argsort(-np.mean((runs - mean) ** 2, axis=1), kind="stable")[:MOST_RUNS])
    if len(runs) == 1:
        # A single run has no repeat to deviate from. Without a mean, the viewer shows no deviation.
        mean = np.full_like(mean, np.nan)
    return Case(path, np.vstack([mean, runs[shown]]), ["mean", *dataset.sample[rows[shown]]])


def _repeats(dataset: Dataset, places: list[int]) -> Iterator[Block]:
    if (sets := _sets(dataset, places)).empty:
        return
    target, most = dataset.targets[places[0]], int(sets["rows"].map(len).max())
    runs, unit = min(most, MOST_RUNS), difference_unit(target)
    choices = ["Build", *(name for name in ("Conditions", "Target") if sets[name].nunique() > 1)]
    room = max(1, room_for(1 + runs, len(dataset.freq), len(places) / len(dataset.targets)))
    # Each build's worst set comes before any build's second worst.
    offered = sets.loc[sets["Build"].duplicated().sort_values(kind="stable").index[:room]].sort_values("place")
    offered = offered.sort_values(["Build", "Conditions"], key=lambda names: names.map(lambda x: tuple(natural(x))))
    caption = f"{room:,} of {len(sets):,} sets are offered, each build's worst first." if room < len(sets) else ""
    if most > runs:
        caption += f" Of a longer set, the {runs} runs that lie farthest out are drawn."
    yield Viewer(
        f"repeats-{places[0] + 1}",
        titled("Runs of one build", dataset.name, dataset.simulated),
        [Key("mean", Style(INK, DASHED, width=1)), *(Key("", nth_style(run)) for run in range(runs))],
        ticked=range(1 + runs),
        cases=[
            _case(dataset, [own[name] for name in choices], own["rows"], own["place"])
            for own in offered.to_dict("records")
        ],
        views=views_of(target, dataset.freq),
        choices=choices,
        start=int(offered.index.argmin()),
        difference=with_unit("Deviation", unit) if most > 1 else "",
        decimals=2 if target.in_db else max(2, 3 - int(np.log10(np.nanmax(np.abs(dataset.Y[:, places])) or 1))),
        caption=caption,
        stamp=SIMULATED if dataset.simulated else "",
    )
    # A run that is off is so in every target, so each set of repeats shows only its worst.
    if len(worst := sets.dropna(subset="spread").drop_duplicates(["Build", "Conditions"])[:_WORST_SHOWN]):
        columns = [
            *(Column(name, worst[name]) for name in choices),
            Column(with_unit("Scatter", unit), worst["spread"], "#.3g"),
            Column("Runs", (listed(dataset.sample[rows].tolist()) for rows in worst["rows"])),
        ]
        title = titled("The repeats that agree worst", dataset.name, dataset.simulated)
        table = Table(title, columns, "The scatter is the standard deviation between the runs, over all lines.")
        opens = {row: int(case) for row, case in enumerate(offered.index.get_indexer(worst.index)) if case >= 0}
        yield Listing(f"worst-repeats-{places[0] + 1}", table, opens=opens)


def overview(dataset: Dataset, quality: Quality) -> Section:
    charts, targets = [], dataset.targets[:MOST_TARGETS]
    for place, target in enumerate(targets):
        if not len(y := dataset.Y[~np.isnan(dataset.Y[:, place, 0]), place]):
            continue
        drawn = evenly(len(y), _BACKGROUND_VALUES // len(targets) // min(len(dataset.freq), MOST_LINES))
        runs = Trace("runs" if len(drawn) == len(y) else f"{len(drawn)} of the runs", Style(FAINT, width=0.6), y[drawn])
        median = Trace("median of all runs", Style(INK), np.median(y, axis=0))
        plots = [spectra(dataset.freq, Axis(level_label(target)), [runs, median], "All builds")]
        if not np.isnan(scatter := quality.scatter[place]).all():
            axis = Axis(with_unit("Standard deviation", difference_unit(target)), zero=True)
            plots.append(
                spectra(dataset.freq, axis, [Trace("pooled over builds", Style(INK), scatter)], "Between repeats")
            )
        charts.append(
            Chart(f"target-{place + 1}", titled(short(target.name, 60), dataset.name, dataset.simulated), plots)
        )
    more = f" The first {MOST_TARGETS} targets are drawn." if len(dataset.targets) > MOST_TARGETS else ""
    introduction = f"How the runs differ, and how much of that a repeat of the same run would show too.{more}"
    return Section("targets", "Each target", introduction, charts)


def outliers(dataset: Dataset, quality: Quality) -> Section:
    introduction = "The channels in which a run or a build differs from its peers, the largest difference first."
    shown = quality.outliers[:MOST_ROWS]
    columns = [
        Column("Run or build", shown["name"]),
        Column("Channel", shown["channel"]),
        Column("Compared with", shown["compared_with"]),
        Column("Difference, dB", shown["deviation"], "+.1f"),
        Column("From, Hz", shown["from_hz"], "g"),
        Column("To, Hz", shown["to_hz"], "g"),
    ]
    total = len(quality.outliers)
    caption = f"The largest {len(shown):,} of {total:,} differences are shown." if len(shown) < total else ""
    table = Table(titled("Outlying runs and builds", dataset.name, dataset.simulated), columns, caption)
    return Section("outliers", "Outliers", introduction, [Listing("outlier-table", table)] if total else [])


def levels(dataset: Dataset, quality: Quality) -> Section:
    introduction = (
        f"Unweighted RMS levels from {dataset.freq[0]:g} to {dataset.freq[-1]:g} Hz. A cell is red where its level "
        "lies above the median at the top of its column, and blue where it lies below. "
        f"The colour is full at {_FULL_TINT:g} dB."
    )
    blocks = []
    if len(quality.levels):
        overall = quality.levels.pivot_table("overall", "run", ["channel", "unit"], sort=False).reindex(dataset.sample)
        groups = overall.groupby(np.array(settings(dataset)), sort=False)
        room = min(MOST_ROWS - 1, max(3, MOST_CELLS // overall.shape[1] // groups.ngroups))
        for place, (setting, own) in enumerate(sorted(groups, key=lambda group: natural(str(group[0])))):
            title = titled(f"Runs at {setting}" if setting else "Every run", dataset.name, dataset.simulated)
            blocks.append(_levels(f"levels-{place + 1}", title, own, room))
    return Section("levels", "Overall levels", introduction, blocks)


def _levels(name: str, title: str, overall: pd.DataFrame, room: int) -> Listing:
    median = overall.median()
    offsets = (overall - median).fillna(0)
    shown = np.sort(np.argsort(-offsets.abs().max(axis=1).to_numpy(), kind="stable")[:room])
    levels = np.vstack([median, overall.iloc[shown]])
    shades = np.nan_to_num((levels - levels[0]) / _FULL_TINT).clip(-1, 1).round(2)
    tints = {
        Column(channel, own, ".2f", unit): shade.tolist()
        for (channel, unit), own, shade in zip(overall.columns.to_numpy(), levels.T, shades.T, strict=True)
    }
    caption = f"The {room} of {len(overall):,} runs that lie farthest out are shown." if room < len(overall) else ""
    return Listing(name, Table(title, [Column("Run", ["Median", *overall.index[shown]]), *tints], caption), tints=tints)
