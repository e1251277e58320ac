"""The report's sections on the datasets: what the quality checks found, typical spectra, and their augmentation.

In a road-noise dataset, the inputs are properties of parts and accelerations at the wheel knuckles. The targets are
the response channels that the models predict, such as the sound pressure at the driver's ear.

A dataset's `X` holds its input spectra, [samples, channels, lines]. With a single target, its `y` holds that target's
spectra, [samples, lines]. A sample is one measured run. A suite compares some models on one dataset, and may augment
its training data with blends, which are new samples made from two measured ones, their parents.

A knuckle is the part of the suspension that carries the wheel, and a line is one frequency. A study is one benchmark
run, and a block is one element of the page. A `Trace` has a label, a style, its curves, and optionally the lower and
upper edge of a shaded range.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rnbench import registry
from rnbench.data import Array, Channel, Dataset
from rnbench.preprocessing.augmentation import Augmenter
from rnbench.preprocessing.imputation import impute_missing
from rnbench.reporting.html.blocks import Block, ChartBlock, Note, TableBlock
from rnbench.reporting.html.charts import Axis, Trace, evenly_spaced_indices, spectrum_plot
from rnbench.reporting.html.labels import SIMULATED, level_label, shorten
from rnbench.reporting.html.report.views import StudyView, SuiteView
from rnbench.reporting.html.styles import DOTTED, FAINT, INK, Style
from rnbench.reporting.table import Column, Table

# The number of faint curves in one plot, and of plots of inputs. More would make the charts unreadable.
_MAX_BACKGROUND_CURVES = 16
_MAX_INPUT_PLOTS = 3

_BACKGROUND_STYLE = Style(FAINT, width=0.7)
_HIGHLIGHT_STYLE = Style("#0b5d94")
_PARENT_STYLE = Style(INK, DOTTED, width=1.1)


def finding_blocks(study: StudyView) -> Iterator[Block]:
    """Yield a table of the quality checks' findings for each dataset that has any."""
    for name, dataset_info in study.results.provenance.datasets.items():
        if dataset_info.findings:
            table = Table(study.title("Findings", name), [Column("Finding", dataset_info.findings)])
            yield TableBlock(f"{name}-findings", table)


def dataset_blocks(study: StudyView) -> Iterator[Block]:
    """Yield each dataset's typical spectra, an example of its augmentation, and a table of its channels."""
    for name in study.results.provenance.datasets:
        suite = study.first_main_suite(name)
        example = _example_dataset(suite.dataset)
        yield _typical_spectra_chart(suite, example)
        yield from _augmentation_blocks(suite, example)
        yield _channel_table(suite)


def _example_dataset(dataset: Dataset) -> Dataset:
    """Return what the charts draw: the first target, in the runs that measured it, with missing inputs imputed."""
    first_target = dataset.of_target(0)
    # `measured_targets` holds the row indices and the target indices of the spectra that are not missing.
    measured_runs = first_target.take(first_target.measured_targets[0])
    # The imputation is learnt from a subsample, which keeps it quick.
    return impute_missing(measured_runs, first_target.subsample()).rebuild()


def _input_role(channel: Channel) -> str:
    """Name the kind of an input for titles and tables. A design channel is a part's stiffness or damping."""
    if channel.is_design:
        return "Parts"
    return "Knuckles" if "knuckle" in f"{channel.part} {channel.name}".lower() else "Inputs"


def _background_trace(label: str, curves: Array) -> Trace:
    return Trace(label, _BACKGROUND_STYLE, curves[evenly_spaced_indices(len(curves), _MAX_BACKGROUND_CURVES)])


def _mean_and_range_trace(curves: Array) -> Trace:
    return Trace("mean and range", _HIGHLIGHT_STYLE, curves.mean(axis=0), curves.min(axis=0), curves.max(axis=0))


def _group_inputs(dataset: Dataset) -> dict[tuple[str, str], list[int]]:
    """Return the indices of the input channels by their role and axis label, with the properties of parts first."""
    design_first = sorted(range(len(dataset.channels)), key=lambda index: not dataset.channels[index].is_design)
    groups: dict[tuple[str, str], list[int]] = {}
    for index in design_first:
        channel = dataset.channels[index]
        groups.setdefault((_input_role(channel), level_label(channel)), []).append(index)
    return groups


