"""The answer in plain sentences, the same for the terminal, the page and W&B."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results.comparison_groups import contests
from rnbench.benchmark.results.comparisons import comparisons, intervals, outlook, shortfall, unit
from rnbench.benchmark.results.leaderboard import Results, Row, against, leader
from rnbench.benchmark.results.pooling import design_errors
from rnbench.benchmark.results.ranking import Ranking
from rnbench.benchmark.results.tables import ENTRY
from rnbench.benchmark.results.undertraining import undertrained_networks
from rnbench.fits.suite import Suite
from rnbench.registry import JUDGING, Protocol
from rnbench.stats.student import LEVEL
from rnbench.utils.names import model_label

UNDERTRAINED = "undertrained"  # How a table marks a network that trained for fewer epochs than its default.
_BASELINE, _OWN_MODEL = "mean", "auto"
_AMPLE_SPLITS = 10  # beyond which more splits find little more
_LONGEST_LIST = 14
# What `grouped` takes for granted about the next build, once another protocol shows that it may not hold.
_LIKE_THESE = {"family": "of the same families", "forward": "from the same period"}


def answer(
    results: Results, metric: str = "rmse", margin: float | None = None, protocol: str | None = None
) -> dict[str, list[str]]:
    """For each suite, what its results allow one to say. The first sentence is the headline; all are plain text.

    They speak of one `protocol`, by default the first that does not leak, and then briefly of the others.
    """
    outcomes = {own.name: _outcomes(results, metric, margin, own.name) for own in results.honest_protocols()}
    answers, side = {}, side_studies(results)
    for suite in results.provenance.suites:
        name, about = suite.name, results.provenance.datasets[results.dataset_of(suite.name)]
        own = [each[name] for each in outcomes.values() if name in each]
        own.sort(key=lambda each: each.protocol.name != protocol)
        if not own:
            sentences = [
                "No verdict: only the paper protocol was run, and it leaks. Run the grouped one to compare models."
            ]
        else:
            sentences = [
                *_findings(own[0], name in side),
                *(text for each in own[1:] for text in _in_brief(each, own[0])),
            ]
        if own and name not in side:
            sentences += _when_it_applies(results, suite, own[0])
        if name in side:
            compared = _listed(model_label(entry.model, entry.variant) for entry in suite.models)
            sentences.insert(
                1, f"This side study compares only {compared}. The suite {side[name]} has the answer for this data."
            )
        sentences += undertraining_notes(results, name)
        sentences += [*_gaps(results, name), *about.notes, *_mixed_libraries(results), *_fallbacks(results)]
        if about.simulated:
            sentences.append("The data is simulated, so this says nothing certain about a real vehicle.")
        answers[name] = sentences + ([suite.note] if suite.note else [])
    return answers


def side_studies(results: Results) -> dict[str, str]:
    """For each suite that shares its data, the one that answers for that data: the first to hold its best model."""
    board, suites = intervals(results), dict[str, str]()
    for _, own in board.groupby("dataset"):
        if best := leader(own.sort_values("mean", kind="stable")):
            suites |= {str(name): str(best["suite"]) for name in own["suite"] if name != best["suite"]}
    return suites


def undertraining_notes(results: Results, suite: str) -> list[str]:
    """Return sentences that name a suite's undertrained networks, or none if it has no such network."""
    networks = undertrained_networks(results)
    notes = []
    for (epochs, default_epochs), rows in networks[networks["suite"] == suite].groupby(["epochs", "default_epochs"]):
        labels = _listed(map(model_label, rows["model"], rows["variant"]))
        subject = f"{labels} is" if len(rows) == 1 else f"{labels} are"
        notes.append(f"{subject} {UNDERTRAINED}: the number of epochs was {epochs} instead of {default_epochs}.")
    if notes:
        notes.append("The error and the verdict of an undertrained network may change when it is fully trained.")
    return notes


