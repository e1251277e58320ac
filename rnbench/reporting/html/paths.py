"""Which part carries the noise, as the report and the page of a design review both show it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rnbench.data import Band, Schema
from rnbench.models.paths.tables import MUCH_UNEXPLAINED, PathTables
from rnbench.reporting.html.blocks import Block, Chart, Listing, Note, first_open
from rnbench.reporting.html.charts import Axis, Key, Trace, bars, colour_map, spectra
from rnbench.reporting.html.labels import SIMULATED, level_label, short, titled
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.styles import DASHED, Style
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import listed

INTRODUCTION = (
    "What each part alone makes at the target, from the phase between the sensors and the target. Parts add with "
    "their phases, so one can be louder than the total, and softening it may then not help."
)
UNTESTED = "No real car has tested this model."
MOST_PARTS, MOST_TARGETS = 12, 8  # in charts
_MAP_RANGE, _BAR_RANGE = 50, 30  # dB
_BAR, _COHERENCE, _UNEXPLAINED = Style("#7db7dc"), Style("#0b5d94"), Style("#d55e00", DASHED)


def path_blocks(tables: PathTables, schema: Schema, name: str, source: str, simulated: bool, runs: str) -> list[Block]:
    """For each target. `name` begins those of files, `source` goes into titles, and `runs` says which were used."""
    groups = []
    for place, channel in enumerate(schema.targets):
        own = PathTables(*(table[table["target"] == channel.name] for table in vars(tables).values()))
        if len(own.bands):
            several = len(schema.targets) > 1
            where, file = (f"{channel.name}, {source}", f"{name}-{channel.name}") if several else (source, name)
            target = _Target(own, schema.of_target(place), file, where, simulated, runs, several)
            groups.append((target.title("Transfer paths"), list(target.blocks())))
    return first_open(groups)


@dataclass(frozen=True)
class _Target:
    tables: PathTables
    schema: Schema
    file: str
    source: str
    simulated: bool
    runs: str
    named: bool  # whether each figure must say which target it shows

    def title(self, subject: str) -> str:
        return titled(subject, self.source, self.simulated)

    def blocks(self) -> Iterator[Block]:
        count = self.tables.lines["part"].nunique()
        cut = f" The {MOST_PARTS} loudest of {count} parts are drawn." if count > MOST_PARTS else ""
        yield self._chart("map", "Contributions by frequency", [self._map()], self.runs + cut)
        caption = (
            "Black lines are 90 % intervals, and the dashed line is the measured level. An interval that runs to the "
            f"left edge may reach down to nothing.{cut}"
        )
        yield self._chart("bands", "Contributions by band", list(map(self._ranked, self.schema.bands)), caption)
        yield from self._notes()
        caption = "Many sensors and short runs flatter the coherence."
        yield replace(self._chart("coherence", "How much is explained", [self._explained()], caption), width="half")
        yield Listing(f"{self.file}-coherence", self._totals(), width="half")
        yield Listing(f"{self.file}-bands", self._contributions(), folded=True)

    def _chart(self, name: str, subject: str, plots: list[Plot], caption: str) -> Chart:
        if self.named:
            target = short(self.schema.target.name, 24)
            plots = [replace(plot, title=", ".join(filter(None, (target, plot.title)))) for plot in plots]
        stamp = f"{SIMULATED} {UNTESTED}" if self.simulated else UNTESTED
        return Chart(f"{self.file}-{name}", self.title(subject), plots, caption, stamp)

    def _table(self, subject: str, columns: list[Column], caption: str) -> Table:
        return Table(self.title(subject), columns, f"{caption} {self.runs}", [SIMULATED] if self.simulated else [])

    def _map(self) -> Plot:
        # The last band is the overall level, so the loudest part comes first.
        overall = self.tables.bands[self.tables.bands["band"] == self.schema.bands[-1].name]
        parts = list(overall["part"].unique()[:MOST_PARTS])
        by_part = self.tables.lines.pivot_table("level", "part", "freq", "max").loc[parts]
        levels = np.vstack([self.tables.line_totals["measured"], by_part])
        top = 5 * math.ceil(levels.max() / 5)
        span = max(top - _MAP_RANGE, 5 * np.floor(levels.min() / 5)), top
        names = ["measured total", *parts]
        return colour_map(self.schema.freq, names, levels.clip(-999), level_label(self.schema.target), span)

    def _ranked(self, band: Band) -> Plot:
        rows = self.tables.bands[self.tables.bands["band"] == band.name][:MOST_PARTS]
        measured = self.tables.band_totals.set_index("band")["measured"][band.name]
        top = math.ceil(max(measured, rows["high"].max()) + 0.5)
        floor = 5 * math.floor(max(rows["level"].min() - 3, min(measured, rows["level"].max()) - _BAR_RANGE) / 5)
        ends = {"x": rows["level"], "low": rows["low"], "high": rows["high"]}
        table = pd.DataFrame(ends).clip(lower=floor).assign(row=range(len(rows)), key=0)
        table["tip"] = [f"{row['part']} · {row['level']:.1f} {row['note']}".strip() for row in rows.to_dict("records")]
        names = [f"{part} *" if note else part for part, note in zip(rows["part"], rows["note"], strict=True)]
        axis = Axis(f"Level, dB{'' if band.weighting == 'none' else f'({band.weighting})'}", span=(floor, top))
        return replace(bars(axis, names, [Key("", _BAR)], table, base=floor, mark=measured), title=str(band))

    def _notes(self) -> Iterator[Note]:
        bands, totals = self.tables.bands, self.tables.band_totals
        twins = bands[bands["note"] != ""].groupby(["part", "note"], sort=False)["band"].agg(list)
        if said := [
            f"{row['part']} {row['note']} in {listed(row['band'])}" for _, row in twins.reset_index().iterrows()
        ]:
            yield Note(
                f"* {listed(said, separator='; ')}. They changed together, or never changed, so either may carry "
                "what both do."
            )
        if weak := list(totals["band"][totals["unexplained"] > MUCH_UNEXPLAINED]):
            yield Note(
                f"Over {100 * MUCH_UNEXPLAINED:g} % of the power is unexplained in {listed(weak)}. Wind or paths "
                "without a sensor matter there, so do not trust the ranking."
            )

    def _explained(self) -> Plot:
        totals = self.tables.line_totals
        curves = [
            Trace("multiple coherence", _COHERENCE, totals["coherence"].to_numpy()),
            Trace("unexplained", _UNEXPLAINED, totals["unexplained"].to_numpy()),
        ]
        return spectra(self.schema.freq, Axis("Share of the power", span=(0, 1)), curves)

    def _totals(self) -> Table:
        totals = self.tables.band_totals
        columns = [
            Column("Band", totals["band"]),
            Column("Measured, dB", totals["measured"], ".1f"),
            Column("Multiple coherence", totals["coherence"], ".2f"),
            Column("Unexplained, %", 100 * totals["unexplained"], ".0f"),
        ]
        caption = "The shares of the power that are coherent with the sensors, and that no measured path explains."
        return self._table("Coherence by band", columns, caption)

    def _contributions(self) -> Table:
        rows = self.tables.bands.replace(-np.inf, np.nan)
        columns = [
            Column("Band", rows["band"]),
            Column("Part", rows["part"]),
            Column("Level, dB", rows["level"], ".1f"),
            Column("from", rows["low"], ".1f", "90 % interval"),
            Column("to", rows["high"], ".1f", "90 % interval"),
            Column("Note", rows["note"]),
        ]
        return self._table("Contributions", columns, "A part whose interval has no lower end may carry nothing.")
