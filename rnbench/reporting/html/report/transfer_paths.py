"""The report's section on transfer paths: which part carries the noise, for each dataset that has cross-spectra.

The analysis runs while the report is made. To keep that quick, a large dataset is reduced to some of its runs and
targets, and the page says so.

A run is one measurement of a build, which is one prototype of the vehicle. A target is a microphone or another response
channel. A part is a component such as a bush, and its contribution is the level that it alone would produce there.
Cross-spectra (`dataset.cross`) hold the phase between the sensors and the targets, which the analysis needs.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array, Dataset
from rnbench.models.paths.contributions import contributions
from rnbench.models.paths.tables import path_tables
from rnbench.reporting.html.blocks import Block, Note
from rnbench.reporting.html.paths import MAX_TARGETS, path_blocks
from rnbench.reporting.html.report.views import StudyView

# The limit on runs x targets x spectral lines in the analysis. It trades completeness for the time to make the report.
_MAX_SPECTRAL_VALUES = 60_000
# Targets are dropped before the number of runs falls below this, and a single target gets this many runs in any case.
_MIN_RUNS = 16


def transfer_path_blocks(study: StudyView) -> Iterator[Block]:
    """Yield the charts and tables of the parts' contributions, for each dataset that allows the analysis."""
    for name, dataset_info in study.results.provenance.datasets.items():
        yield from _dataset_blocks(study.first_main_suite(name).dataset, name, dataset_info.simulated)


def _dataset_blocks(dataset: Dataset, name: str, simulated: bool) -> Iterator[Block]:
    if dataset.cross is None:
        return
    # `heard` says which targets were recorded together with the sensors, [runs, targets], and `recorded` says the same
    # of each sensor, [runs, sensors]. A run is usable for a target if it has that target and at least one sensor.
    is_usable = dataset.cross.heard & dataset.cross.recorded.any(axis=1, keepdims=True)
    usable_targets = np.flatnonzero(is_usable.any(axis=0)).tolist()
    if not usable_targets:
        return
    max_spectra = _MAX_SPECTRAL_VALUES // len(dataset.freq)
    targets = usable_targets[: np.clip(max_spectra // _MIN_RUNS, 1, MAX_TARGETS)]
    usable_runs = np.flatnonzero(is_usable[:, targets].any(axis=1))
    max_runs = max(_MIN_RUNS, max_spectra // len(targets))
    subset = dataset.take(balanced_runs(dataset, usable_runs, max_runs))

    contributions_by_target = {}
    # With several threads, the rounding of matrix products can depend on the number of cores.
    with threadpool_limits(1):
        for target in targets:
            # With a single target there is one result, or none if its contributions cannot be estimated.
            for result in contributions(subset.of_target(target)).values():
                contributions_by_target[target] = result
    if not contributions_by_target:
        return

    if len(subset) < len(usable_runs):
        runs_caption = (
            f"The mean power of {len(subset)} of the {len(usable_runs):,} runs, spread over the builds and conditions. "
            "`rnbench paths` uses them all."
        )
    else:
        runs_caption = "The mean power of all builds and conditions."
    tables = path_tables(contributions_by_target, dataset.schema)
    yield from path_blocks(
        tables, dataset.schema, name=f"{name}-paths", source=name, simulated=simulated, runs_caption=runs_caption
    )
    if len(targets) < len(usable_targets):
        yield Note(
            f"Only {len(targets)} of the {len(usable_targets)} targets of {name} are shown. `rnbench paths` gives all."
        )


def balanced_runs(dataset: Dataset, runs: Array, max_count: int) -> Array:
    """Choose runs that cover the builds and the operating conditions evenly.

    The runs are chosen in rounds, as in a cyclic Latin square. In each round every build gives one run, and successive
    builds give successive conditions. Repeats of a build under the same conditions are chosen last.

    Args:
        dataset: The measurements.
        runs: The indices of the runs to choose from.
        max_count: The number of runs wanted.

    Returns:
        Up to `max_count` of `runs`, in ascending order.
    """
    # `group` names each run's build, and `setting` numbers its combination of operating conditions.
    build_names, builds = np.unique(dataset.group[runs], return_inverse=True)
    distinct_conditions, conditions = np.unique(dataset.setting[runs], return_inverse=True)
    # The builds are shuffled, so that a round that is cut short does not favour the first names.
    builds = np.random.default_rng(0).permutation(len(build_names))[builds]
    repeat_numbers = pd.Series(runs).groupby([builds, conditions]).cumcount().to_numpy()
    rotated_conditions = (conditions - builds) % len(distinct_conditions)
    # Ranking closes the gaps where a build was not measured under some conditions.
    round_numbers = pd.Series(rotated_conditions).groupby([builds, repeat_numbers]).rank().to_numpy()
    priority_order = np.lexsort((builds, round_numbers, repeat_numbers))  # The last key sorts first.
    return np.sort(runs[priority_order[:max_count]])
