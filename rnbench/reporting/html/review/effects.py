"""The design review's sections on the effect of the changes, the effect of each part, and the transfer paths.

An effect is the change in a band's level in dB from the start, which is one build (prototype) or the average build. A
band is a named frequency range, such as boom or rumble. A target is a predicted channel, usually a microphone.
`review.effects` holds the effects of all changes together, and `review.ranking` those of each part alone.

A row of effects has a `note` if it is an extrapolation, or if the effect cannot be estimated, and is then NaN. Its
`factor` is the scale factor of a part's stiffness or damping.

A part is a component such as a bush. Data without parts ranks its design factors, such as the tyre brand, and the
column `part` then describes the change. A transfer path is a route by which vibration reaches a target.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from rnbench.decisions.paths import paths
from rnbench.reporting.html.blocks import Block, ChartBlock, Fold, Note, TableBlock, open_first
from rnbench.reporting.html.charts import Axis, LegendEntry, bar_plot
from rnbench.reporting.html.paths import MAX_PARTS, path_blocks
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.review.review import Review, effect_columns
from rnbench.reporting.html.styles import Style
from rnbench.reporting.table import Column, Table
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names

_SOFTER_STYLE = Style("#56a5d8")
_STIFFER_STYLE = Style("#f3c07a")


def band_effect_blocks(review: Review) -> Iterator[Block]:
    """Yield a table of the effect of all changes together, by target and band, if there are changes."""
    if review.effects is None:
        return
    columns = [Column("Target", review.effects["target"])] if len(review.targets) > 1 else []
    columns += [_band_column(review.effects), *_result_columns(review.effects)]
    table = review.table("Effect of the changes", columns, review.changes_sentence + review.averaging_caption)
    yield _effect_table_block("effects", table)


def part_ranking_blocks(review: Review) -> list[Block]:
    """Return the effect of each part on its own, for each target. All but the first target are folded."""
    folds = []
    for target_index, target in enumerate(review.charted_targets):
        folds.append(Fold(review.title("Ranked effects", target), list(_target_ranking_blocks(review, target_index))))
    return open_first(folds)


def _target_ranking_blocks(review: Review, target_index: int) -> Iterator[Block]:
    """Yield a chart of one target's estimable effects, notes on the others, and a table of all."""
    target = review.targets[target_index]
    effects = review.ranking[review.ranking["target"] == target]
    is_estimable = effects["effect"].notna()
    if is_estimable.any():
        yield _ranking_chart(review, target_index, effects[is_estimable])
    for note, rows in effects[~is_estimable].groupby("note"):
        yield Note(f"The builds cannot tell the effect of {join_names(list(rows['part'].unique()))}: {note}.")
    if review.question.fitted.about.parts:
        subject = "Effect of each part"
        change_columns = [Column("Part", effects["part"]), Column("Factor", effects["factor"], "g")]
    else:
        subject = "Effect of each design factor"
        change_columns = [Column("Change", effects["part"])]
    columns = [_band_column(effects), *change_columns, *_result_columns(effects)]
    table = review.table(subject, columns, review.averaging_caption.strip(), target)
    yield _effect_table_block(f"ranking-{target_index}", table, folded=True)


def _ranking_chart(review: Review, target_index: int, effects: pd.DataFrame) -> ChartBlock:
    """Draw a tornado plot for each band of one target."""
    plots = []
    for band in review.question.fitted.schema.of_target(target_index).bands:
        band_effects = effects[effects["band"] == band.name]
        if not band_effects.empty:
            plots.append(replace(_tornado_plot(band_effects), title=str(band)))
    caption = "Left is quieter. Black lines are the intervals, and * marks a factor beyond the builds."
    if effects["part"].nunique() > MAX_PARTS:
        caption += f" The {MAX_PARTS} parts that do most are drawn."
    caption += review.averaging_caption + review.omitted_targets_caption
    return review.chart(f"ranking-{target_index}", "Ranked effects", plots, caption, review.targets[target_index])


def _tornado_plot(effects: pd.DataFrame) -> Plot:
    """Plot a bar for each part and scale factor, with the part that has the largest absolute effect at the top."""
    largest_effect_by_part = effects["effect"].abs().groupby(effects["part"]).max()
    parts = list(largest_effect_by_part.nlargest(MAX_PARTS).index)
    # A design factor is set and not scaled, so it has no scale factor. All such bars are one series.
    labels = ["" if np.isnan(factor) else f" x {factor:g}" for factor in effects["factor"]]
    effects = effects.assign(factor=effects["factor"].fillna(1), label=labels)
    label_by_factor = dict(zip(effects["factor"], labels, strict=True))
    factors = sorted(label_by_factor)
    effects = effects[effects["part"].isin(parts)]
    tooltips = [
        f"{row['part']}{row['label']} · {row['effect']:+z.2f} dB {row['note']}" for row in effects.to_dict("records")
    ]
    # `row` indexes the names beside the bars, `key` indexes the legend entries, and `tip` is the tooltip.
    bars = effects[["low", "high"]].assign(
        x=effects["effect"],
        row=effects["part"].map(parts.index),
        key=effects["factor"].map(factors.index),
        tip=tooltips,
    )
    extrapolated_parts = set(effects["part"][effects["note"] != ""])
    row_names = [f"{part} *" if part in extrapolated_parts else part for part in parts]
    series = [
        LegendEntry(label_by_factor[factor].strip() or "Change", _SOFTER_STYLE if factor < 1 else _STIFFER_STYLE)
        for factor in factors
    ]
    return bar_plot(Axis("Change, dB"), row_names, series, bars)


def transfer_path_blocks(review: Review) -> list[Block]:
    """Return the parts' contributions to the noise of the start, if the model has them."""
    question = review.question
    fitted = question.fitted
    # A contribution is the level that a part alone would produce. Estimating it needs cross-spectra.
    if not fitted.contributions:
        return []
    conditions = {}
    # `at` holds the chosen operating conditions by index, with each category as a number. `paths` takes their names.
    for index, value in question.variants.at.items():
        covariate = fitted.schema.covariates[index]
        conditions[covariate.name] = covariate.decode(np.array([value]))[0]
    # The start can also be the average of all builds.
    build = question.start_name if question.start_name in fitted.about.builds else None
    try:
        tables = paths(fitted, build=build, at=conditions)
    except InputError as error:
        return [Note(str(error))]
    runs_caption = "The mean power of the runs as they were measured, before any change."
    return path_blocks(
        tables,
        replace(fitted.schema, targets=fitted.schema.targets[: len(review.charted_targets)]),
        name="paths",
        source=f"from {review.start_description}",
        simulated=fitted.about.simulated,
        runs_caption=runs_caption + review.averaging_caption + review.omitted_targets_caption,
    )


def _band_column(effects: pd.DataFrame) -> Column:
    bands = zip(effects["band"], effects["freq_low"], effects["freq_high"], strict=True)
    return Column("Band", [f"{name}, {low:g} to {high:g} Hz" for name, low, high in bands])


def _result_columns(effects: pd.DataFrame) -> list[Column]:
    return [*effect_columns(effects), Column("Verdict", effects["verdict"]), Column("Note", effects["note"])]


def _effect_table_block(name: str, table: Table, folded: bool = False) -> TableBlock:
    verdict_columns = [column for column in table.columns if column.name == "Verdict"]
    return TableBlock(name, table, verdict_columns=verdict_columns, folded=folded)
