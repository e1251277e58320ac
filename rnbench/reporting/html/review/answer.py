"""The sentences at the top of the design review page, which summarise it.

The changes apply to a start, which is one build (prototype) or the average build. A target is a predicted channel,
usually a microphone. An effect is the change in a band's level from the start, and a margin is a limit curve minus the
predicted level, both in dB. `review.limit_check` and `review.against` are None unless there is a limit curve. The first
computes the probability of meeting it, and the second has a row for each target and operating condition.

`review.design` is the start with the changes applied. `review.effects` is None without changes. Otherwise it has a row
for each target and band (a named frequency range), with the `effect`, its interval from `low` to `high`, a `verdict`
and a `note`. An effect that cannot be estimated is NaN, and the note says why.
"""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from rnbench.decisions.combination_search import NO_IMPROVEMENT
from rnbench.decisions.estimability import BEYOND
from rnbench.reporting.html.paths import UNTESTED
from rnbench.reporting.html.review.combinations import BestCombinations
from rnbench.reporting.html.review.review import Review, condition_names
from rnbench.utils.names import join_names

# The number of targets that a sentence names before it only counts the rest, to keep it short.
_MAX_NAMED_TARGETS = 4


def answer_sentences(review: Review, combinations: BestCombinations) -> list[str]:
    """Return the summary, whose first sentence is the headline.

    With a limit curve, the headline is on meeting it. Otherwise it is on the overall effect of the changes, and without
    changes it gives the best combination of changes.
    """
    findings = list(_limit_sentences(review) if review.limit_check else _overall_verdict(review))
    findings += _overall_effect_sentences(review)
    findings.append(_best_combination_sentence(review, combinations))
    averaging = review.averaging_caption.replace("Averaged", "Effects are averaged")
    context = f"{review.changes_sentence} The start is {review.start_description}.{averaging}"
    return [findings[0], context, *findings[1:], *review.remarks, *_cautions(review)]


def _format_probability(probability: float) -> str:
    """Write a probability in percent. It is never 0 or 100, because a Monte Carlo estimate cannot prove either."""
    if probability < 0.01:
        return "under 1 %"
    if probability > 0.99:
        return "over 99 %"
    return f"{100 * probability:.0f} %"


def _format_effect(row: dict[Any, Any]) -> str:
    return f"{row['effect']:+z.2f} dB (90 % interval {row['low']:+z.2f} to {row['high']:+z.2f})"


def _format_condition(name: str, value: float | str) -> str:
    return f"{name} {value}" if isinstance(value, str) else f"{name} {value:g}"


def _limit_sentences(review: Review) -> Iterator[str]:
    """Yield the probability of meeting the limit curve, and where the margin is smallest."""
    if review.limit_check is None or review.against is None:
        return
    probability = _format_probability(review.limit_check.probability(review.design))
    scope = " everywhere" if len(review.against) > 1 else ""
    if review.draws_changes:  # There are changes, and their effect can be estimated.
        start_probability = _format_probability(review.limit_check.probability(review.question.start))
        yield (
            f"With the changes, the chance of passing the limit{scope} is {probability}. "
            f"Without them it is {start_probability}."
        )
    else:
        if review.changes:
            yield "These builds cannot tell what the changes do, and so not whether they would pass the limit."
        yield f"The chance that {review.question.start_name} passes the limit{scope} is {probability}."

    worst_row = review.against.sort_values("margin").to_dict("records")[0]
    side = "under" if worst_row["margin"] >= 0 else "over"
    conditions = [_format_condition(name, worst_row[name]) for name in condition_names(review.against)]
    # `worst` names the point of the limit curve that has the smallest margin, such as "62 Hz" or "boom".
    location = ", ".join([worst_row["target"], *conditions, worst_row["worst"]])
    yield f"At its worst it is {abs(worst_row['margin']):.1f} dB {side} the limit: {location}."
    yield review.limit_check.limit.describe_weighting()


def _overall_effects(review: Review) -> pd.DataFrame:
    """Return the effect on each target's overall level, which is its last band. It is empty without changes."""
    if review.effects is None:
        return pd.DataFrame()
    return review.effects.drop_duplicates("target", keep="last")


def _overall_verdict(review: Review) -> Iterator[str]:
    """Yield a sentence on which targets get quieter and which louder, if there are changes."""
    effects = _overall_effects(review)
    if effects.empty:
        return
    clauses = []
    for verdict in ("quieter", "louder"):
        targets = list(effects["target"][effects["verdict"] == verdict])
        if targets:
            clauses.append(f"{verdict} at {join_names(targets, _MAX_NAMED_TARGETS, ' and ')}")
    if clauses:
        yield f"Overall, the changes make it {', and '.join(clauses)}."
    else:
        yield "These builds cannot tell whether the changes make it quieter or louder overall."


def _overall_effect_sentences(review: Review) -> Iterator[str]:
    """Yield the effect on the overall level for each target that has charts."""
    for row in _overall_effects(review)[: len(review.charted_targets)].to_dict("records"):
        result = f"cannot be told: {row['note']}" if math.isnan(row["effect"]) else f"is {_format_effect(row)}"
        yield f"At {row['target']}, the change in {row['band']} {result}."


def _best_combination_sentence(review: Review, combinations: BestCombinations) -> str:
    if not review.question.fitted.about.parts:
        return "The data has no parts, so this page ranks its design factors."
    if combinations.best.empty:
        return NO_IMPROVEMENT
    row = combinations.best.to_dict("records")[0]
    changes = "; ".join(combinations.search.in_words(combinations.best)[0])
    sentence = f"The best set found is {changes}: {_format_effect(row)} in {combinations.search.objective}."
    if review.limit_check:
        sentence += f" Its chance of passing is {_format_probability(row['probability'])}."
    if row["note"]:
        sentence += f" Note: {row['note']}."
    return sentence


def _cautions(review: Review) -> Iterator[str]:
    """Yield the sentences on what limits the predictions."""
    # The note `BEYOND` marks a change that lies outside the tested range.
    if review.effects is not None and (review.effects["note"] == BEYOND).any():
        yield "No build had a part or factor so far out, so this is an extrapolation."
    if review.changes and review.spectra is not None and not review.draws_changes:
        yield "The builds cannot estimate the effect of the changes, so the charts show the starting build only."
    # This sentence says where the order in which the builds were tested came from, or that it is not known.
    yield review.question.test_order
    # These are the targets that the model predicts mainly through transfer paths, the routes of vibration through
    # parts.
    if review.question.fitted.about.by_paths:
        yield f"The predictions come through transfer paths. {UNTESTED}"
