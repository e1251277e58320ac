"""The two tasks of the child process that talks to Weights & Biases (W&B).

`follow` logs fits while a study is still training. `publish` sends a whole results folder, and skips what W&B has.

A study is one benchmark run, and a fit is the training of one model on one split. A series is all the fits of one model
under one rule for splitting the data, and is logged as one W&B run.
"""

import shlex
import threading
import time
from pathlib import Path

from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import PublishableResults
from rnbench.reporting.wandb.overview import log_overview
from rnbench.reporting.wandb.publisher import scores_mtime
from rnbench.reporting.wandb.runs import log_runs
from rnbench.utils.errors import InputError

# How often `follow` checks the scores' file for a change, which is cheap.
_POLL_SECONDS = 1.0
# Its pause after a failure. A shorter one would send more requests to a server that is already refusing them.
_RETRY_SECONDS = 30.0
# It pauses this many seconds for each second of CPU time that it has used, and so takes under 5 % of a core.
_PAUSE_PER_CPU_SECOND = 20


def follow(client: Client, folder: Path, known_mtime: int, stop: threading.Event) -> None:
    """Log the new fits whenever a results folder's scores change, until `stop` is set.

    Args:
        client: The connection to W&B.
        folder: The results folder.
        known_mtime: The `scores_mtime` from before the study started. Those scores may belong to an earlier plan, so
            nothing is logged until they change.
        stop: Set when the study has ended.
    """
    # By the id of each series: its numbers of successful, failed and planned fits when it was last logged.
    logged_counts: dict[str, dict[str, int]] = {}
    while not client.disabled and not stop.wait(_POLL_SECONDS):
        mtime = scores_mtime(folder)
        if mtime == known_mtime:
            continue
        start_cpu_time = time.process_time()
        try:
            logged_counts |= _log_changed_series(client, folder, logged_counts)
        except Exception:  # If the failure lasts, `publish` reports it at the end.
            stop.wait(_RETRY_SECONDS)
        else:
            known_mtime = mtime
            stop.wait(_PAUSE_PER_CPU_SECOND * (time.process_time() - start_cpu_time))


def _log_changed_series(
    client: Client, folder: Path, logged_counts: dict[str, dict[str, int]]
) -> dict[str, dict[str, int]]:
    """Log every series whose counts of fits differ from `logged_counts`, and return the new counts by its id."""
    study = PublishableResults(folder)
    # A run's id is derived from the fit of split 0, so a series has to wait for that one.
    ready = [series for series in study.series if 0 in series.splits.index]
    changed = [series for series in ready if logged_counts.get(series.id) != series.counts]
    if changed:
        with client.working_in(folder, study.id):
            log_runs(client, changed, curves={})  # A study writes its training curves only at its end.
    return {series.id: series.counts for series in changed}


def publish(client: Client, folder: Path, spectra: bool) -> str:
    """Send a results folder's runs, its overview and, if online, its Report. Return the message for the user.

    The measured and predicted spectra are sent only if `spectra` is true.
    """
    if client.disabled:
        return "W&B is disabled (WANDB_MODE), so nothing was published."
    study = PublishableResults(folder)
    if study.scores.empty:
        raise InputError(f"{folder} holds no finished fit yet. Publish it when `rnbench run` has made some.")
    if spectra and not study.has_table("predictions"):
        raise InputError(f"{folder} holds no predictions.parquet, and so no spectra. Publish it without --spectra.")
    with client.working_in(folder, study.id):
        log_runs(client, study.series, study.training_curves)
        log_overview(client, study, spectra)
        if not client.online:
            local_folder = shlex.quote(str(client.local_folder))
            return (
                f"W&B is offline, so nothing was sent. `wandb sync {local_folder}/offline-run-*` "
                "uploads the runs, and tells W&B that path. `rnbench publish` online does not, and adds the Report."
            )
        from rnbench.reporting.wandb.report import save_report  # The import is slow, and only this step needs it.

        return f"W&B Report: {save_report(client, study)}"
