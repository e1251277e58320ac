"""Runs a study on a cluster that Ray's launcher brings up. The run belongs to the head node; this machine watches."""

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
from rnbench.benchmark.execution.cluster_file import for_launcher, read_cluster, run_options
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

POLL_SECONDS, SILENCE_SECONDS = 8.0, 300.0
_FIND_RAY = 'pgrep -u "$(id -u)" -x gcs_server'  # exits 1 if there is none


def _travels(model: str) -> bool:
    return any(each.name == model and each.origin != "__main__" for each in registry.registered(registry.Model))


class RemoteRun:
    """One study has one folder on the head node, which is how the same command finds its run again."""

    def __init__(self, resources: Resources, plan: Plan, plugins: Sequence[str | Path], folder: Path) -> None:
        self.file, self.plan, self.plugins, self.folder = Path(str(resources.cluster)), plan, plugins, folder
        self.options = run_options(resources, read_cluster(self.file))
        if given := [entry.model for suite in plan.suites for entry in suite.models if not _travels(entry.model)]:
            raise InputError(f"{given[0]} exists only in this process. For --cluster, register it in a plugin file.")
        if missing := [program for program in ("ssh", "rsync") if not shutil.which(program)]:
            raise InputError(f"Ray's launcher needs {' and '.join(missing)} here. Install it; on Windows, use WSL.")
        self.text = for_launcher(self.file)
        unstarted = plan.retraced({}, {})  # so that the folder is the same, however far its searches have come
        keys = [fit.key for fit in unstarted.with_stand_ins().fits()] + [each.key for each in unstarted.requests]
        self.remote = f"~/rnbench-runs/{digest(sorted(keys))}"

    @contextmanager
    def attached(self, progress: bool) -> Iterator[None]:
        """Brings the cluster up and starts the run, unless they are up and running."""
        self.progress = progress
        with private_folder() as scratch:
            self.outbox, bundle = Path(scratch, "outbox"), Path(scratch, "bundle")
            self.config = Path(scratch, "cluster.yaml")
            atomic.write(self.config, self.text.encode())
            write_bundle(bundle, self.plan, self.plugins, self.options)
            for path in stored_files(self.folder / "fits") + stored_files(self.folder / "fits", suggestions.SUFFIX):
                atomic.write(bundle / "outbox" / "fits" / path.name, path.read_bytes())
            try:
                self._say(f"Bringing up {self.file}. The first time takes some minutes.")
                self._bring_up()
                self._ray("rsync-up", f"{bundle}/", f"{self.remote}/")
                self._ray("exec", f"sh {self.remote}/start.sh")
                self._say("The run is on the head node. It goes on if you disconnect; the same command attaches again.")
                yield
            finally:
                log.warning("The cluster stays up until you run: ray down %s", shlex.quote(str(self.file)))

    def _bring_up(self) -> None:
        """Ray is restarted only once the head has said that it is not running, since a restart would end a run."""
        options = ("--yes", "--no-config-cache", "--disable-usage-stats")
        # With a head that exists, this starts no Ray, not even after a failed set-up or a reboot.
        self._ray("up", "--no-restart", *options)
        if "Ray: 1" in self._ray("exec", f"mkdir -p -m 700 ~/rnbench-runs; {_FIND_RAY}; echo Ray: $?"):
            self._ray("up", *options)

    def follow(self) -> Iterator[Path]:
        """Yields the folder of the fits that have arrived, until the run ends. Rides out a lost connection."""
        shown, beat, heard, ended = 0, "", time.monotonic(), ""
        while True:
            try:
                self._ray("rsync-down", f"{self.remote}/outbox/", f"{self.outbox}/")
            except InputError:
                self._say("No answer from the head node. Trying again.")
            else:
                yield self.outbox / "fits"
                lines = self._read("log").splitlines()
                for line in lines[shown:]:
                    self._say(f"head: {line}")
                shown = len(lines)
                if ended:
                    break
                # One more look follows, for fits that were written while this one listed the files.
                if ended := self._read("exit").strip():
                    continue
            if self._read("beat") != beat:
                beat, heard = self._read("beat"), time.monotonic()
            elif time.monotonic() - heard > SILENCE_SECONDS:
                raise InputError(
                    f"No sign of the run on {self.file} for {SILENCE_SECONDS:.0f} s. What had arrived is kept. "
                    "The same command attaches again, or carries on from there."
                )
            time.sleep(POLL_SECONDS)
        if ended not in ("0", "1"):
            raise self.unfinished()

    def unfinished(self) -> InputError:
        ending = "\n".join(self._read("log").splitlines()[-3:])
        return InputError(
            f"The run on the head node ended early, with status {self._read('exit').strip()}:\n{ending}\n"
            "What had finished is kept; the same command carries on from there."
        )

    def environment(self) -> provenance.Environment:
        """The head node's environment, with this machine's commit: the copy of the package there knows none."""
        return provenance.read(self.outbox).environment.model_copy(update={"commit": recording.commit()})

    def _read(self, name: str) -> str:
        path = self.outbox / name
        return path.read_text(errors="replace") if path.exists() else ""

    def _say(self, text: str) -> None:
        if self.progress:
            click.echo(text, err=True)

    def _ray(self, verb: str, *arguments: str) -> str:
        """Returns the launcher's output. That goes through a file, as a pipe would be held open by ssh."""
        with self.outbox.with_name("output").open("w+", errors="replace") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = processes.start(
                "ray.scripts.scripts", [verb, str(self.config), *arguments], os.environ, **streams
            )
            try:
                failed = process.wait()
            except BaseException:
                processes.end(process.pid)  # with its ssh and rsync
                process.wait()
                raise
            output.seek(0)
            said = click.unstyle(output.read())
        if failed:
            ending = "\n".join(said.splitlines()[-20:])
            raise InputError(f"`ray {verb} {self.file}` failed:\n{ending}\nMend that, and run again.")
        return said
