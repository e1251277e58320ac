"""Prints what `rnbench whatif` has found: the effect on each band, and the comparison with a limit curve.

A `Variant` is a start, which is one build (prototype) or the average build, with some changes to it. An effect is the
change in a band's level from the start, in dB. A band is a named frequency range, such as boom or rumble. A target is a
predicted channel, usually a microphone. A condition says how a run was driven, such as its speed.
"""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from rnbench.decisions.estimability import BEYOND
from rnbench.decisions.whatif import RANKING_FACTORS, Variant
from rnbench.io.limit_files.limit import Limit
from rnbench.reporting.answers.formatting import MARGIN, PROBABILITY, effect_with_interval, number
from rnbench.reporting.console import print_table, print_text


def print_effects(variant: Variant, effects: pd.DataFrame) -> None:
    """Print the table of `Variant.effects`, under a heading that says what the changes start from.

    If the variant has no changes, the table instead ranks the parts: it has the effect of scaling each part's stiffness
    or damping alone, by each `factor` in `RANKING_FACTORS`.
    """
    print_text(
        f"From {variant.fitted.about.all_data}\nChange in dB (90 % interval), starting from {variant.start_name}"
    )
    if variant.conditions:
        print_text(variant.conditions)
    # This sentence says where the order in which the builds were tested came from, or that it is not known.
    print_text(variant.test_order)

    schema = variant.fitted.schema
    band_titles = effects["band"].map({band.name: str(band) for band in schema.all_bands})
    if len(schema.targets) > 1:
        band_titles = effects["target"] + ", " + band_titles
    effects = effects.assign(band=band_titles)
    if variant.changes:
        print_text("\n" + ", ".join(variant.changes))
        rows = [[row["band"], _effect_cell(row)] for row in effects.to_dict("records")]
        print_table(["band", "change"], rows, text_columns=2)
    else:
        for band, ranking in effects.groupby("band", sort=False):
            _print_ranking(str(band), ranking)
    if (effects["note"] == BEYOND).any():
        # The design has `tables` only if `--part` gave a part its own curves of stiffness or damping.
        kinds = "so soft or so stiff" if variant.design.tables is None else "so soft, so stiff or with such a table"
        print_text(f"\n* No build had that part {kinds}, or that factor so far, so this is an extrapolation.")
    if variant.remarks:
        print_text("\n" + "\n".join(variant.remarks))


def _print_ranking(band: str, ranking: pd.DataFrame) -> None:
    """Print one band's effects, with a row for each part and a column for each scale factor."""
    print_text()
    if ranking["factor"].isna().all():  # These are design factors, which are set and not scaled.
        rows = [[row["part"], _effect_cell(row)] for row in ranking.to_dict("records")]
        print_table([band, "change"], rows, text_columns=2)
        return
    cells = {(row["part"], row["factor"]): _effect_cell(row) for row in ranking.to_dict("records")}
    rows = [[part, *(cells[part, factor] for factor in RANKING_FACTORS)] for part in ranking["part"].unique()]
    print_table([band, *(f"x {factor:g}" for factor in RANKING_FACTORS)], rows, text_columns=3)


def _effect_cell(row: Mapping[Any, Any]) -> str:
    """Format an effect. Its `note` says why it is NaN, or else that it is an extrapolation, which gets a star."""
    if math.isnan(row["effect"]):
        return f"{row['verdict']}: {row['note']}"
    cell = f"{effect_with_interval(row)} {row['verdict']}"
    return f"{cell} *" if row["note"] else cell


def print_limit_comparison(variant: Variant, limit: Limit, comparison: pd.DataFrame) -> None:
    """Print the table of `Variant.against`.

    Each row has the `probability` that one run meets the limit curve. Its `margin` is the limit minus the predicted
    level in dB, at the point that `worst` names. The columns that begin with `start_` hold both without the changes.
    """
    # The columns before `probability` name the target and the conditions.
    label_names = list(comparison)[: list(comparison).index("probability")]
    columns = {}
    for name in label_names:
        to_text = "{:g}".format if comparison[name].dtype.kind == "f" else str
        columns[name] = list(map(to_text, comparison[name]))
    columns["nearest at"] = list(comparison["worst"].fillna(""))
    columns["passes"] = [number(value, PROBABILITY) for value in comparison["probability"]]
    columns["margin, dB"] = [number(value, MARGIN) for value in comparison["margin"]]
    if variant.changes:
        columns["before: passes"] = [number(value, PROBABILITY) for value in comparison["start_probability"]]
        columns["before: margin, dB"] = [number(value, MARGIN) for value in comparison["start_margin"]]
    print_text("\nAgainst the limit: the chance that one run passes, and how far the predicted level stays under it")
    print_table(list(map(str, columns)), zip(*columns.values(), strict=True), text_columns=len(label_names) + 1)
    print_text(limit.describe_weighting())
