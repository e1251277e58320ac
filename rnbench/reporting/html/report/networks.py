"""Each network as it was published, beside what centring and a search make of it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rnbench.reporting.html.blocks import Block, Chart, Listing
from rnbench.reporting.html.charts import Axis, Key, dots
from rnbench.reporting.html.labels import with_unit
from rnbench.reporting.html.report.views import StudyView, SuiteView
from rnbench.reporting.html.styles import INK, Style, nth_style
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import listed, model_label

IMPROVED = ("centred", "searched")
_PUBLISHED, _PLAIN, _YARDSTICK = "as published", "as in its suite", "not a network"
_PAPERS_SCALING = "channel"
_VERSIONS = {name: nth_style(place) for place, name in enumerate((_PUBLISHED, *IMPROVED, _PLAIN))}
_VERSIONS[_YARDSTICK] = Style(INK, marker="triangle-down")


def at_their_best(study: StudyView) -> Iterator[Block]:
    for dataset in study.results.provenance.datasets:
        suites = [suite for suite in study.suites if suite.dataset == dataset and not suite.protocol.leaks]
        suites = [suite for suite in suites if suite.protocol == suites[0].protocol]
        if rows := [row for suite in suites for row in _versions(suite)]:
            rows += [
                _row(suite, model, "", _YARDSTICK)
                for model in ("ridge", "auto")
                for suite in sorted(suites, key=lambda suite: suite.is_side)
                if model in suite.labels
            ]
            table = pd.DataFrame(rows).drop_duplicates(["model", "version"])
            place = table["model"].factorize()[0]
            yield from _blocks(suites, table.assign(row=place).sort_values("row", kind="stable"))


def _versions(suite: SuiteView) -> Iterator[dict[str, Any]]:
    planned = {(row.model, row.variant): row for row in suite.study.results.provenance.plan if row.suite == suite.name}
    for model, variant in planned:
        if variant in IMPROVED and (plain := planned.get((model, ""))):
            yield _row(suite, model, "", _PUBLISHED if plain.settings.get("scaling") == _PAPERS_SCALING else _PLAIN)
            yield _row(suite, model, variant, variant)


def _row(suite: SuiteView, model: str, variant: str, version: str) -> dict[str, Any]:
    label = model_label(model, variant)
    own, rivals = suite.own(suite.study.standings).set_index("label").loc[label], suite.rivals(label)
    verdicts = {
        name: rivals.get(other, {}).get("outcome", "") for name, other in (("plain", model), ("ridge", "ridge"))
    }
    figures = {"x": own["mean"], "low": own["ci_low"], "high": own["ci_high"]}
    return {"model": model, "version": version, "suite": suite.name, **figures, **verdicts}


def _blocks(suites: list[SuiteView], rows: pd.DataFrame) -> Iterator[Block]:
    suite, used = suites[0], [each for each in suites if each.name in set(rows["suite"])]
    spec, name = f".{suite.notation.decimals}f", f"{suite.dataset}-networks"
    verdicts = [Column("the first", rows["plain"], group="Against"), Column("ridge", rows["ridge"], group="Against")]
    columns = [
        Column("Model", rows["model"]),
        Column("Version", rows["version"].replace(_YARDSTICK, "")),
        suite.error("RMSE", rows["x"]),
        Column("from", rows["low"], spec, "95 % interval"),
        Column("to", rows["high"], spec, "95 % interval"),
        *verdicts,
    ]
    caption = f"Errors on {suite.protocol.next_build}, from {listed([each.name for each in used])}."
    warnings = [*(warning for each in used for warning in each.warnings), suite.stamp()]
    table = Table(suite.study.about("Networks", suite.dataset), columns, caption, warnings)
    yield Listing(name, table, suite.colours(list(rows["model"])), verdicts, width="wide")
    if rows["x"].notna().any():
        key, versions = rows["version"].factorize()
        axis = Axis(with_unit(f"RMSE on {suite.protocol.next_build}", suite.notation.unit), zero=True)
        points, ridge = rows[["row", "x"]].assign(key=key), rows.loc[rows["model"] == "ridge", "x"].max()
        keys = [Key(version, _VERSIONS[version]) for version in versions]
        plot = dots(axis, list(rows["model"].unique()), keys, points, mark=ridge, legend=True)
        yield Chart(name, suite.study.about("RMSE", suite.dataset), [plot], stamp=suite.stamp(), width="narrow")
