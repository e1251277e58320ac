"""Which differences are real: every pair of models, and what each ablation changes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations

import pandas as pd

from rnbench.reporting.html.blocks import Block, Listing
from rnbench.reporting.html.charts import Axis, Key, cells, dots
from rnbench.reporting.html.labels import with_unit
from rnbench.reporting.html.plot import Plot
from rnbench.reporting.html.report.networks import IMPROVED
from rnbench.reporting.html.report.views import MOST_DRAWN, PEAK_METRIC, StudyView, SuiteView
from rnbench.reporting.html.styles import Style
from rnbench.reporting.table import Column
from rnbench.stats.builds import GROWTH

# Built-in models that are another with one thing taken away: (reduced, full, what).
_REDUCED = (
    ("lstm", "afw-lstm", "no-gate (lstm)"),
    ("cnn", "einn", "mse-only (cnn)"),
    ("einn-fixed", "einn", "equal-weights (einn-fixed)"),
)
_OUTCOMES = {
    "better": Key("▲ the row is better", Style("#a9d0ec")),
    "worse": Key("▼ the row is worse", Style("#f9cf9f")),
    "equivalent": Key("= equivalent", Style("#c4e6de")),
    "undecided": Key("? undecided", Style("#eef0f3")),
}
_FIGURES = ("difference", "low", "high", "splits", "margin", "more_builds")
_NO_PAIR = dict.fromkeys(_FIGURES, math.nan) | {"outcome": "", "reason": ""}


def _seen(suite: SuiteView, pairs: Sequence[tuple[str, ...]], metric: str = "rmse") -> pd.DataFrame:
    """A row for each pair, from the side of its first model."""
    return pd.DataFrame([suite.rivals(label, metric).get(other, _NO_PAIR) for label, other in pairs])


def pairwise(study: StudyView) -> Iterator[Block]:
    for suite in sorted(study.suites, key=lambda suite: suite.is_side):
        if len(suite.labels) < 2 or not suite.rivals(suite.labels[0]):
            continue
        labels = suite.labels[:MOST_DRAWN]
        both_ways = list(permutations(labels, 2))
        caption = f"The best {MOST_DRAWN} models are shown." if len(suite.labels) > MOST_DRAWN else ""
        title = with_unit("RMSE of the row less that of the column", suite.notation.unit)
        blocks: list[Block] = [
            suite.chart("pairs", "Verdicts", [replace(_matrix(suite, labels, both_ways), title=title)], caption),
            _listing(suite, "One model against the others", both_ways, lookup=True),
            _listing(suite, "Every pair", list(combinations(suite.labels, 2)), lookup=False),
        ]
        yield from suite.shown("Pairs", blocks)


def _matrix(suite: SuiteView, labels: list[str], pairs: Sequence[tuple[str, ...]]) -> Plot:
    rows = []
    for (label, other), pair in zip(pairs, _seen(suite, pairs).to_dict("records"), strict=True):
        sign, text = _OUTCOMES[pair["outcome"]].label[0], suite.error("", [pair["difference"]], signed=True).cells[0]
        figure = suite.notation.with_interval(pair["difference"], pair["low"], pair["high"])
        place = {
            "row": labels.index(label),
            "column": labels.index(other),
            "key": list(_OUTCOMES).index(pair["outcome"]),
        }
        rows.append(
            place
            | {
                "text": sign if math.isnan(pair["difference"]) else f"{sign} {text}",
                "brief": sign,
                "tip": f"{label} less {other}: {figure}",
            }
        )
    return cells(labels, labels, pd.DataFrame(rows), list(_OUTCOMES.values()))


def _listing(suite: SuiteView, subject: str, pairs: Sequence[tuple[str, ...]], lookup: bool) -> Listing:
    labels, others = zip(*pairs, strict=True)
    columns, verdicts, margins = [Column("Model", labels), Column("Against", others)], [], []
    for metric, group in (("rmse", "RMSE"), (PEAK_METRIC, "Peak error")):
        seen = _seen(suite, pairs, metric)
        if metric != "rmse" and seen["difference"].isna().all():
            continue
        own = suite.metric(metric, [])
        group, spec = own.name if metric == "rmse" else f"{group} ({own.name})", f"+z{own.spec.lstrip('z')}"
        verdicts.append(Column("verdict", seen["outcome"], group=group))
        figures = {"difference": seen["difference"], "from": seen["low"], "to": seen["high"]}
        columns += [verdicts[-1], *(Column(name, values, spec, group) for name, values in figures.items())]
        margins += [f" Equivalent: within {margin:g} ({own.name})." for margin in seen["margin"][:1] if margin > 0]
    seen = _seen(suite, pairs)
    caption = "The model's error less that of the other, with its 95 % interval. The verdict is on the model."
    if (more := seen["more_builds"].where(seen["outcome"] == "undecided")).notna().any():
        words = ["" if math.isnan(count) else "many" if math.isinf(count) else f"about {count:.0f}" for count in more]
        columns.insert(6, Column(f"more {suite.protocol.units}", words, group=columns[5].group))
        caption += (
            f" With that many more, a pair would probably be settled. Many: {GROWTH[-1]} times as many may not do."
        )
    if seen["splits"].nunique() > 1:
        columns.append(Column("Splits", seen["splits"], ".0f"))
    else:
        caption += f" Splits: {seen['splits'].max():.0f}."
    # The columns give the other reasons.
    doubts = seen["reason"].str.extract(r"(?:^|; )([^;]* failed on some splits[^;]*)")[0].dropna().unique()
    caption += "".join(f" {doubt}." for doubt in doubts)
    table = suite.table(subject, columns, caption + "".join(margins))
    name, colours = f"{suite.name}-{'lookup' if lookup else 'pairs'}", suite.colours(others if lookup else labels)
    return Listing(name, table, colours, verdicts, lookup=lookup, folded=not lookup)


def ablations(study: StudyView) -> Iterator[Block]:
    """Centred and searched networks have a section of their own."""
    varied = {suite: suite.plan[~suite.plan["variant"].isin(["", *IMPROVED])] for suite in study.suites}
    for suite in [suite for suite in study.suites if len(varied[suite])] or study.main_suites:
        variants = varied[suite].drop_duplicates("label")[["label", "model", "variant"]]
        own = {each.model: (each.settings, each.grid, each.search) for each in suite.spec.models if not each.variant}
        alike = [change for change in _REDUCED if own.get(change[0]) == own.get(change[1])]
        changes = pd.DataFrame([*alike, *variants.to_numpy()], columns=["label", "full", "what"])
        changes = changes[changes["label"].isin(suite.labels) & changes["full"].isin(suite.labels)]
        if not changes.empty:
            yield from _ablation(suite, changes.sort_values("full", kind="stable"))


def _ablation(suite: SuiteView, changes: pd.DataFrame) -> Iterator[Block]:
    models, rmse = list(changes["full"]), suite.means()["rmse"]
    pairs = _seen(suite, list(zip(changes["label"], models, strict=True)))
    verdicts = Column("Verdict", pairs["outcome"])
    columns = [
        Column("Model", models),
        Column("Change", changes["what"]),
        suite.error("before", rmse.loc[models], "RMSE"),
        suite.error("after", rmse.loc[changes["label"]], "RMSE"),
        suite.error("change", pairs["difference"], "RMSE", signed=True),
        Column("from", pairs["low"], f"+z.{suite.notation.decimals}f", "95 % interval"),
        Column("to", pairs["high"], f"+z.{suite.notation.decimals}f", "95 % interval"),
        verdicts,
    ]
    table = suite.table("Ablations", columns, "The verdict is on the changed model.")
    yield Listing(suite.file("ablations"), table, suite.colours(models), [verdicts])
    if pairs["difference"].notna().any():
        names = [f"{model}: {what}" for model, what in zip(models, changes["what"], strict=True)][: 2 * MOST_DRAWN]
        axis = Axis(with_unit("Change in RMSE", suite.notation.unit))
        points = pairs.rename(columns={"difference": "x"})[: len(names)]
        plot = dots(axis, names, suite.keys(models[: len(names)]), points, mark=0)
        yield suite.chart("ablations", "What each change adds", [plot], width="wide")
