"""The data itself: parts, knuckles and ear, and what augmentation makes of it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from rnbench import registry
from rnbench.data import Array, Channel
from rnbench.preprocessing.augmentation import Augmenter
from rnbench.reporting.html.blocks import Block, Chart, Listing, Note
from rnbench.reporting.html.charts import Axis, Trace, evenly, spectra
from rnbench.reporting.html.labels import SIMULATED, level_label, short
from rnbench.reporting.html.report.views import StudyView, SuiteView
from rnbench.reporting.html.styles import DOTTED, FAINT, INK, Style
from rnbench.reporting.table import Column, Table

MOST_CURVES, MOST_KINDS = 16, 3
_OTHERS, _MEAN, _PARENTS = Style(FAINT, width=0.7), Style("#0b5d94"), Style(INK, DOTTED, width=1.1)


def findings(study: StudyView) -> Iterator[Block]:
    for dataset, about in study.results.provenance.datasets.items():
        if about.findings:
            table = Table(study.about("Findings", dataset), [Column("Finding", about.findings)])
            yield Listing(f"{dataset}-findings", table)


def data(study: StudyView) -> Iterator[Block]:
    for dataset in study.results.provenance.datasets:
        suite = next(suite for suite in study.main_suites if suite.dataset == dataset)
        yield _levels(suite)
        yield from _augmented(suite)
        yield _channels(suite)


def _kind(channel: Channel) -> str:
    if channel.is_design:
        return "Parts"
    return "Knuckles" if "knuckle" in f"{channel.part} {channel.name}".lower() else "Inputs"


def _others(label: str, rows: Array) -> Trace:
    return Trace(label, _OTHERS, rows[evenly(len(rows), MOST_CURVES)])


def _mean_and_range(rows: Array) -> Trace:
    return Trace("mean and range", _MEAN, rows.mean(axis=0), rows.min(axis=0), rows.max(axis=0))


def _levels(suite: SuiteView) -> Chart:
    dataset, kinds = suite.example, dict[tuple[str, str], list[int]]()
    for index, channel in sorted(enumerate(dataset.channels), key=lambda item: not item[1].is_design):
        kinds.setdefault((_kind(channel), level_label(channel)), []).append(index)
    means, spread, plots = dataset.X.mean(axis=0), dataset.X.std(axis=0).mean(axis=1), []
    for (kind, quantity), members in list(kinds.items())[:MOST_KINDS]:
        example = members.pop(spread[members].argmax())
        curves = [_others("other channels", means[members])] if members else []
        title = f"{kind}: {short(dataset.channels[example].name, 40)}"
        plots.append(spectra(dataset.freq, Axis(quantity), [*curves, _mean_and_range(dataset.X[:, example])], title))
    title = f"Target: {short(dataset.target.name, 40)}"
    plots.append(spectra(dataset.freq, Axis(level_label(dataset.target)), [_mean_and_range(dataset.y)], title))
    caption = (
        f"{suite.about.summary}. Of each kind of input, the channel that varies most is drawn with its range over the "
        f"samples, and up to {MOST_CURVES} others by their means."
    )
    if len(kinds) > MOST_KINDS:
        caption += f" Only the first {MOST_KINDS} kinds are drawn."
    title, stamp = suite.study.about("Inputs and target", suite.dataset), SIMULATED if suite.about.simulated else ""
    return Chart(f"{suite.dataset}-data", title, plots, caption, stamp)


def _channels(suite: SuiteView) -> Listing:
    dataset = suite.data
    channels, spread = pd.DataFrame(dataset.described), np.nanstd(dataset.spectra, axis=0).mean(axis=1)
    columns = [
        Column("Channel", channels["name"]),
        Column("Role", [*map(_kind, dataset.channels), *["Target"] * len(dataset.targets)]),
        *(Column(name.title(), channels[name]) for name in ("part", "quantity", "unit") if any(channels[name])),
        Column("Spread between samples", spread, "#.3g"),
    ]
    caption = "The spread is a standard deviation in the channel's unit, averaged over the lines."
    table = Table(suite.study.about("Channels", suite.dataset), columns, caption)
    return Listing(f"{suite.dataset}-channels", table, folded=True)


def _augmented(suite: SuiteView) -> Iterator[Block]:
    choice = suite.augmentation({})
    name = choice.name
    built_in = {item.name: item for item in registry.registered(registry.Augmentation) if item.built_in}
    if name not in built_in:
        yield Note(f"Spectra from the augmentation {name} are not drawn, because a report runs no plugin.")
    elif name != "none":
        measured = suite.example.take(evenly(len(suite.example.y), MOST_CURVES))
        mix = partial(built_in[name].factory, **choice.options)
        blends = (
            Augmenter(mix).augment(measured, 2 * len(measured), seed=0).take(len(measured) + np.arange(len(measured)))
        )
        parents = suite.example.y[blends.parents]
        # The blend that lies farthest from its nearer parent is the easiest to see.
        example = int(np.abs(parents - blends.y[:, None]).mean(axis=2).min(axis=1).argmax())
        level = Axis(level_label(measured.target), span=(suite.example.y.min(), suite.example.y.max()))
        pair = Trace("two samples", _PARENTS, parents[example])
        blend = Trace("their blend", _MEAN, blends.y[example])
        plots = [
            spectra(measured.freq, level, [_others("others", measured.y), pair], "Original"),
            spectra(measured.freq, level, [_others("others", blends.y), pair, blend], f"Augmented by {name}"),
        ]
        names = " and ".join(map(short, suite.example.sample[blends.parents[example]]))
        caption = f"A blend stays between its parents, here {names}. Under `grouped`, baselines train without blends."
        yield suite.chart("augmentation", "Original and augmented spectra", plots, caption)
