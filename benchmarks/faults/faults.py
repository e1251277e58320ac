"""Inject faults into `rnbench run` at random moments, and check that its results equal an undisturbed run's.

Each study is a small one on random data, slowed down by the plugin paced.py. It suffers four seeded faults: a worker or
a cluster node is killed, or the command gets Ctrl-C, SIGTERM or SIGKILL and is started again. No fit may be lost,
stored twice or trained again. The script also times how long the command takes to stop. Ray stays on loopback.

    python -m benchmarks.faults.faults [--studies 6] [--first-seed 0]
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import psutil
import yaml

import rnbench
from benchmarks.faults.nodes import loopback_cluster, raylet_pid
from rnbench.benchmark.results.store import Store

# The faults that stop the command. The others are "worker" and "node".
SIGNALS = {"ctrl-c": signal.SIGINT, "sigterm": signal.SIGTERM, "sigkill": signal.SIGKILL}
INTERRUPTED_STATUS = 130  # rnbench's exit status after Ctrl-C or SIGTERM
MAX_STOP_SECONDS = 10  # allowed for stopping after Ctrl-C or SIGTERM
TIMEOUT_SECONDS = 300  # a longer wait counts as a hang
MAX_RELATIVE_DIFFERENCE = 1e-3  # of an RMSE from the undisturbed run's
# The study: both models of paced.py on 20 train/test splits. A fit is one model on one split.
SUITE = {
    "data": "data.npz",
    "protocols": {"grouped": 20},
    "rows": {"train": 24, "test": 8},
    "settings": {"epochs": 16, "batch": 8},
    "models": ["paced-cnn", "paced-ridge"],
}


def until(condition, pause=0.05):
    """Call `condition` every `pause` seconds until its value is true, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, "it hangs"
        time.sleep(pause)


class Study:
    """A small study that the real command runs. Leaving its `with` block kills the processes that it started.

    Args:
        folder: Where the data, the suite, the plugin and all output are written.
        *options: Options of `rnbench run`.
        **suite: Keys that replace those of `SUITE`.

    Attributes:
        out: The results folder.
        mark: A unique value in the environment of the command and its descendants, by which they are found.
        process: The command that was started last.
    """

    def __init__(self, folder, *options, **suite):
        self.folder = folder
        self.options = options
        self.out = folder / "out"
        self.mark = uuid.uuid4().hex
        self.process = None
        X = np.random.default_rng(0).normal(size=(10, 3, 17))
        np.savez(folder / "data.npz", X=X, y=60 + X[:, 0], freq=np.arange(20, 37), group=np.arange(10))
        (folder / "suite.yaml").write_text(yaml.safe_dump(SUITE | suite))
        shutil.copy(Path(__file__).with_name("paced.py"), folder)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def start(self):
        """Start or resume the study, in a new process group."""
        command = [sys.executable, "-m", "rnbench", "run", "suite.yaml", "--plugin=paced.py", "--out=out"]
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                [*command, *self.options],
                cwd=self.folder,
                env=os.environ | {"STUDY_MARK": self.mark},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait(self):
        """Wait for the command to end, and return its exit status."""
        return self.process.wait(TIMEOUT_SECONDS)

    def is_running(self):
        return self.process.poll() is None

    def holds_lock(self):
        """Tell whether the command has locked its results folder."""
        open_files = psutil.Process(self.process.pid).open_files()
        return any(file.path.endswith("out/.lock") for file in open_files)

    def output(self):
        """Return all that the latest command has printed."""
        return (self.folder / "output").read_text()

    def processes(self):
        """Return the command's process and all that it has started, including orphans."""
        marked = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("STUDY_MARK") == self.mark:
                    marked.append(process)
        return marked

    def events(self):
        """Return the events that paced.py has logged: one whenever a worker begins some fits or an epoch."""
        log = self.folder / "events.jsonl"
        if not log.exists():
            return []
        complete_lines = log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in complete_lines]

    def await_events(self, count):
        """Wait until so many more events have been logged."""
        wanted = len(self.events()) + count
        until(lambda: len(self.events()) >= wanted or not self.is_running())
        assert self.is_running(), f"the run ended too early:\n{self.output()}"

    def undisturbed(self):
        """Run the same study in this process, and return its results."""
        with mock.patch.dict(rnbench.registry._components):  # the next study registers the same names
            return rnbench.run(
                self.folder / "suite.yaml",
                plugins=[self.folder / "paced.py"],
                out=self.folder / "undisturbed",
                resources=rnbench.Resources(gpus=0, in_process=True),
                progress=False,
            )


def wait_for_random_moment(study, fault, rng):
    """Wait until training is under way. Three signals in ten come earlier, perhaps while Ray starts."""
    if fault in SIGNALS and rng.random() < 0.3:
        until(study.holds_lock)
        time.sleep(rng.uniform(0, 4))
    else:
        study.await_events(rng.randint(1, 5))
        time.sleep(rng.uniform(0, 0.3))
    assert study.is_running(), f"the run ended before the fault:\n{study.output()}"


