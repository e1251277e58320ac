"""Runs a study on a cluster that Ray's launcher (`ray up`) starts from a cluster file.

The study is uploaded to the head node as a bundle (see `bundle`), and runs there detached, so it survives a lost
connection. This machine only watches: it repeatedly downloads the head node's `outbox` folder, which holds the finished
fits (single trainings), the `log`, the heartbeat file `beat` and, at the end, the `exit` status.

A study is one run of a benchmark, and its plan lists the fits to train. A fit's key is the hash that identifies it. The
bundle is a folder with the code, the data and the scripts that start the run. Plugins are the user's Python files that
add models or other components.
"""

import logging
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from rnbench import registry
from rnbench.benchmark.execution.bundle import write_bundle
from rnbench.benchmark.execution.cluster_file import read_cluster, resolved_cluster_text, run_options
from rnbench.benchmark.execution.resources import Resources
from rnbench.benchmark.planning.plan import Plan
from rnbench.benchmark.results import provenance, recording, suggestions
from rnbench.benchmark.results.store import stored_files
from rnbench.runtime import processes
from rnbench.runtime.scratch import private_folder
from rnbench.utils import atomic
from rnbench.utils.digests import digest
from rnbench.utils.errors import InputError

log = logging.getLogger(__name__)

# The pause between downloads. Shorter shows progress sooner, and opens more SSH connections.
POLL_SECONDS = 8.0
# Watching ends when the heartbeat has not changed for this long. Longer tolerates longer network outages.
SILENCE_SECONDS = 300.0
# A shell command that exits with status 1 if Ray is not running. `gcs_server` is Ray's process on a head node.
_FIND_RAY = 'pgrep -u "$(id -u)" -x gcs_server'
# The exit statuses of a `rnbench run` that reached its end: without and with failed fits.
_COMPLETED_STATUSES = ("0", "1")


