"""The transfer paths of each dataset that has cross-spectra, from as many runs as a page has time for."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rnbench.data import Array, Dataset
from rnbench.models.paths.contributions import contributions
from rnbench.models.paths.tables import path_tables
from rnbench.reporting.html.blocks import Block, Note
from rnbench.reporting.html.paths import MOST_TARGETS, path_blocks
from rnbench.reporting.html.report.views import StudyView

MOST_WORK = 60_000  # runs x targets x lines
FEWEST_RUNS = 16


def transfer_paths(study: StudyView) -> Iterator[Block]:
    for dataset, about in study.results.provenance.datasets.items():
        data = next(suite for suite in study.main_suites if suite.dataset == dataset).data
        if data.cross is None:
            continue
        heard = data.cross.heard & data.cross.recorded.any(axis=1, keepdims=True)
        if not (able := np.flatnonzero(heard.any(axis=0)).tolist()):
            continue
        room = MOST_WORK // len(data.freq)
        targets = able[: np.clip(room // FEWEST_RUNS, 1, MOST_TARGETS)]
        rows = np.flatnonzero(heard[:, targets].any(axis=1))
        chosen = data.take(spread(data, rows, max(FEWEST_RUNS, room // len(targets))))
        with threadpool_limits(1):
            found = {place: own for place in targets for own in contributions(chosen.of_target(place)).values()}
        if not found:
            continue
        runs = "The mean power of all builds and conditions."
        if len(chosen) < len(rows):
            runs = (
                f"The mean power of {len(chosen)} of the {len(rows):,} runs, spread over the builds and conditions. "
                "`rnbench paths` uses them all."
            )
        yield from path_blocks(
            path_tables(found, data.schema), data.schema, f"{dataset}-paths", dataset, about.simulated, runs
        )
        if len(targets) < len(able):
            yield Note(
                f"Only {len(targets)} of the {len(able)} targets of {dataset} are shown. `rnbench paths` gives all."
            )


def spread(data: Dataset, rows: Array, most: int) -> Array:
    """Up to `most` of these rows. The builds take turns, each at another condition, and repeats come last."""
    build, setting = (np.unique(own[rows], return_inverse=True)[1] for own in (data.group, data.setting))
    build = np.random.default_rng(0).permutation(build.max() + 1)[build]
    repeat = pd.Series(rows).groupby([build, setting]).cumcount().to_numpy()
    # Each round gives every build one run, and every condition about as many as any other.
    turn = pd.Series((setting - build) % (setting.max() + 1)).groupby([build, repeat]).rank().to_numpy()
    return np.sort(rows[np.lexsort((build, turn, repeat))[:most]])
