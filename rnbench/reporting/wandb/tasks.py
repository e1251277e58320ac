"""Publishing a folder while it fills, and when it is full."""

import shlex
import threading
import time
from pathlib import Path

from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import Shared
from rnbench.reporting.wandb.overview import log_overview
from rnbench.reporting.wandb.publisher import last_change
from rnbench.reporting.wandb.runs import log_runs
from rnbench.utils.errors import InputError

_POLL_SECONDS, _RETRY_SECONDS = 1.0, 30.0
_REST = 20  # seconds for each second of CPU used


def follow(client: Client, folder: Path, seen: int, stop: threading.Event) -> None:
    """Starts at the first change after `seen`: until then, the folder may hold an earlier plan."""
    sent: dict[str, dict[str, int]] = {}
    while not client.disabled and not stop.wait(_POLL_SECONDS):
        if (change := last_change(folder)) == seen:
            continue
        began = time.process_time()
        try:
            study = Shared(folder)
            # A run's id comes from its first split, so it has to wait for that one.
            news = [one for one in study.series if 0 in one.splits.index and sent.get(one.id) != one.counts]
            if news:
                with client.working_in(folder, study.id):
                    log_runs(client, news, curves={})  # a study writes its curves at the end
        except Exception:  # `publish` reports a failure that lasts
            stop.wait(_RETRY_SECONDS)
        else:
            sent |= {one.id: one.counts for one in news}
            seen = change
            stop.wait(_REST * (time.process_time() - began))


def publish(client: Client, folder: Path, spectra: bool) -> str:
    if client.disabled:
        return "W&B is disabled (WANDB_MODE), so nothing was published."
    study = Shared(folder)
    if study.scores.empty:
        raise InputError(f"{folder} holds no finished fit yet. Publish it when `rnbench run` has made some.")
    if spectra and not study.has("predictions"):
        raise InputError(f"{folder} holds no predictions.parquet, and so no spectra. Publish it without --spectra.")
    with client.working_in(folder, study.id):
        log_runs(client, study.series, study.training_curves)
        log_overview(client, study, spectra)
        if not client.online:
            return (
                f"W&B is offline, so nothing was sent. `wandb sync {shlex.quote(str(client.files))}/offline-run-*` "
                "uploads the runs, and tells W&B that path. `rnbench publish` online does not, and adds the Report."
            )
        from rnbench.reporting.wandb.report import save_report  # slow to import, and a follower has no use for it

        return f"W&B Report: {save_report(client, study)}"
