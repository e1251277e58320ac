"""Heat maps of the grids."""

import json
from collections.abc import Iterator

import pandas as pd

from rnbench import registry
from rnbench.registry import Protocol
from rnbench.reporting.html.blocks import Block, Chart, Listing
from rnbench.reporting.html.charts import cells
from rnbench.reporting.html.labels import with_unit
from rnbench.reporting.html.report.views import StudyView, SuiteView
from rnbench.reporting.table import Column

_NESTED = "Mean RMSE on inner splits of the training builds. Each outer split makes its own choice."
_LEAKING = "Mean RMSE on the test rows, which also make the choice. That flatters the winner."


def heat_maps(study: StudyView) -> Iterator[Block]:
    for suite in study.suites:
        for (label, protocol), trials in suite.own(study.results.grid).groupby(["label", "protocol"], sort=False):
            yield from _grid(suite, str(label), registry.get(Protocol, str(protocol)), trials)


def _grid(suite: SuiteView, label: str, protocol: Protocol, trials: pd.DataFrame) -> Iterator[Block]:
    """The last setting runs across, and the others down."""
    failed = trials["status"] != "ok"
    points = (
        trials.assign(failed=failed, winner=trials["split"].where(trials["chosen"] & ~failed))
        .groupby("settings", sort=False)
        .agg(rmse=("rmse", "mean"), failed=("failed", "sum"), chosen=("winner", "nunique"))
        .reset_index()
    )
    settings = pd.DataFrame(
        [{name: str(value) for name, value in json.loads(text).items()} for text in points["settings"]]
    )
    rmse, name = suite.error("RMSE", points["rmse"]), f"{suite.name}-grid-{label}-{protocol.name}"
    columns = [
        *(Column(str(name), values, group="Setting") for name, values in settings.items()),
        rmse,
        Column("Times chosen", points["chosen"], ".0f"),
        Column("Failed", points["failed"], ".0f"),
    ]
    table = suite.table(f"Grid of {label}", columns, _LEAKING if protocol.leaks else _NESTED, protocol)
    yield Listing(name, table, width="half")
    named = [[f"{name} {value}" for name, value in own.items()] for own in settings.to_dict("records")]
    row, rows = pd.Series(", ".join(own[:-1]) for own in named).factorize()
    column, across = pd.Series(own[-1] for own in named).factorize()
    # By rank, so that one point that blew up leaves the others their contrast.
    shade = (1 - (points["rmse"].rank() - 1) / max(points["rmse"].count() - 1, 1)).fillna(0)
    shown = pd.DataFrame({"row": row, "column": column, "text": rmse.cells, "brief": "", "shade": shade})
    shown = shown.assign(framed=points["chosen"], tip=list(map(", ".join, named)))
    title = suite.title(with_unit("RMSE", suite.notation.unit), protocol)
    yield Chart(name, title, [cells(list(rows), list(across), shown)], stamp=suite.stamp(protocol), width="half")
