"""The answer of a design review in a few sentences, the headline first."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from rnbench.decisions.combination_search import NO_IMPROVEMENT
from rnbench.decisions.doubts import BEYOND
from rnbench.reporting.html.paths import UNTESTED
from rnbench.reporting.html.review.review import Review, condition_names
from rnbench.reporting.html.review.sets import Sets
from rnbench.utils.names import listed


def answer(review: Review, sets: Sets) -> list[str]:
    headline, *others = [*(_passing(review) if review.passing else _verdict(review)), *_overall(review), *_best(sets)]
    start = f"The start is {review.source.removeprefix('from ')}."
    averaged = review.averaged.replace("Averaged", "Effects are averaged")
    return [headline, f"{review.said} {start}{averaged}", *others, *_cautions(review)]


def _chance(probability: float) -> str:
    """A thousand draws prove neither certainty nor impossibility."""
    return "under 1 %" if probability < 0.01 else "over 99 %" if probability > 0.99 else f"{100 * probability:.0f} %"


def _change(row: dict[Any, Any]) -> str:
    return f"{row['effect']:+z.2f} dB (90 % interval {row['low']:+z.2f} to {row['high']:+z.2f})"


def _passing(review: Review) -> Iterator[str]:
    if review.passing is None or review.against is None:
        return
    chance, where = _chance(review.passing.probability(review.design)), " everywhere" if len(review.against) > 1 else ""
    if review.changes and not review.draws_changes:
        yield "These builds cannot tell what the changes do, and so not whether they would pass the limit."
    if review.draws_changes:
        before = _chance(review.passing.probability(review.question.start))
        yield f"With the changes, the chance of passing the limit{where} is {chance}. Without them it is {before}."
    else:
        yield f"The chance that {review.question.start_name} passes the limit{where} is {chance}."
    worst = review.against.sort_values("margin").to_dict("records")[0]
    side = "under" if worst["margin"] >= 0 else "over"
    conditions = [f"{name} {_shown(worst[name])}" for name in condition_names(review.against)]
    place = ", ".join([worst["target"], *conditions, worst["worst"]])
    yield f"At its worst it is {abs(worst['margin']):.1f} dB {side} the limit: {place}."
    yield review.passing.limit.describe_weighting()


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def _overall_rows(review: Review) -> pd.DataFrame:
    """A target's last band is its overall level."""
    return pd.DataFrame() if review.effects is None else review.effects.drop_duplicates("target", keep="last")


def _verdict(review: Review) -> Iterator[str]:
    if (rows := _overall_rows(review)).empty:
        return
    where = {str(verdict): listed(list(own["target"]), 4, " and ") for verdict, own in rows.groupby("verdict")}
    moved = [f"{verdict} at {where[verdict]}" for verdict in ("quieter", "louder") if verdict in where]
    if moved:
        yield f"Overall, the changes make it {', and '.join(moved)}."
    else:
        yield "These builds cannot tell whether the changes make it quieter or louder overall."


def _overall(review: Review) -> Iterator[str]:
    for row in _overall_rows(review)[: len(review.drawn)].to_dict("records"):
        found = f"cannot be told: {row['note']}" if math.isnan(row["effect"]) else f"is {_change(row)}"
        yield f"At {row['target']}, the change in {row['band']} {found}."


def _best(sets: Sets) -> Iterator[str]:
    if sets.best.empty:
        yield NO_IMPROVEMENT
        return
    row, parts = sets.best.to_dict("records")[0], "; ".join(sets.search.in_words(sets.best)[0])
    note = f" Note: {row['note']}." if row["note"] else ""
    chance = f" Its chance of passing is {_chance(row['probability'])}." if sets.review.passing else ""
    yield f"The best set found is {parts}: {_change(row)} in {sets.judged}.{chance}{note}"


def _cautions(review: Review) -> Iterator[str]:
    if review.effects is not None and (review.effects["note"] == BEYOND).any():
        yield "No build had a part or factor so far out, so this is an extrapolation."
    if review.changes and review.spectra is not None and not review.draws_changes:
        yield "The builds cannot estimate the effect of the changes, so the charts show the starting build only."
    yield review.question.test_order
    if review.question.fitted.about.by_paths:
        yield f"The predictions come through transfer paths. {UNTESTED}"