def _typical_spectra_chart(suite: SuiteView, dataset: Dataset) -> ChartBlock:
    """Draw the target and, for each group of inputs, the channel that varies most in front of the others' means."""
    groups = _group_inputs(dataset)
    mean_spectra = dataset.X.mean(axis=0)  # [channels, lines]
    standard_deviations = dataset.X.std(axis=0).mean(axis=1)  # [channels]
    plots = []
    for (role, axis_label), channels in list(groups.items())[:_MAX_INPUT_PLOTS]:
        most_variable = channels[standard_deviations[channels].argmax()]
        other_channels = [index for index in channels if index != most_variable]
        traces = [_background_trace("other channels", mean_spectra[other_channels])] if other_channels else []
        traces.append(_mean_and_range_trace(dataset.X[:, most_variable]))
        title = f"{role}: {shorten(dataset.channels[most_variable].name, 40)}"
        plots.append(spectrum_plot(dataset.freq, Axis(axis_label), traces, title))
    title = f"Target: {shorten(dataset.target.name, 40)}"
    plots.append(
        spectrum_plot(dataset.freq, Axis(level_label(dataset.target)), [_mean_and_range_trace(dataset.y)], title)
    )

    caption = f"{suite.dataset_info.summary}."
    if groups:
        caption += (
            " Of each kind of input, the channel that varies most is drawn with its range over the samples, "
            f"and up to {_MAX_BACKGROUND_CURVES} others by their means."
        )
    if len(groups) > _MAX_INPUT_PLOTS:
        caption += f" Only the first {_MAX_INPUT_PLOTS} kinds are drawn."
    title = suite.study.title("Inputs and target" if groups else "Target", suite.dataset_name)
    caveat = SIMULATED if suite.dataset_info.simulated else ""
    return ChartBlock(f"{suite.dataset_name}-data", title, plots, caption, caveat)


def _channel_table(suite: SuiteView) -> TableBlock:
    """Return a table of all inputs and targets. A description that no channel has gets no column."""
    dataset = suite.dataset
    channels = pd.DataFrame(dataset.all_channels)
    roles = [_input_role(channel) for channel in dataset.channels] + ["Target"] * len(dataset.targets)
    columns = [Column("Channel", channels["name"]), Column("Role", roles)]
    for field in ("part", "quantity", "unit"):
        if any(channels[field]):
            columns.append(Column(field.title(), channels[field]))
    # `spectra` holds the inputs and then the targets, [samples, channels + targets, lines].
    standard_deviations = np.nanstd(dataset.spectra, axis=0).mean(axis=1)
    columns.append(Column("Spread between samples", standard_deviations, "#.3g"))
    caption = "The spread is a standard deviation in the channel's unit, averaged over the lines."
    table = Table(suite.study.title("Channels", suite.dataset_name), columns, caption)
    return TableBlock(f"{suite.dataset_name}-channels", table, folded=True)


def _augmentation_blocks(suite: SuiteView, dataset: Dataset) -> Iterator[Block]:
    """Yield a chart of the suite's data augmentation if it has one, or a note if that comes from a plugin."""
    augmentation = suite.augmentation({})  # The suite's own, without the overrides of any model.
    built_in = {entry.name: entry for entry in registry.registered(registry.Augmentation) if entry.built_in}
    if augmentation.name not in built_in:
        yield Note(f"Spectra from the augmentation {augmentation.name} are not drawn, because a report runs no plugin.")
    elif augmentation.name != "none":
        # `factory` is the registered function, which blends two samples.
        blend_function = partial(built_in[augmentation.name].factory, **augmentation.options)
        yield _augmentation_chart(suite, dataset, augmentation.name, blend_function)


def _augmentation_chart(
    suite: SuiteView, dataset: Dataset, augmentation_name: str, blend_function: Callable[..., Any]
) -> ChartBlock:
    """Draw some measured spectra beside blends of them. One blend is highlighted, with its two parent samples."""
    measured = dataset.take(evenly_spaced_indices(len(dataset.y), _MAX_BACKGROUND_CURVES))
    # The augmented dataset has the measured samples first, and then the blends.
    augmented = Augmenter(blend_function).augment(measured, 2 * len(measured), seed=0)
    blends = augmented.take(len(measured) + np.arange(len(measured)))
    parent_spectra = dataset.y[blends.parents]  # [blends, 2, lines]
    distances_to_parents = np.abs(parent_spectra - blends.y[:, None]).mean(axis=2)  # [blends, 2]
    # The blend that lies farthest from its nearer parent is the easiest to see.
    highlighted = int(distances_to_parents.min(axis=1).argmax())

    axis = Axis(level_label(measured.target), span=(dataset.y.min(), dataset.y.max()))
    parents_trace = Trace("two samples", _PARENT_STYLE, parent_spectra[highlighted])
    blend_trace = Trace("their blend", _HIGHLIGHT_STYLE, blends.y[highlighted])
    original_traces = [_background_trace("others", measured.y), parents_trace]
    augmented_traces = [_background_trace("others", blends.y), parents_trace, blend_trace]
    plots = [
        spectrum_plot(measured.freq, axis, original_traces, "Original"),
        spectrum_plot(measured.freq, axis, augmented_traces, f"Augmented by {augmentation_name}"),
    ]
    names = " and ".join(shorten(name) for name in dataset.sample[blends.parents[highlighted]])
    caption = f"A blend stays between its parents, here {names}. Under `grouped`, baselines train without blends."
    return suite.chart("augmentation", "Original and augmented spectra", plots, caption)
