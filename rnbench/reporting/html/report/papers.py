"""The papers' tables, beside ours."""

import math
from collections.abc import Iterator

from rnbench.registry import Protocol
from rnbench.reporting.html.blocks import Block, Listing
from rnbench.reporting.html.report.views import StudyView, SuiteView
from rnbench.reporting.published import AFW, EINN, WITH_MIXUP, WITHOUT_MIXUP, Paper
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import model_label

_PUBLISHED = "published, other data"
_PARTS = {"train": "Training", "test": "Test", "validation": "Validation"}


def published(study: StudyView) -> Iterator[Block]:
    for paper in (AFW, EINN):
        suites = [suite for suite in study.suites if paper.scores.keys() & set(suite.ranked)]
        if suites:
            yield _beside(paper, min(suites, key=lambda suite: suite.name != paper.suite))
    mixups = [found for suite in study.suites if (found := _mixup_labels(suite))]
    if mixups:
        yield _mixup(*max(mixups, key=lambda found: len(found[1])))


def _compared(suite: SuiteView) -> list[Protocol]:
    """The papers' protocol, and then the one that the suite is judged by."""
    return [each for each in reversed(suite.protocols) if each.leaks or each == suite.protocol]


def _beside(paper: Paper, suite: SuiteView) -> Listing:
    models = [model for model in paper.scores if model in suite.ranked]
    rows = [(model, source) for model in models for source in (None, *_compared(suite))]
    columns = [
        Column("Model", (model for model, _ in rows)),
        Column("Source", (f"here, {source.label}" if source else _PUBLISHED for _, source in rows)),
    ]
    for part in ("train", *(part for part in paper.scores[models[0]] if part != "train")):
        ours = {protocol: suite.means(protocol, part) for protocol in _compared(suite)}
        for place, metric in enumerate(paper.metrics):
            theirs = {model: parts[part][place] for model, parts in paper.scores.items() if part in parts}
            values = [ours[source][metric][model] if source else theirs.get(model, math.nan) for model, source in rows]
            columns.append(suite.metric(metric, values, _PARTS[part]))
            if suite.notation.unit != "dB" and metric in ("rmse", "mae"):
                columns[-1].name = suite.study.results.provenance.metrics[metric].label  # the rows differ in unit
    title = f"The {paper.name}: on its own private data, beside {suite.where}"
    table = Table(title, columns, f"From “{paper.title}”. {paper.remark}", suite.warnings)
    return Listing(f"published-{paper.suite}", table, suite.colours([model for model, _ in rows]))


def _mixup_labels(suite: SuiteView) -> tuple[SuiteView, dict[str, str]] | None:
    """The suite's plainest `einn` under `mixup` and under `none`, as far as it has them."""
    labels = {}
    for entry in reversed(suite.spec.models):
        if entry.model == "einn" and not (entry.grid or entry.search) and entry.settings.keys() <= {"augmentation"}:
            labels[suite.augmentation(entry.settings).name] = model_label("einn", entry.variant)
    labels = {name: label for name, label in labels.items() if name in ("mixup", "none")}
    return (suite, labels) if labels else None


def _mixup(suite: SuiteView, labels: dict[str, str]) -> Listing:
    protocols = _compared(suite)
    sources = [_PUBLISHED, *(f"here, {protocol.label}" for protocol in protocols)]
    models = [min(labels.values(), key=len)] * len(sources)
    columns = [Column("Model", ["einn"] * len(sources)), Column("Source", sources)]
    for name, group, printed in (
        ("mixup", "With Mixup", {"train": EINN.scores["einn"]["train"][0], "test": WITH_MIXUP}),
        ("none", "Without Mixup", {"train": math.nan, "test": WITHOUT_MIXUP}),
    ):
        for part, theirs in printed.items():
            ours = [suite.means(protocol, part)["mre"].get(labels.get(name), math.nan) for protocol in protocols]
            columns.append(Column(f"{_PARTS[part]} MRE, %", [theirs, *ours], ".2f", group))
    title = f"EINN with and without Mixup: the paper on its own private data, beside {suite.where}"
    caption = "Without Mixup, `paper` has no blends to leak through, and the same epochs hold fewer steps."
    table = Table(title, columns, caption if len(labels) == 2 else "The suite `ablations` has both.", suite.warnings)
    return Listing("published-mixup", table, suite.colours(models))