def answer_across(ranking: Ranking) -> list[str]:
    """What the models' ranks on several datasets allow one to say."""
    test, count = ranking.test, len(ranking.scores.columns)
    best, *others = (model_label(*entry) for entry in ranking.scores.index)
    if test is None:
        sentences = [
            f"No rank test: it needs independent datasets, and {ranking.dependence}.",
            "Give one folder for each vehicle, or compare one folder at a time.",
        ]
    else:
        evidence = f"{test.name}, p = {test.p:.2g}"
        gaps = ranking.mean_ranks.iloc[1:] - ranking.mean_ranks.iloc[0]
        beaten = [other for other, gap in zip(others, gaps, strict=True) if gap > test.critical_difference]
        if test.p >= 1 - LEVEL:
            sentences = [f"These {count} datasets do not show that the models differ ({evidence})."]
        else:
            sentences = [
                f"Across {count} datasets the models differ ({evidence}). {best} has the best mean rank, and "
                + (f"beats {_listed(beaten)}." if beaten else "is not shown to beat any one of the others."),
                f"Two models differ if their mean ranks are over {test.critical_difference:.2f} apart (Nemenyi).",
            ]
        sentences.append("This holds only if each dataset is of another vehicle, which the files cannot show.")
    if ranking.left_out:
        labels = _listed(model_label(*entry) for entry in ranking.left_out)
        sentences.append(f"Left out, as absent from some dataset or with fits failed or missing: {labels}.")
    return sentences + ([f"The data of {_listed(ranking.simulated)} is simulated."] if ranking.simulated else [])


@dataclass(frozen=True)
class Notation:
    """How a metric's values are written."""

    name: str
    unit: str
    decimals: int
    upwards: bool

    @classmethod
    def of(cls, results: Results, dataset: str, metric: str, values: "pd.Series[float]") -> "Notation":
        own_unit, sizes = unit(results, dataset, metric), values.dropna().abs()
        typical = sizes.median() if len(sizes) and own_unit != "dB" else 1
        decimals = max(2, 2 - math.floor(math.log10(typical or 1)))
        scale, bands = results.provenance.metrics[metric], results.provenance.datasets[dataset].bands
        ranges = [f" error from {band.low:g} to {band.high:g} Hz" for band in bands if band.name == scale.band]
        return cls("".join([scale.label, *ranges]), own_unit, decimals, scale.higher_is_better)

    def number(self, value: float) -> str:
        return "-" if math.isnan(value) else f"{value:z.{self.decimals}f}"

    def span(self, low: float, high: float) -> str:
        return "-" if math.isnan(low) else f"{self.number(low)} to {self.number(high)}"

    def amount(self, value: float) -> str:
        return f"{self.number(value)} {self.unit}".strip()

    def with_interval(self, value: float, low: float, high: float) -> str:
        return self.amount(value) + ("" if math.isnan(low) else f" (95 % interval {self.span(low, high)})")


@dataclass(frozen=True)
class _Outcome:
    """One suite's `intervals` and `comparisons` under one protocol."""

    protocol: Protocol
    next_build: str
    tested: int
    board: pd.DataFrame
    pairs: pd.DataFrame
    notation: Notation

    def figure(self, row: Row) -> str:
        return self.notation.with_interval(row["mean"], row["ci_low"], row["ci_high"])

    def top(self, best: Row) -> str:
        extreme = "highest" if self.notation.upwards else "lowest"
        return f"the {extreme} {self.notation.name} on {self.next_build}, {self.figure(best)}"

    def rivals(self, model: str, variant: str = "") -> list[Row]:
        """A model's pairs from its own side, the strongest rival first."""
        seen = against(self.pairs, model, variant, self.notation.upwards)
        return [seen[entry] for entry in zip(self.board["model"], self.board["variant"], strict=True) if entry in seen]


def _outcomes(results: Results, metric: str, margin: float | None, protocol: str) -> dict[str, _Outcome]:
    board, pairs = intervals(results, metric, protocol), comparisons(results, metric, margin, protocol)
    outcomes = {}
    for suite, contest in contests(results, protocol).items():
        alike = [_LIKE_THESE[own.name] for own in results.protocols(suite) if own.name in _LIKE_THESE]
        next_build = " ".join([contest.protocol.next_build, " and ".join(alike if protocol == JUDGING else [])]).strip()
        if next(each.inputs for each in results.provenance.suites if each.name == suite) == "design":
            next_build += " from design inputs alone"
        own = board[board["suite"] == suite]
        notation = Notation.of(results, contest.dataset, metric, own["mean"])
        outcomes[suite] = _Outcome(
            contest.protocol, next_build, contest.tested, own, pairs[pairs["suite"] == suite], notation
        )
    return outcomes


