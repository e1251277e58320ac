"""Publishing a folder while it fills, and when it is full."""

import shlex
import threading
from contextlib import suppress
from pathlib import Path

from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import Shared
from rnbench.reporting.wandb.overview import log_overview
from rnbench.reporting.wandb.publisher import last_change
from rnbench.reporting.wandb.runs import log_runs

_POLL_SECONDS = 1.0


def follow(client: Client, folder: Path, seen: int, stop: threading.Event) -> None:
    """Starts at the first change after `seen`: until then, the folder may hold an earlier plan."""
    sent: dict[str, dict[str, int]] = {}
    while not client.disabled and not stop.wait(_POLL_SECONDS):
        if (change := last_change(folder)) == seen:
            continue
        with suppress(Exception):  # the next round tries again, and `publish` reports what lasts
            # A run's id comes from its first split, so it has to wait for that one.
            news = [one for one in Shared(folder).series if 0 in one.splits.index and sent.get(one.id) != one.counts]
            if news:
                with client.working_in(folder):
                    log_runs(client, news, curves={})  # a study writes its curves at the end
            sent |= {one.id: one.counts for one in news}
            seen = change


def publish(client: Client, folder: Path, spectra: bool) -> str:
    if client.disabled:
        return "W&B is disabled (WANDB_MODE), so nothing was published."
    study = Shared(folder)
    series, curves = study.series, study.training_curves  # a damaged table is found before anything is sent
    with client.working_in(folder):
        log_runs(client, series, curves)
        log_overview(client, study, spectra)
        if not client.online:
            return (
                f"W&B is offline, so nothing was sent. `wandb sync {shlex.quote(str(client.files))}/offline-run-*` "
                "uploads the runs. For the Report too, run `rnbench publish` online."
            )
        from rnbench.reporting.wandb.report import save_report  # slow to import, and a follower has no use for it

        return f"W&B Report: {save_report(client, study)}"
