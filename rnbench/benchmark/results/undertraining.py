"""Finds the networks that a suite trained for fewer epochs than they normally get.

Reports mark these networks, because their scores understate what they can do. A suite describes a benchmark. An entry
is one model in it, with a variant name and settings that take precedence over those of the suite.
"""

import pandas as pd

from rnbench.benchmark.results.tables import ENTRY_COLUMNS, Tables


def undertrained_networks(results: Tables) -> pd.DataFrame:
    """List the networks whose training was shortened by a suite's `settings` or by `--epochs`.

    A network is not listed if its entry sets `epochs`, since that choice is part of what the entry tests, or if none
    of its fits has finished.

    Returns:
        The suite, dataset, model and variant of each network, the `epochs` that it got, and its `default_epochs`.
    """
    rows = []
    # Only a network takes optimiser steps.
    trained = results.scores.reindex(columns=[*ENTRY_COLUMNS, "steps"]).query("steps > 0")
    networks = set(trained[ENTRY_COLUMNS].itertuples(index=False, name=None))
    # The provenance records what was run. A row of its plan has the entry's dataset and its model's default epochs.
    planned = {(row.suite, row.model, row.variant): row for row in results.provenance.plan}
    for suite in results.provenance.suites:
        epochs = suite.settings.get("epochs")
        for entry in suite.models:
            row = planned.get((suite.name, entry.model, entry.variant))
            # `grid` and `search` hold the settings that the entry tunes.
            if epochs is None or row is None or "epochs" in {*entry.settings, *entry.grid, *entry.search}:
                continue
            label = (row.suite, row.dataset, row.model, row.variant)
            if label in networks and int(epochs) < row.default_epochs:
                rows.append((*label, int(epochs), row.default_epochs))
    return pd.DataFrame(rows, columns=[*ENTRY_COLUMNS, "epochs", "default_epochs"])
