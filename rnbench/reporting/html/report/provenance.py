"""The report's sections on how the study ran: which fits failed, and the code, hardware, data and settings used.

A study is one benchmark run, and a suite compares some models on one dataset. A protocol is a rule for splitting that
dataset, a variant is a named set of a model's settings, and a fit is the training of one model on one split.
"""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from rnbench.benchmark.results.leaderboard import Results
from rnbench.benchmark.results.provenance import PathUse
from rnbench.reporting.html.blocks import Block, TableBlock
from rnbench.reporting.html.report.views import StudyView
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import model_label


def failure_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a table of the failed fits, if there are any, with one row for each model, suite and protocol."""
    # The status of a failed fit is its error message.
    statuses = study.results.failures.groupby(["suite", "model", "variant", "protocol"], sort=False)["status"]
    failures = statuses.agg(fit_count="size", cause_count="nunique", first_cause="first").reset_index()
    if failures.empty:
        return
    labels = list(map(model_label, failures["model"], failures["variant"]))
    columns = [
        Column("Model", labels),
        Column("Suite", failures["suite"]),
        Column("Protocol", failures["protocol"]),
        Column("Fits", failures["fit_count"], ".0f"),
        Column("Causes", failures["cause_count"], ".0f"),
        Column("First cause", failures["first_cause"]),
    ]
    row_colours = [study.styles[label].colour for label in labels]
    yield TableBlock("failures", Table(study.title("Failed fits"), columns), row_colours)


def provenance_blocks(study: StudyView) -> Iterator[Block]:
    """Yield the tables that are needed to repeat the study: its environment, and the definitions of its suites."""
    facts = _study_facts(study.results)
    columns = [Column("Item", facts.keys()), Column("Value", facts.values())]
    yield TableBlock("provenance", Table(study.title("This study"), columns))

    suites = study.suites
    columns = [
        Column("Suite", [suite.name for suite in suites]),
        Column("Data", [suite.dataset_name for suite in suites]),
        Column("Seed", [suite.spec.seed for suite in suites]),
        # `protocols` holds the number of splits for each protocol, and `rows` the numbers of rows after augmentation.
        Column("Splits", [_describe_mapping(suite.spec.protocols) for suite in suites]),
        Column("Rows", [_describe_mapping(suite.spec.rows.model_dump()) for suite in suites]),
        Column("Settings", [_describe_mapping(suite.spec.settings) for suite in suites]),
    ]
    caption = "`provenance.json` has each model's settings too."
    yield TableBlock("suites", Table(study.title("Its suites"), columns, caption))


def _study_facts(results: Results) -> dict[str, str]:
    """Return the rows of the table on the study's environment, as texts by their headings."""
    provenance = results.provenance
    # The scores have a row for each part of a fit's split, such as "train" and "test".
    fits = results.scores.drop_duplicates("fit_id")
    libraries = [f"{name} {' and '.join(versions)}" for name, versions in provenance.libraries.items()]
    machines = [_describe_mapping(machine.model_dump()) for machine in provenance.trained_on]
    facts = {
        "Fits reported": f"{len(fits):,}, trained in {fits['train_seconds'].sum():,.1f} s",
        "Last finished": f"{pd.Timestamp(fits['finished_at'].max()):%Y-%m-%d %H:%M} UTC" if len(fits) else "",
        "Commit": provenance.environment.commit or "not known",
        "Versions": _describe_mapping(provenance.environment.versions),
        "Libraries of the fits": ", ".join(libraries) or "not known",
        "Started from": _describe_mapping(provenance.environment.hardware),
        "Trained on": "; ".join(machines) or "not known",
    }
    if provenance.training_paths:
        facts["Networks trained by"] = "; ".join(_describe_training_path(use) for use in provenance.training_paths)
    for name, dataset_info in provenance.datasets.items():
        facts[f"Data hash of {name}"] = dataset_info.hash
    for sources in provenance.priors.values():
        facts |= {f"Data hash of the prior {source.name}": source.hash for source in sources}
    return facts


def _describe_mapping(mapping: dict[str, Any]) -> str:
    """Return a text such as "epochs 2, scaling channel". Values that are not text are written as JSON."""
    items = []
    for name, value in mapping.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        items.append(f"{name} {text}")
    return ", ".join(items)


def _describe_training_path(use: PathUse) -> str:
    """Say which implementation trained how many networks on which device, and why if it was not the fastest."""
    noun = "fit" if use.fits == 1 else "fits"
    reason = f", and not the fastest way because {use.fallback}" if use.fallback else ""
    return f"{use.path} on {use.device}, {use.fits:,} {noun}{reason}"
