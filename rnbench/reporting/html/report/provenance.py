"""What was run, on what and with which code, and what went wrong."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from rnbench.benchmark.results.provenance import PathUse
from rnbench.reporting.html.blocks import Block, Listing
from rnbench.reporting.html.report.views import StudyView
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import model_label


def failures(study: StudyView) -> Iterator[Block]:
    statuses = study.results.failures.groupby(["suite", "model", "variant", "protocol"], sort=False)["status"]
    failed = statuses.agg(["size", "nunique", "first"]).reset_index()
    if len(failed):
        labels = list(map(model_label, failed["model"], failed["variant"]))
        columns = [
            Column("Model", labels),
            *(Column(name.title(), failed[name]) for name in ("suite", "protocol")),
            Column("Fits", failed["size"], ".0f"),
            Column("Causes", failed["nunique"], ".0f"),
            Column("First cause", failed["first"]),
        ]
        colours = [study.styles[label].colour for label in labels]
        yield Listing("failures", Table(study.about("Failed fits"), columns), colours)


def _listed(values: dict[str, Any]) -> str:
    shown = (
        f"{name} {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in values.items()
    )
    return ", ".join(shown)


def _training_path(use: PathUse) -> str:
    why = f", and not the fastest way because {use.fallback}" if use.fallback else ""
    return f"{use.path} on {use.device}, {use.fits:,} {'fit' if use.fits == 1 else 'fits'}{why}"


def study_record(study: StudyView) -> Iterator[Block]:
    results, suites = study.results, study.suites
    environment, fits = results.provenance.environment, results.scores.drop_duplicates("fit_id")
    libraries, paths = results.provenance.libraries.items(), results.provenance.training_paths
    facts = {
        "Fits reported": f"{len(fits):,}, trained in {fits['train_seconds'].sum():,.1f} s",
        "Last finished": f"{pd.Timestamp(fits['finished_at'].max()):%Y-%m-%d %H:%M} UTC" if len(fits) else "",
        "Commit": environment.commit or "not known",
        "Versions": _listed(environment.versions),
        "Libraries of the fits": ", ".join(f"{name} {' and '.join(used)}" for name, used in libraries) or "not known",
        "Started from": _listed(environment.hardware),
        "Trained on": "; ".join(_listed(use.model_dump()) for use in results.provenance.trained_on) or "not known",
        **({"Networks trained by": "; ".join(map(_training_path, paths))} if paths else {}),
        **{f"Data hash of {name}": about.hash for name, about in results.provenance.datasets.items()},
    }
    columns = [Column("Item", facts), Column("Value", facts.values())]
    yield Listing("provenance", Table(study.about("This study"), columns))
    columns = [
        Column("Suite", (suite.name for suite in suites)),
        Column("Data", (suite.dataset for suite in suites)),
        Column("Seed", (suite.spec.seed for suite in suites)),
        Column("Splits", (_listed(suite.spec.protocols) for suite in suites)),
        Column("Rows", (_listed(suite.spec.rows.model_dump()) for suite in suites)),
        Column("Settings", (_listed(suite.spec.settings) for suite in suites)),
    ]
    yield Listing(
        "suites", Table(study.about("Its suites"), columns, "`provenance.json` has each model's settings too.")
    )
