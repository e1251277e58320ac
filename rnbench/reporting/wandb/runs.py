"""Logs each series, which is one model's fits under one protocol, as a run in Weights & Biases (W&B).

A run has a step for each split, and a step for each epoch of the first split. W&B's history can only be appended to,
so nothing may be logged twice. Three values in a run's summary record what it already holds:

- `step_ids` lists the ids of its steps in order. It is written before the steps are.
- `steps_logged` counts the steps that have arrived, so that an interrupted upload can continue where it stopped.
- `means_digest` is a hash of the scores and counts in the summary.

A fit is the training of one model on one split, and a protocol is a rule for making the splits. A suite is the list of
models that are compared on one dataset.

A series has an `id`, which is the key of its run, and a `label`, which is (suite, dataset, protocol, model, variant).
Its `splits` has a row of scores for each successful split, with the hash `fit_id` that identifies the fit. Its `counts`
are the numbers of successful, failed and planned fits. A table of curves has a row for each epoch.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import Any

import pandas as pd

from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import Series
from rnbench.reporting.wandb.keys import short_hash

# Opening and closing a run is mostly waiting, so several are logged at once. More would reach a rate limit sooner.
_CONCURRENT_RUNS = 8
# A run may wait this many times the usual timeout: under a rate limit, other runs may use up minute after minute.
_TIMEOUT_FACTOR = 10
# Names are cut to these lengths, so that a very long one is not refused.
_MAX_SUITE_CHARACTERS = 100
_MAX_JOB_TYPE_CHARACTERS = 64


def log_runs(client: Client, all_series: Sequence[Series], curves: Mapping[tuple[str, ...], pd.DataFrame]) -> None:
    """Create or update a run for each series.

    It gives up at the first failure, or when no run finishes within the timeout. So an outage is waited for only once.

    Args:
        client: The connection to W&B.
        all_series: The series to log.
        curves: The training curves of those that have any, by their label.
    """
    pool = ThreadPoolExecutor(_CONCURRENT_RUNS)
    try:
        pending = {pool.submit(_log_run, client, series, curves.get(series.label)) for series in all_series}
        while pending:
            finished, pending = wait(pending, client.timeout_seconds, FIRST_COMPLETED)
            if not finished:
                raise TimeoutError(f"W&B has taken no run for {client.timeout_seconds:.0f} s.")
            for future in finished:
                future.result()  # This raises the run's exception, if it had one.
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _log_run(client: Client, series: Series, curves: pd.DataFrame | None) -> None:
    summary = series.scores | series.counts
    summary_hash = short_hash(summary)
    steps = _steps_by_id(series, curves)
    published_summary = client.finished_summaries.get(series.id, {})
    has_all_steps = steps.keys() <= set(_logged_step_ids(published_summary))
    if has_all_steps and published_summary.get("means_digest") == summary_hash:
        return  # The run is not even opened, because that takes requests, which W&B limits.

    config = series.config
    with client.open_run(
        series.id,
        timeout_factor=_TIMEOUT_FACTOR,
        name=series.name,
        group=f"{config['suite'][:_MAX_SUITE_CHARACTERS]}/{config['protocol']}",
        job_type=config["model"][:_MAX_JOB_TYPE_CHARACTERS],
        config=config,
    ) as run:
        # W&B would copy a metric's last value into the summary, where one split's score would look like the model's.
        run.define_metric("split", hidden=True, summary="none")
        run.define_metric("epoch", hidden=True, summary="none")
        run.define_metric("by_split/*", step_metric="split", summary="none")
        run.define_metric("by_epoch/*", step_metric="epoch", summary="none")
        run.define_metric("steps_logged", hidden=True)

        logged_ids = _logged_step_ids(dict(run.summary.items()))
        for step_id in logged_ids:
            # This leaves only the steps that the run lacks.
            steps.pop(step_id, None)
        run.summary.update(summary | {"means_digest": summary_hash, "step_ids": " ".join([*logged_ids, *steps])})
        for count, step in enumerate(steps.values(), start=len(logged_ids) + 1):
            run.log(step | {"steps_logged": count})


def _logged_step_ids(summary: Mapping[str, Any]) -> list[str]:
    """Return the ids of the steps that have arrived in a run, from its summary."""
    announced_ids = str(summary.get("step_ids", "")).split()
    return announced_ids[: summary.get("steps_logged", 0)]


def _steps_by_id(series: Series, curves: pd.DataFrame | None) -> dict[str, dict[str, Any]]:
    """Return the values of every step that the run should have."""
    steps = {}
    for split, row in series.splits.to_dict("index").items():
        steps[row["fit_id"]] = {"split": split, **_step_values("by_split", row)}
    if curves is not None:
        for epoch, row in enumerate(curves.to_dict("records"), start=1):
            steps[f"epoch{epoch}"] = {"epoch": epoch, **_step_values("by_epoch", row)}
    return steps


def _step_values(prefix: str, row: dict[Any, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": value for name, value in row.items() if name != "fit_id" and pd.notna(value)}
