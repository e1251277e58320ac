"""An rnbench plugin that makes a small study slow and observable, so that faults.py can interrupt it.

It registers two cheap models. In Ray's workers it also makes checkpoints frequent, and logs an event and sleeps before
each fit batch (the fits that are trained together) and each epoch. faults.py copies this file into the study's folder,
so the log is written there.
"""

import json
import os
import time
from pathlib import Path

from sklearn.linear_model import Ridge

import rnbench
from rnbench.benchmark.execution import worker
from rnbench.models.networks import convolutional
from rnbench.training.trainer import Trainer

LOG = Path(__file__).with_name("events.jsonl")
PAUSE_SECONDS = 0.25  # after each event; makes the study last without using the CPU
REPORT_SECONDS = 0.4  # between checkpoints and progress reports, so about every second epoch


@rnbench.model("paced-cnn")
def paced_cnn(channels, lines):
    """Build the built-in `cnn` at a tiny size."""
    return convolutional.cnn(channels, lines, filters=4, kernel=3)


@rnbench.estimator("paced-ridge")
class PacedRidge:
    """Ridge regression on the flattened spectra."""

    def fit(self, X, y):
        self.ridge = Ridge().fit(X.reshape(len(X), -1), y)

    def predict(self, X):
        return self.ridge.predict(X.reshape(len(X), -1))


def log_and_pause(**event):
    """Append an event to the log, with the process id and the time, and then sleep."""
    with LOG.open("a") as file:
        file.write(json.dumps({"pid": os.getpid(), "time": time.time(), **event}) + "\n")
    time.sleep(PAUSE_SECONDS)


def wait_for_other_workers():
    """Act as a barrier: if the file `together` holds a number, wait until so many workers have begun to train."""
    # The cluster tests write that file, to show that several workers train at the same time.
    barrier_file = LOG.with_name("together")
    LOG.with_name(f"{os.getpid()}.here").touch()
    while barrier_file.exists():
        arrived = len(list(LOG.parent.glob("*.here")))
        if arrived >= int(barrier_file.read_text()):
            return
        time.sleep(0.05)


def train_and_score(fits, *arguments, original=worker._train_and_score):
    """Log the keys of a fit batch, and then train it as usual."""
    log_and_pause(fits=[fit.key for fit in fits])
    return original(fits, *arguments)


def train_epoch(trainer, original=Trainer.train_epoch):
    """Log an epoch with its GPU and its node (the parent process), and then train it as usual."""
    wait_for_other_workers()
    log_and_pause(epoch=trainer.epoch, card=os.environ.get("CUDA_VISIBLE_DEVICES"), raylet=os.getppid())
    original(trainer)


if "RAY_RAYLET_PID" in os.environ:  # in workers only
    worker._train_and_score = train_and_score
    Trainer.train_epoch = train_epoch
    worker.CHECKPOINT_SECONDS = REPORT_SECONDS
    worker.PROGRESS_SECONDS = REPORT_SECONDS
