"""The charts and tables of a transfer path analysis, which the report and the design review page both show.

The report presents a benchmark of models. The design review presents the predicted effect of changes to a vehicle.
A block is one element of such a page, such as a table or a chart. A fold hides blocks until the reader clicks it.

A part's contribution is the level that it alone would produce at a target, which is a microphone or another response
channel. `rnbench.models.paths` estimates the contributions, and this module presents its tables.

A `Schema` describes a dataset's channels, frequencies and bands. `PathTables` holds four tables:

- `bands` and `lines` have each part's `level` in dB, by band and by spectral line, with its interval `low` to `high`.
  `low` is minus infinity if the part may carry nothing. `note` names the parts that the sensors cannot tell from it.
- `band_totals` and `line_totals` have the target's `measured` level in dB, its multiple `coherence` with the sensors,
  the fraction of its power that is `unexplained` by the paths, and the fraction that is `unassigned` to any part. Where
  those are too large, the parts are not `ranked`, and `band_totals` has `advice` on further measurements.

A part is a component of the suspension, such as a bush, and a band is a named frequency range. A run is one
measurement, and a spectral line is one frequency.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rnbench.data import Band, Schema
from rnbench.models.paths.tables import PathTables
from rnbench.reporting.html.blocks import Block, ChartBlock, Fold, Note, TableBlock, open_first
from rnbench.reporting.html.charts import Axis, LegendEntry, Trace, bar_plot, spectral_map, spectrum_plot
from rnbench.reporting.html.labels import SIMULATED, block_title, decibel_unit, level_label, shorten
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.styles import DASHED, Style
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import join_names

INTRODUCTION = (
    "What each part alone makes at the target, from the phase between the sensors and the target. Parts add with "
    "their phases, so one can be louder than the total, and softening it may then not help."
)
UNTESTED = "No real car has tested this model."

# The number of parts in one chart, and of targets that get charts. Both trade completeness for a readable page.
MAX_PARTS = 12
MAX_TARGETS = 8
# How far the colour scale and the bars extend below the loudest level, in dB. A wider range shows quieter parts, and
# gives the loud ones less contrast.
_MAP_RANGE_DB = 50
_BAR_RANGE_DB = 30
# The ends of a level scale are rounded to a multiple of this, in dB.
_SCALE_STEP_DB = 5
# Stands for a level of minus infinity, which JSON cannot hold, in dB.
_SILENCE_DB = -999

_BAR_STYLE = Style("#7db7dc")
_COHERENCE_STYLE = Style("#0b5d94")
_UNEXPLAINED_STYLE = Style("#d55e00", DASHED)


def path_blocks(
    tables: PathTables, schema: Schema, *, name: str, source: str, simulated: bool, runs_caption: str
) -> list[Block]:
    """Return the blocks for every target that has contributions. Those of all but the first target are folded.

    Args:
        tables: The contributions.
        schema: The targets to show, with their frequencies and bands.
        name: The start of the blocks' names, and so of the exported files' names.
        source: Where the data comes from, for the titles.
        simulated: Whether the data is simulated.
        runs_caption: A sentence that says which runs were used.
    """
    has_several_targets = len(schema.targets) > 1
    folds = []
    for index, target in enumerate(schema.targets):
        # Keep only this target's rows in each of the four tables.
        target_tables = PathTables(*(table[table["target"] == target.name] for table in vars(tables).values()))
        if target_tables.bands.empty:
            continue
        paths = _TargetPaths(
            tables=target_tables,
            schema=schema.of_target(index),
            name=f"{name}-{target.name}" if has_several_targets else name,
            source=f"{target.name}, {source}" if has_several_targets else source,
            simulated=simulated,
            runs_caption=runs_caption,
            name_target_in_plots=has_several_targets,
        )
        folds.append(Fold(paths.title("Transfer paths"), list(paths.blocks())))
    return open_first(folds)


@dataclass(frozen=True)
class _TargetPaths:
    """Makes the blocks of one target.

    Attributes:
        tables: The contributions at this target only.
        schema: The schema of this target only.
        name: The start of the blocks' names.
        source: Where the data comes from, for the titles.
        simulated: Whether the data is simulated.
        runs_caption: A sentence that says which runs were used.
        name_target_in_plots: Whether each plot's title names the target, because it can be exported on its own.
    """

    tables: PathTables
    schema: Schema
    name: str
    source: str
    simulated: bool
    runs_caption: str
    name_target_in_plots: bool

    def title(self, subject: str) -> str:
        return block_title(subject, self.source, self.simulated)

    def blocks(self) -> Iterator[Block]:
        yield from self._not_ranked_notes()
        part_count = self.tables.lines["part"].nunique()
        omission = f" The {MAX_PARTS} loudest of {part_count} parts are drawn." if part_count > MAX_PARTS else ""
        yield self._chart("map", "Contributions by frequency", [self._contribution_map()], self.runs_caption + omission)

        bar_plots = [self._contribution_bars(band) for band in self.schema.bands]
        caption = (
            "Black lines are 90 % intervals, and the dashed line is the measured level. An interval that runs to the "
            f"left edge may reach down to nothing.{omission}"
        )
        yield self._chart("bands", "Contributions by band", bar_plots, caption)
        yield from self._inseparable_parts_note()

        caption = "Many sensors and short runs flatter the coherence."
        coherence_chart = self._chart("coherence", "How much is explained", [self._coherence_plot()], caption)
        yield replace(coherence_chart, width="half")
        yield TableBlock(f"{self.name}-coherence", self._coherence_table(), width="half")
        yield TableBlock(f"{self.name}-bands", self._contribution_table(), folded=True)

    def _chart(self, name: str, subject: str, plots: list[Plot], caption: str) -> ChartBlock:
        if self.name_target_in_plots:
            plots = [self._with_target_in_title(plot) for plot in plots]
        caveat = f"{SIMULATED} {UNTESTED}" if self.simulated else UNTESTED
        return ChartBlock(f"{self.name}-{name}", self.title(subject), plots, caption, caveat)

    def _with_target_in_title(self, plot: Plot) -> Plot:
        target = shorten(self.schema.target.name, 24)
        return replace(plot, title=", ".join(text for text in (target, plot.title) if text))

    def _table(self, subject: str, columns: list[Column], caption: str) -> Table:
        warnings = [SIMULATED] if self.simulated else []
        return Table(self.title(subject), columns, f"{caption} {self.runs_caption}", warnings)

    def _loudest_parts(self, band: Band) -> pd.DataFrame:
        """Return one row for each part to draw in a band, from the loudest down, or by name if they are not ranked."""
        # Within a band, the table lists the loudest part first.
        rows = self.tables.bands[self.tables.bands["band"] == band.name][:MAX_PARTS]
        return rows if rows["ranked"].all() else rows.sort_values("part")

    def _contribution_map(self) -> Plot:
        """Plot the measured spectrum and the spectra of the loudest parts as a colour map."""
        overall_band = self.schema.bands[-1]  # A target's last band is always its overall level.
        parts = list(self._loudest_parts(overall_band)["part"].unique())
        # If two parts have the same name, the louder one is drawn at each line.
        part_spectra = self.tables.lines.pivot_table(values="level", index="part", columns="freq", aggfunc="max")
        # In dB, [1 + parts, lines].
        levels = np.vstack([self.tables.line_totals["measured"], part_spectra.loc[parts]])
        top = _SCALE_STEP_DB * math.ceil(levels.max() / _SCALE_STEP_DB)
        # Unlike `math.floor`, `np.floor` accepts minus infinity.
        bottom = max(top - _MAP_RANGE_DB, _SCALE_STEP_DB * np.floor(levels.min() / _SCALE_STEP_DB))
        return spectral_map(
            self.schema.freq,
            ["measured total", *parts],
            levels.clip(min=_SILENCE_DB),
            colour_title=level_label(self.schema.target),
            colour_span=(bottom, top),
        )

    def _contribution_bars(self, band: Band) -> Plot:
        """Plot the levels of the loudest parts in one band, with the measured level as a reference."""
        rows = self._loudest_parts(band)
        measured = self.tables.band_totals.set_index("band")["measured"][band.name]
        bottom, top = _bar_span(rows, measured)
        bars = pd.DataFrame({"x": rows["level"], "low": rows["low"], "high": rows["high"]}).clip(lower=bottom)
        tooltips = [f"{row['part']} · {row['level']:.1f} {row['note']}".strip() for row in rows.to_dict("records")]
        # `row` indexes the names beside the bars, and `key` the legend entries, of which there is only one.
        bars = bars.assign(row=range(len(rows)), key=0, tip=tooltips)
        # The asterisk refers to the note on inseparable parts.
        names = [f"{part} *" if note else part for part, note in zip(rows["part"], rows["note"], strict=True)]
        axis = Axis(f"Level, {decibel_unit(band.weighting)}", span=(bottom, top))
        plot = bar_plot(axis, names, [LegendEntry("", _BAR_STYLE)], bars, baseline=bottom, reference=measured)
        return replace(plot, title=str(band) if rows["ranked"].all() else f"{band}, not ranked")

    def _inseparable_parts_note(self) -> Iterator[Note]:
        """Yield a note if the sensors cannot separate the contributions of some parts."""
        rows = self.tables.bands[self.tables.bands["note"] != ""]
        phrases = []
        for (part, note), part_rows in rows.groupby(["part", "note"], sort=False):
            phrases.append(f"{part} {note} in {join_names(list(part_rows['band']))}")
        if phrases:
            yield Note(
                f"* {join_names(phrases, separator='; ')}. "
                "They changed together, or never changed, so either may carry "
                "what both do."
            )

    def _not_ranked_notes(self) -> Iterator[Note]:
        """Yield a note on the bands in which the parts cannot be ranked, and one for each measurement that may help."""
        totals = self.tables.band_totals
        bands = list(totals["band"][~totals["ranked"]])
        if bands:
            yield Note(f"The parts are not ranked in {join_names(bands)}: any of them could be the loudest there.")
            yield from map(Note, self.tables.advice())

    def _coherence_plot(self) -> Plot:
        totals = self.tables.line_totals
        traces = [
            Trace("multiple coherence", _COHERENCE_STYLE, totals["coherence"].to_numpy()),
            Trace("unexplained", _UNEXPLAINED_STYLE, totals["unexplained"].to_numpy()),
        ]
        return spectrum_plot(self.schema.freq, Axis("Share of the power", span=(0, 1)), traces)

    def _coherence_table(self) -> Table:
        totals = self.tables.band_totals
        columns = [
            Column("Band", totals["band"]),
            Column("Measured, dB", totals["measured"], ".1f"),
            Column("Multiple coherence", totals["coherence"], ".2f"),
            Column("Unexplained, %", 100 * totals["unexplained"], ".0f"),
            Column("Unassigned, %", 100 * totals["unassigned"], ".0f"),
        ]
        caption = (
            "The shares of the power that are coherent with the sensors, that no measured path explains, and that "
            "follow the sensors but no part's stiffness. The last exceeds 100 % if it partly cancels the parts."
        )
        return self._table("Coherence by band", columns, caption)

    def _contribution_table(self) -> Table:
        rows = self.tables.bands.replace(-np.inf, np.nan)
        columns = [
            Column("Band", rows["band"]),
            Column("Part", rows["part"]),
            Column("Level, dB", rows["level"], ".1f"),
            Column("from", rows["low"], ".1f", "90 % interval"),
            Column("to", rows["high"], ".1f", "90 % interval"),
            Column("Ranked", np.where(rows["ranked"], "yes", "no")),
            Column("Note", rows["note"]),
        ]
        return self._table("Contributions", columns, "A part whose interval has no lower end may carry nothing.")


def _bar_span(parts: pd.DataFrame, measured_level: float) -> tuple[int, int]:
    """Return the ends of the axis for the bars of some parts, in dB.

    The axis starts at least 3 dB below the quietest part, so that it has a visible bar, unless that would exceed
    `_BAR_RANGE_DB`. It ends at least 0.5 dB above the measured level and all intervals.
    """
    lowest_allowed = min(measured_level, parts["level"].max()) - _BAR_RANGE_DB
    bottom = max(parts["level"].min() - 3, lowest_allowed)
    top = max(measured_level, parts["high"].max()) + 0.5
    return _SCALE_STEP_DB * math.floor(bottom / _SCALE_STEP_DB), math.ceil(top)