def _findings(outcome: _Outcome, is_side: bool) -> Iterator[str]:
    board, notation = outcome.board, outcome.notation
    if not (best := leader(board)):
        yield f"No verdict: no {outcome.protocol.name} fit has a score for {notation.name}."
        return
    name, top = model_label(best["model"], best["variant"]), outcome.top(best)
    entries = list(zip(board["model"], board["variant"], strict=True))
    if len(entries) == 1:
        score = f"Its {notation.name} on {outcome.next_build} is {outcome.figure(best)}."
        yield f"{name} has no other model to be compared with. {score}"
        return
    if passed := entries[: entries.index((best["model"], best["variant"]))]:
        top += f", leaving aside the incomplete {_listed(model_label(*entry) for entry in passed)}"
    if why := shortfall(outcome.protocol, outcome.tested, best["splits"]):
        yield f"No verdict: {why}."
        yield f"{name} has {top}. That may be chance."
        return
    rivals, baseline = outcome.rivals(best["model"], best["variant"]), outcome.rivals(_BASELINE)
    if is_side:
        yield f"Among the {len(entries)} models of this side study, {name} has {top}."
    elif baseline and all(row["outcome"] != "worse" for row in baseline):
        yield "No model is shown to beat the training mean, which ignores its inputs."
        yield f"{name} has {top}."
    elif all(row["outcome"] == "better" for row in rivals):
        yield f"{name} is the best model: it has {top}."
    else:
        yield f"{name} has {top}, but is not shown to beat every other model."
    yield from _settled(rivals, notation)
    yield from _unsettled(rivals, outcome, best["planned"])
    if best["model"] == _OWN_MODEL:
        yield f"{_OWN_MODEL} is rnbench's own model, not a published one: a blend of regressions."


def _in_brief(outcome: _Outcome, first: _Outcome) -> Iterator[str]:
    """What another protocol says, and what becomes there of the model that leads under the `first`."""
    if not (best := leader(outcome.board)):
        return
    name, rivals = model_label(best["model"], best["variant"]), outcome.rivals(best["model"], best["variant"])
    sentence = f"{name} has {outcome.top(best)}"
    if (usual := leader(first.board)) and (label := model_label(usual["model"], usual["variant"])) != name:
        rows = outcome.board.to_dict("records")
        own = next(row for row in rows if (row["model"], row["variant"]) == (usual["model"], usual["variant"]))
        sentence += f", where {label} has {outcome.notation.amount(own['mean'])}" if own["splits"] else ""
    yield f"{sentence}."
    if not rivals:
        return
    if why := shortfall(outcome.protocol, outcome.tested, best["splits"]):
        yield f"There is no verdict on {outcome.next_build}: {why}."
    elif beaten := _having("better", rivals):
        yield f"On {outcome.next_build} it beats {_names(beaten)}."
    else:
        yield f"{outcome.tested} {outcome.protocol.units} do not show that it beats any other model there."


def _when_it_applies(results: Results, suite: Suite, outcome: _Outcome) -> Iterator[str]:
    if suite.inputs == "design":
        yield "These figures hold for a variant that has not been driven: its responses are predicted from its design."
    elif best := leader(outcome.board):
        rows = design_errors(results, outcome.protocol.name).reset_index()
        rows = rows[rows["suite"] == suite.name]
        errors = pd.Series(rows[DESIGN_RMSE].to_numpy(float), list(map(model_label, rows["model"], rows["variant"])))
        if not math.isnan(errors[name := model_label(best["model"], best["variant"])]):
            amount = Notation.of(results, results.dataset_of(suite.name), "rmse", errors).amount
            other = f", and {errors.idxmin()} has {amount(errors.min())}" if errors.idxmin() != name else ""
            yield (
                "These figures hold once a variant has been driven. For one that is known only by its design, "
                f"{name} has an RMSE of {amount(errors[name])}{other}: --inputs design ranks the models for that."
            )


