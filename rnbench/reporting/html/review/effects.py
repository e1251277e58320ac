"""What the changes do to each band, what each part would do, and which part carries the noise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from rnbench.decisions.paths import paths
from rnbench.reporting.html.blocks import Block, Listing, Note, first_open
from rnbench.reporting.html.charts import Axis, Key, bars
from rnbench.reporting.html.paths import MOST_PARTS, path_blocks
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.review.review import Review, effect_columns
from rnbench.reporting.html.styles import Style
from rnbench.reporting.table import Column, Table
from rnbench.utils.errors import InputError
from rnbench.utils.names import listed

_SOFTER, _STIFFER = Style("#56a5d8"), Style("#f3c07a")


def band_effects(review: Review) -> Iterator[Block]:
    if review.effects is not None:
        first = [Column("Target", review.effects["target"])] if len(review.targets) > 1 else []
        columns = [*first, _bands(review.effects), *_outcome(review.effects)]
        yield _listing("effects", review.table("Effect of the changes", columns, review.said + review.averaged))


def ranked_effects(review: Review) -> Iterator[Block]:
    schema, groups = review.question.fitted.schema, []
    for place, target in enumerate(review.drawn):
        rows = review.ranking[review.ranking["target"] == target]
        blocks: list[Block] = []
        if len(told := rows.dropna(subset="effect")):
            by_band = dict(list(told.groupby("band")))
            bands = [band for band in schema.of_target(place).bands if band.name in by_band]
            plots = [replace(_tornado(by_band[band.name]), title=str(band)) for band in bands]
            caption = "Left is quieter. Black lines are the intervals, and * marks a factor beyond the builds."
            caption += f" The {MOST_PARTS} parts that do most are drawn." if told["part"].nunique() > MOST_PARTS else ""
            caption += review.averaged + review.undrawn
            blocks.append(review.chart(f"ranking-{place}", "Ranked effects", plots, caption, target))
        for note, own in rows[rows["effect"].isna()].groupby("note"):
            blocks.append(Note(f"The builds cannot tell the effect of {listed(list(own['part'].unique()))}: {note}."))
        columns = [_bands(rows), Column("Part", rows["part"]), Column("Factor", rows["factor"], "g")]
        table = review.table("Effect of each part", [*columns, *_outcome(rows)], review.averaged.strip(), target)
        blocks.append(_listing(f"ranking-{place}", table, folded=True))
        groups.append((review.title("Ranked effects", target), blocks))
    yield from first_open(groups)


def contributions(review: Review) -> Iterator[Block]:
    question, fitted = review.question, review.question.fitted
    if not fitted.contributions:
        return
    covariates = fitted.schema.covariates
    at = {
        covariates[index].name: covariates[index].typed(np.array([own]))[0]
        for index, own in question.variants.at.items()
    }
    try:
        tables = paths(fitted, build=question.start_name if question.start_name in fitted.about.builds else None, at=at)
    except InputError as error:
        yield Note(str(error))
        return
    runs = f"The mean power of the runs as they were measured, before any change.{review.averaged}{review.undrawn}"
    schema = replace(fitted.schema, targets=fitted.schema.targets[: len(review.drawn)])
    yield from path_blocks(tables, schema, "paths", review.source, fitted.about.simulated, runs)


def _bands(rows: pd.DataFrame) -> Column:
    return Column("Band", map("{}, {:g} to {:g} Hz".format, rows["band"], rows["freq_low"], rows["freq_high"]))


def _outcome(rows: pd.DataFrame) -> list[Column]:
    return [*effect_columns(rows), Column("Verdict", rows["verdict"]), Column("Note", rows["note"])]


def _listing(name: str, table: Table, folded: bool = False) -> Listing:
    return Listing(name, table, verdicts=[own for own in table.columns if own.name == "Verdict"], folded=folded)


def _tornado(rows: pd.DataFrame) -> Plot:
    """Each part softer and stiffer, from the one that does most."""
    parts = list(rows["effect"].abs().groupby(rows["part"]).max().nlargest(MOST_PARTS).index)
    rows, factors = rows[rows["part"].isin(parts)], sorted(rows["factor"].unique())
    table = rows[["low", "high"]].assign(
        x=rows["effect"],
        row=rows["part"].map(parts.index),
        key=rows["factor"].map(factors.index),
        tip=list(map("{} x {:g} · {:+z.2f} dB {}".format, rows["part"], rows["factor"], rows["effect"], rows["note"])),
    )
    beyond = set(rows["part"][rows["note"] != ""])
    keys = [Key(f"x {factor:g}", _SOFTER if factor < 1 else _STIFFER) for factor in factors]
    return bars(Axis("Change, dB"), [f"{part} *" if part in beyond else part for part in parts], keys, table)
