"""The report's section that puts the results of the two road-noise papers beside those of this study.

The papers introduce the models `einn` and `afw-lstm`, and `rnbench.reporting.published` holds their tables. They used
private data, so their values cannot be compared with ours directly. Mixup is their data augmentation, which blends
pairs of samples.

A study is one benchmark run, and a suite compares some models on one dataset. A suite's `ranked` lists its models that
have scores. A protocol is a rule for splitting the data. That of the papers augments before it splits, so it has data
leakage (`leaks`).
"""

import math
from collections.abc import Iterator

from rnbench.registry import Protocol
from rnbench.reporting.html.blocks import Block, TableBlock
from rnbench.reporting.html.report.views import StudyView, SuiteView
from rnbench.reporting.published import AFW, EINN, EINN_MRE_WITH_MIXUP, EINN_MRE_WITHOUT_MIXUP, Paper
from rnbench.reporting.table import Column, Table
from rnbench.utils.names import model_label

# The headings of the parts of a split.
_PART_HEADINGS = {"train": "Training", "test": "Test", "validation": "Validation"}


def published_result_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a table for each paper whose models the study has scored, and a table on the effect of Mixup."""
    for paper in (AFW, EINN):
        suites = [suite for suite in study.suites if any(model in suite.ranked for model in paper.scores)]
        if suites:
            # The suite that was made to reproduce the paper is preferred.
            suite = next((suite for suite in suites if suite.name == paper.suite), suites[0])
            yield _paper_table(paper, suite)
    mixup_suites = [suite for suite in study.suites if _einn_labels_by_augmentation(suite)]
    if mixup_suites:
        # A suite that has `einn` both with and without Mixup is preferred.
        yield _mixup_table(max(mixup_suites, key=lambda suite: len(_einn_labels_by_augmentation(suite))))


def _compared_protocols(suite: SuiteView) -> list[Protocol]:
    """Return the papers' protocol, which leaks, if it was run, and then the one that the suite is judged by."""
    return [protocol for protocol in reversed(suite.protocols) if protocol.leaks or protocol == suite.protocol]


def _source_names(protocols: list[Protocol]) -> list[str]:
    """Return the names of a model's rows: the published result, and then ours under each protocol."""
    return ["published, other data", *(f"here, {protocol.label}" for protocol in protocols)]


def _paper_table(paper: Paper, suite: SuiteView) -> TableBlock:
    """Return a paper's table of scores, with this study's scores below those of each model."""
    models = [model for model in paper.scores if model in suite.ranked]
    sources = _source_names(_compared_protocols(suite))
    model_by_row = [model for model in models for _ in sources]
    columns = [Column("Model", model_by_row), Column("Source", sources * len(models))]
    held_out_parts = [part for part in paper.scores[models[0]] if part != "train"]
    for part in ("train", *held_out_parts):
        columns += _score_columns(paper, suite, models, part)
    title = f"The {paper.name}: on its own private data, beside {suite.source}"
    table = Table(title, columns, f"From “{paper.title}”. {paper.remark}", suite.warnings)
    return TableBlock(f"published-{paper.suite}", table, suite.colours(model_by_row))


def _score_columns(paper: Paper, suite: SuiteView, models: list[str], part: str) -> Iterator[Column]:
    """Yield a column for each of the paper's metrics, on one part of the split."""
    # Each table has a row for each model and a column for each metric.
    our_scores = [suite.mean_scores(protocol, part) for protocol in _compared_protocols(suite)]
    for metric_index, metric in enumerate(paper.metrics):
        values = []
        for model in models:
            published_scores = paper.scores[model].get(part)
            values.append(math.nan if published_scores is None else published_scores[metric_index])
            values += [scores[metric][model] for scores in our_scores]
        column = suite.metric_column(metric, values, _PART_HEADINGS[part])
        if suite.notation.unit != "dB" and metric in ("rmse", "mae"):
            # The published errors are in dB and ours are not, so the heading can give no unit.
            column.name = suite.study.results.provenance.metrics[metric].label
        yield column


def _einn_labels_by_augmentation(suite: SuiteView) -> dict[str, str]:
    """Return the labels of the suite's `einn` under the augmentations "mixup" and "none", as far as it has them.

    Only entries that change no other setting count. If there are several, the first is used.
    """
    labels = {}
    for entry in reversed(suite.spec.models):  # In reverse, so that an earlier entry overwrites a later one.
        has_other_changes = entry.grid or entry.search or entry.settings.keys() - {"augmentation"}
        if entry.model == "einn" and not has_other_changes:
            augmentation = suite.augmentation(entry.settings).name
            if augmentation in ("mixup", "none"):
                labels[augmentation] = model_label("einn", entry.variant)
    return labels


def _mixup_table(suite: SuiteView) -> TableBlock:
    """Return a table of the mean relative error (MRE) of `einn` with and without Mixup, as published and here."""
    labels = _einn_labels_by_augmentation(suite)
    protocols = _compared_protocols(suite)
    sources = _source_names(protocols)
    columns = [Column("Model", ["einn"] * len(sources)), Column("Source", sources)]
    for augmentation, heading, published_mre_by_part in (
        # The MRE is the first of the paper's metrics. Its training error without Mixup is not among the stored values.
        ("mixup", "With Mixup", {"train": EINN.scores["einn"]["train"][0], "test": EINN_MRE_WITH_MIXUP}),
        ("none", "Without Mixup", {"train": math.nan, "test": EINN_MRE_WITHOUT_MIXUP}),
    ):
        label = labels.get(augmentation)
        for part, published_mre in published_mre_by_part.items():
            our_mre = [suite.mean_scores(protocol, part)["mre"].get(label, math.nan) for protocol in protocols]
            columns.append(Column(f"{_PART_HEADINGS[part]} MRE, %", [published_mre, *our_mre], ".2f", heading))

    title = f"EINN with and without Mixup: the paper on its own private data, beside {suite.source}"
    if len(labels) == 2:
        caption = "Without Mixup, `paper` has no blends to leak through, and the same epochs hold fewer steps."
    else:
        caption = "The suite `ablations` has both."
    # The shortest label is usually that of the model without a variant, which is a named set of settings.
    plainest_label = min(labels.values(), key=len)
    row_colours = suite.colours([plainest_label] * len(sources))
    return TableBlock("published-mixup", Table(title, columns, caption, suite.warnings), row_colours)