def _settled(rivals: list[Row], notation: Notation) -> Iterator[str]:
    if beaten := _having("better", rivals):
        nearest, *rest = beaten
        also = [row for row in rest if row["label"] != _BASELINE]
        others = f", and also {_names(also)}" if also else ""
        yield f"It beats {_called(nearest)} by {_lead(nearest, notation)}{others}."
        yield from (f"It beats {_called(row)} by {_lead(row, notation)}." for row in rest if row["label"] == _BASELINE)
    if same := _having("equivalent", rivals):
        margin = f"{same[0]['margin']:g} {notation.unit}".strip()
        yield f"It is equivalent to {_names(same)}: any difference is within {margin}."
    if ahead := _having("worse", rivals):
        yield f"On what both have finished, it is beaten by {_names(ahead)}."


def _unsettled(rivals: list[Row], outcome: _Outcome, planned: int) -> Iterator[str]:
    notation, protocol = outcome.notation, outcome.protocol
    whole = {model_label(row["model"], row["variant"]): row["planned"] for row in outcome.board.to_dict("records")}
    undecided = _having("undecided", rivals)
    incomplete = [row for row in undecided if row["splits"] < min(planned, whole[row["label"]])]
    if unclear := [row for row in undecided if row["label"] not in [own["label"] for own in incomplete]]:
        nearest = next((row for row in unclear if row["label"] == _BASELINE), unclear[0])
        prospect = outlook(nearest["more_builds"], protocol, outcome.tested)
        yield (
            f"These {outcome.tested} {protocol.units} do not settle how it compares with {_names(unclear)}. "
            f"Its lead over {_called(nearest)} is {_lead(nearest, notation)}"
            f"{', which could still be chance among so many pairs' if nearest['low'] > 0 else ''}."
            f"{f' {prospect.capitalize()}.' if prospect else ''}"
        )
        if protocol.name == JUDGING and planned < _AMPLE_SPLITS:
            yield f"With --splits {_AMPLE_SPLITS}, a few more real differences would be found."
        if not nearest["margin"]:
            yield f"To find models equivalent, give the suite a margin: the largest gap in {notation.name} to ignore."
    if incomplete:
        yield f"With fits failed or missing, it has no verdict against {_names(incomplete)}."


def _gaps(results: Results, suite: str) -> Iterator[str]:
    """What failed or is missing, under any protocol."""
    failures = results.failures[results.failures["suite"] == suite]
    for (model, variant), rows in failures.groupby(["model", "variant"], sort=False):
        cause = ("" if rows["status"].nunique() == 1 else "first cause: ") + rows["status"].iloc[0]
        yield f"{_fits(len(rows))} of {model_label(model, variant)} failed ({cause})."
    keys, scores = [*ENTRY, "protocol"], results.scores
    plan = results.plan[results.plan["suite"] == suite].set_index(keys)["splits"]
    missing = plan - scores[scores["part"] == "test"].groupby(keys).size().reindex(plan.index, fill_value=0)
    if len(missing := missing[missing > 0]):
        labels = dict.fromkeys(model_label(model, variant) for _, _, model, variant, _ in missing.index)
        yield f"Still missing: {_fits(missing.sum())} of {_listed(labels)}. Run the suite again to finish."


def _mixed_libraries(results: Results) -> Iterator[str]:
    for library, versions in results.provenance.libraries.items():
        if len(versions) > 1:
            used = _listed(f"{version} ({_fits(fits)})" for version, fits in versions.items())
            yield f"This folder mixes fits made with {library} {used}. For one version throughout, use a new --out."


def _fallbacks(results: Results) -> Iterator[str]:
    for use in results.provenance.training_paths:
        if use.fallback:
            yield f"On {use.device}, {_fits(use.fits)} took a slower path to the same results, because {use.fallback}."


def _having(outcome: str, rivals: list[Row]) -> list[Row]:
    return [row for row in rivals if row["outcome"] == outcome]


def _lead(rival: Row, notation: Notation) -> str:
    return notation.with_interval(rival["lead"], rival["low"], rival["high"])


def _called(rival: Row) -> str:
    return "the training mean" if rival["label"] == _BASELINE else str(rival["label"])


def _fits(count: int) -> str:
    return "1 fit" if count == 1 else f"{count:,} fits"


def _names(rivals: list[Row]) -> str:
    return _listed(map(_called, rivals))


def _listed(labels: Iterable[str]) -> str:
    shown = list(labels)
    if len(shown) > _LONGEST_LIST:
        shown[_LONGEST_LIST - 1 :] = [f"{len(shown) - _LONGEST_LIST + 1} others"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