def kill_worker_or_node(study, fault, nodes):
    """Kill the worker that logged the latest event, or its whole node, which a new node then replaces."""
    worker = psutil.Process(study.events()[-1]["pid"])
    if fault == "worker":
        worker.kill()
        return
    # A raylet is the Ray process that manages one node. It is the parent of that node's workers.
    nodes_by_raylet = {raylet_pid(node): node for node in nodes.cluster.worker_nodes}
    nodes.kill(nodes_by_raylet[worker.ppid()])
    nodes.add(cpus=1)


def stop_by_signal(study, fault):
    """Send a signal, check that the command stops cleanly, and return the seconds until all its processes are gone."""
    started = time.monotonic()
    if fault == "sigkill":
        os.kill(study.process.pid, SIGNALS[fault])
        expected_status = -signal.SIGKILL
    else:
        # A terminal sends Ctrl-C, and `timeout` sends SIGTERM, to the whole process group.
        os.killpg(study.process.pid, SIGNALS[fault])
        expected_status = INTERRUPTED_STATUS
    status = study.wait()
    until(lambda: not study.processes())
    seconds = time.monotonic() - started
    assert status == expected_status, study.output()
    assert "Traceback" not in study.output(), study.output()
    return seconds


def check_nothing_retrained(study, stored_at):
    """Check that no fit began after it was seen among the stored results. `stored_at` has that time, by its key."""
    for event in study.events():
        for key in event.get("fits", ()):
            if key in stored_at:
                assert event["time"] <= stored_at[key], "a finished fit was trained again"


def compare_with_undisturbed(study):
    """Check the results against an undisturbed run's, and return the largest relative difference in RMSE."""
    scores = rnbench.Results(study.out).scores
    expected = study.undisturbed().scores
    stored_ids = pd.read_parquet(study.out / "fits", columns=["fit_id"])["fit_id"]
    assert sorted(stored_ids) == sorted(set(expected["fit_id"])), "a fit was lost or doubled"
    exact_columns = ["fit_id", "part", "status", "steps"]  # a part is the training set or the test set
    pd.testing.assert_frame_equal(scores[exact_columns], expected[exact_columns])
    # These are half-written files and checkpoints.
    leftover_files = [*study.out.rglob("*.part"), *study.out.rglob("*.safetensors")]
    assert not leftover_files
    difference = (scores["rmse"] / expected["rmse"] - 1).abs().max()
    assert difference < MAX_RELATIVE_DIFFERENCE
    return difference


def survive(study, faults, seed, nodes=None):
    """Run a study to its end through a series of faults, and check the outcome.

    Args:
        study: A study that has not been started.
        faults: The faults in order, each "worker", "node" or a key of `SIGNALS`.
        seed: Selects the moments of the faults.
        nodes: The cluster, if a node is to be killed.

    Returns:
        The largest relative difference in RMSE from an undisturbed run, and (fault, seconds to stop) for each signal.
    """
    rng = random.Random(seed)
    stops = []
    stored_at = {}
    study.start()
    for fault in faults:
        wait_for_random_moment(study, fault, rng)
        if fault in SIGNALS:
            stops.append((fault, stop_by_signal(study, fault)))
        else:
            kill_worker_or_node(study, fault, nodes)
        stored_keys = Store(study.out).done_keys
        now = time.time()
        for key in stored_keys:
            stored_at.setdefault(key, now)
        if fault in SIGNALS:
            study.start()
    assert study.wait() == 0, study.output()
    assert "raylet" not in study.output(), study.output()  # Ray's internal messages must not reach the user
    check_nothing_retrained(study, stored_at)
    return compare_with_undisturbed(study), stops


def run_seed(seed):
    """Draw four faults, and return them with the outcome of `survive`. Every third seed runs on a cluster."""
    rng = random.Random(f"faults {seed}")
    with tempfile.TemporaryDirectory() as folder:
        if seed % 3 == 2:
            faults = rng.sample(["node", "node", "worker", rng.choice(list(SIGNALS))], 4)
            with loopback_cluster() as nodes:
                nodes.add(cpus=0)  # the head, which trains nothing and so is never killed
                nodes.add(cpus=1)
                nodes.add(cpus=1)
                with Study(Path(folder), f"--address={nodes.address}") as study:
                    return faults, *survive(study, faults, seed, nodes)
        faults = rng.sample(["worker", "sigkill", "ctrl-c", rng.choice(["worker", "sigterm"])], 4)
        with Study(Path(folder), "--cpus=2", "--gpus=0") as study:
            return faults, *survive(study, faults, seed)


def main():
    """Print a line for each study. Fail if any stop was too slow."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    graceful_stop_seconds = []
    for seed in range(options.first_seed, options.first_seed + options.studies):
        faults, difference, stops = run_seed(seed)
        times = ", ".join(f"{fault} {seconds:.1f} s" for fault, seconds in stops)
        print(f"seed {seed}: {', '.join(faults)}; scores differ by {difference:.1e}; stopped in: {times}", flush=True)
        graceful_stop_seconds += [seconds for fault, seconds in stops if fault != "sigkill"]
    slowest = max(graceful_stop_seconds, default=0)
    print(f"The slowest stop on Ctrl-C or SIGTERM took {slowest:.1f} s, of {MAX_STOP_SECONDS} s allowed.")
    sys.exit(slowest > MAX_STOP_SECONDS)


if __name__ == "__main__":
    main()
