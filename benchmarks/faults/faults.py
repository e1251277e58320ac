"""Strikes `rnbench run` with seeded faults at random moments, and compares its scores with an undisturbed run's.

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
from benchmarks.faults.nodes import loopback_cluster
from rnbench.benchmark.results.store import Store

SIGNALS = {"ctrl-c": signal.SIGINT, "sigterm": signal.SIGTERM, "sigkill": signal.SIGKILL}
STOP_SECONDS, PATIENCE = 10, 300
SUITE = {
    "data": "data.npz",
    "protocols": {"grouped": 20},
    "rows": {"train": 24, "test": 8},
    "settings": {"epochs": 16, "batch": 8},
    "models": ["paced-cnn", "paced-ridge"],
}


def until(condition, pause=0.05):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it hangs"
        time.sleep(pause)
    return value


class Study:
    """A small study in `folder`, run by the real command with `options`."""

    def __init__(self, folder, *options, **suite):
        self.folder, self.options, self.out = folder, options, folder / "out"
        self.mark, self.process = uuid.uuid4().hex, None
        rng = np.random.default_rng(0)
        X = rng.normal(size=(10, 3, 17))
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
        return self.process.wait(PATIENCE)

    def output(self):
        return (self.folder / "output").read_text()

    def processes(self):
        """The command, and all that it has started, orphans too."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] if process.environ().get("STUDY_MARK") == self.mark else []
        return found

    def events(self):
        log = self.folder / "events.jsonl"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    def await_events(self, count):
        """Until workers have begun so many more fits or epochs."""
        seen = len(self.events())
        until(lambda: len(self.events()) >= seen + count or self.process.poll() is not None)
        assert self.process.poll() is None, f"the run ended too early:\n{self.output()}"

    def undisturbed(self):
        here = rnbench.Resources(gpus=0, in_process=True)
        suite, plugins = self.folder / "suite.yaml", [self.folder / "paced.py"]
        with mock.patch.dict(rnbench.registry._components):  # the next study registers the same names
            return rnbench.run(suite, plugins=plugins, out=self.folder / "undisturbed", resources=here, progress=False)


def strike(study, fault, rng, nodes):
    """Returns the seconds that the run took to stop, if the fault was one that stops it."""
    if fault in SIGNALS and rng.random() < 0.3:  # perhaps while Ray starts
        until(lambda: any(file.path.endswith("out/.lock") for file in psutil.Process(study.process.pid).open_files()))
        time.sleep(rng.uniform(0, 4))
    else:
        study.await_events(rng.randint(1, 5))
        time.sleep(rng.uniform(0, 0.3))
    assert study.process.poll() is None, f"the run ended before the fault:\n{study.output()}"
    if fault not in SIGNALS:
        victim = psutil.Process(study.events()[-1]["pid"])
        if fault == "worker":
            victim.kill()
        else:
            raylets = {node.all_processes["raylet"][0].process.pid: node for node in nodes.cluster.worker_nodes}
            nodes.kill(raylets[victim.ppid()])
            nodes.add(cpus=1)
        return None
    began = time.monotonic()
    # A terminal sends Ctrl-C, and `timeout` SIGTERM, to the whole process group.
    (os.kill if fault == "sigkill" else os.killpg)(study.process.pid, SIGNALS[fault])
    status = study.wait()
    until(lambda: not study.processes())
    seconds = time.monotonic() - began
    assert status == (-signal.SIGKILL if fault == "sigkill" else 130), study.output()
    assert "Traceback" not in study.output(), study.output()
    return seconds


def survive(study, faults, seed, nodes=None):
    """Checks the outcome. Returns the largest relative difference in a score, and each stop's seconds."""
    rng, stops, stored_by = random.Random(seed), [], {}
    study.start()
    for fault in faults:
        seconds = strike(study, fault, rng, nodes)
        stored_by = dict.fromkeys(Store(study.out).done_keys, time.time()) | stored_by
        if seconds is not None:
            stops.append((fault, seconds))
            study.start()
    assert study.wait() == 0, study.output()
    assert "raylet" not in study.output(), study.output()

    begun = [(key, event["time"]) for event in study.events() for key in event.get("fits", ())]
    assert not [key for key, at in begun if at > stored_by.get(key, at)], "a finished fit was trained again"
    scores, expected = rnbench.Results(study.out).scores, study.undisturbed().scores
    stored = pd.read_parquet(study.out / "fits", columns=["fit_id"])["fit_id"]
    assert sorted(stored) == sorted(set(expected["fit_id"])), "a fit was lost or doubled"
    exact = ["fit_id", "part", "status", "steps"]
    pd.testing.assert_frame_equal(scores[exact], expected[exact])
    assert not [*study.out.rglob("*.part"), *study.out.rglob("*.safetensors")]
    difference = (scores["rmse"] / expected["rmse"] - 1).abs().max()
    assert difference < 1e-3
    return difference, stops


def one_study(seed):
    """Every third runs on a cluster, where nodes can die too."""
    rng = random.Random(f"faults {seed}")
    with tempfile.TemporaryDirectory() as folder:
        if seed % 3 == 2:
            faults = rng.sample(["node", "node", "worker", rng.choice(list(SIGNALS))], 4)
            with loopback_cluster() as nodes:
                for cpus in (0, 1, 1):
                    nodes.add(cpus)
                with Study(Path(folder), f"--address={nodes.address}") as study:
                    return faults, *survive(study, faults, seed, nodes)
        faults = rng.sample(["worker", "sigkill", "ctrl-c", rng.choice(["worker", "sigterm"])], 4)
        with Study(Path(folder), "--cpus=2", "--gpus=0") as study:
            return faults, *survive(study, faults, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    slowest = 0
    for seed in range(given.first_seed, given.first_seed + given.studies):
        faults, difference, stops = one_study(seed)
        timed = ", ".join(f"{fault} {seconds:.1f} s" for fault, seconds in stops)
        print(f"seed {seed}: {', '.join(faults)}; scores differ by {difference:.1e}; stopped in: {timed}", flush=True)
        slowest = max([slowest, *(seconds for fault, seconds in stops if fault != "sigkill")])
    print(f"The slowest stop on Ctrl-C or SIGTERM took {slowest:.1f} s, of {STOP_SECONDS} s allowed.")
    sys.exit(slowest > STOP_SECONDS)