class RemoteRun:
    """A study that runs on a cluster's head node. Call `follow` inside the context `attached`.

    The folder on the head node is named by a hash of the plan, which is how the same command finds its run again.

    Args:
        resources: The cluster file, and how much of the cluster to use.
        plan: The study's plan.
        plugins: The plugin files to upload.
        folder: The local results folder. Its stored fits are uploaded, so that they are not trained again.
    """

    def __init__(self, resources: Resources, plan: Plan, plugins: Sequence[str | Path], folder: Path) -> None:
        self.cluster_file = Path(str(resources.cluster))
        self.plan = plan
        self.plugins = plugins
        self.folder = folder
        self.options = run_options(resources, read_cluster(self.cluster_file))
        _check_models_can_be_uploaded(plan)
        _check_programs_are_installed()
        self.resolved_text = resolved_cluster_text(self.cluster_file)
        self.remote_folder = f"~/rnbench-runs/{_plan_digest(plan)}"

    @contextmanager
    def attached(self, progress: bool) -> Iterator[None]:
        """Start the cluster and the run, unless they are running already. `progress` turns status messages on."""
        self.progress = progress
        with private_folder() as scratch:
            self.outbox = Path(scratch, "outbox")  # The local copy of the head node's outbox.
            self.resolved_file = Path(scratch, "cluster.yaml")  # The cluster file that Ray's launcher is given.
            atomic.write(self.resolved_file, self.resolved_text.encode())
            bundle = Path(scratch, "bundle")
            self._write_bundle(bundle)
            try:
                self._show(f"Bringing up {self.cluster_file}. The first time takes some minutes.")
                self._bring_up()
                self._ray("rsync-up", f"{bundle}/", f"{self.remote_folder}/")
                self._ray("exec", f"sh {self.remote_folder}/start.sh")
                self._show(
                    "The run is on the head node. It goes on if you disconnect; the same command attaches again."
                )
                yield
            finally:
                log.warning("The cluster stays up until you run: ray down %s", shlex.quote(str(self.cluster_file)))

    def follow(self) -> Iterator[Path]:
        """Yield the folder of the downloaded fits after each download, until the run ends.

        Raises:
            InputError: The run ended early, or has shown no sign of life for `SILENCE_SECONDS`.
        """
        shown_lines = 0
        heartbeat = ""
        heartbeat_time = time.monotonic()
        exit_status = ""
        while True:
            if self._download_outbox():
                yield self.outbox / "fits"
                shown_lines = self._show_log(after=shown_lines)
                if exit_status:  # It was read after the previous download, so this one was the last.
                    break
                exit_status = self._read_outbox("exit").strip()
                if exit_status:
                    continue  # One more download gets the fits that were written while this one listed the files.
            if self._read_outbox("beat") != heartbeat:
                heartbeat = self._read_outbox("beat")
                heartbeat_time = time.monotonic()
            elif time.monotonic() - heartbeat_time > SILENCE_SECONDS:
                raise InputError(
                    f"No sign of the run on {self.cluster_file} for {SILENCE_SECONDS:.0f} s. What had arrived is kept. "
                    "The same command attaches again, or carries on from there."
                )
            time.sleep(POLL_SECONDS)
        if exit_status not in _COMPLETED_STATUSES:
            raise self.unfinished_error()

    def unfinished_error(self) -> InputError:
        """Return the error for a run that ended early, with the last lines of its log."""
        ending = "\n".join(self._read_outbox("log").splitlines()[-3:])
        return InputError(
            f"The run on the head node ended early, with status {self._read_outbox('exit').strip()}:\n{ending}\n"
            "What had finished is kept; the same command carries on from there."
        )

    def environment(self) -> provenance.Environment:
        """Return the head node's environment, with this machine's git commit, which the uploaded package lacks."""
        return provenance.read(self.outbox).environment.model_copy(update={"commit": recording.git_commit()})

    def _write_bundle(self, bundle: Path) -> None:
        """Write the study's bundle, and add the fits and search suggestions that are stored locally."""
        write_bundle(bundle, self.plan, self.plugins, self.options)
        fits_folder = self.folder / "fits"
        for path in stored_files(fits_folder) + stored_files(fits_folder, suggestions.SUFFIX):
            atomic.write(bundle / "outbox" / "fits" / path.name, path.read_bytes())

    def _bring_up(self) -> None:
        """Start the cluster. Ray is restarted only if it is not running on the head node, as that would end a run."""
        options = ("--yes", "--no-config-cache", "--disable-usage-stats")
        # If the head node exists, this does not start Ray, even after a failed set-up or a reboot.
        self._ray("up", "--no-restart", *options)
        output = self._ray("exec", f"mkdir -p -m 700 ~/rnbench-runs; {_FIND_RAY}; echo Ray: $?")
        # `echo` has printed the exit status of `_FIND_RAY`.
        if "Ray: 1" in output:
            self._ray("up", *options)

    def _download_outbox(self) -> bool:
        """Update the local copy of the outbox, and say whether the head node answered."""
        try:
            self._ray("rsync-down", f"{self.remote_folder}/outbox/", f"{self.outbox}/")
        except InputError:
            self._show("No answer from the head node. Trying again.")
            return False
        return True

    def _read_outbox(self, name: str) -> str:
        path = self.outbox / name
        return path.read_text(errors="replace") if path.exists() else ""

    def _show_log(self, after: int) -> int:
        """Show the head node's log after so many lines, and return its total number of lines."""
        lines = self._read_outbox("log").splitlines()
        for line in lines[after:]:
            self._show(f"head: {line}")
        return len(lines)

    def _show(self, text: str) -> None:
        if self.progress:
            click.echo(text, err=True)

    def _ray(self, command: str, *arguments: str) -> str:
        """Run `ray COMMAND CLUSTER_FILE ARGUMENTS`, and return its output. Raise an `InputError` if it fails."""
        # The output goes to a file, because ssh would hold a pipe open.
        with self.outbox.with_name("output").open("w+", errors="replace") as output_file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output_file, "stderr": output_file}
            command_line = [command, str(self.resolved_file), *arguments]
            process = processes.start_module("ray.scripts.scripts", command_line, os.environ, **streams)
            try:
                exit_status = process.wait()
            except BaseException:
                processes.kill_tree(process.pid)  # This ends its ssh and rsync processes too.
                process.wait()
                raise
            output_file.seek(0)
            output = click.unstyle(output_file.read())
        if exit_status:
            ending = "\n".join(output.splitlines()[-20:])
            raise InputError(f"`ray {command} {self.cluster_file}` failed:\n{ending}\nFix that, and run again.")
        return output


def _check_models_can_be_uploaded(plan: Plan) -> None:
    """Refuse a model that was given as an object, or was registered in the user's main script."""
    # `origin` is "__main__" for a model of the main script. One that was given as an object is no longer registered.
    uploadable = {model.name for model in registry.registered(registry.Model) if model.origin != "__main__"}
    for suite in plan.suites:
        for entry in suite.models:
            if entry.model not in uploadable:
                raise InputError(
                    f"{entry.model} exists only in this process. For --cluster, register it in a plugin file."
                )


def _check_programs_are_installed() -> None:
    missing = [program for program in ("ssh", "rsync") if not shutil.which(program)]
    if missing:
        raise InputError(f"Ray's launcher needs {' and '.join(missing)} here. Install it; on Windows, use WSL.")


def _plan_digest(plan: Plan) -> str:
    """Return a hash of a plan that does not depend on how far its hyperparameter searches have come."""
    # Replaying with no results resets every search to its start. Placeholders stand for the hyperparameters that it has
    # yet to try, and its first request to the search algorithm adds its ranges and its seed to the hash.
    unstarted = plan.replayed({}, {})
    keys = [fit.key for fit in unstarted.with_placeholders().fits()]
    keys += [request.key for request in unstarted.requests]
    return digest(sorted(keys))
