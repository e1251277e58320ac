"""A plugin that makes a small study last without using the CPU, checkpoint often, and log what it trains."""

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
PAUSE = 0.25


@rnbench.model("paced-cnn")
def paced_cnn(channels, lines):
    return convolutional.cnn(channels, lines, filters=4, kernel=3)


@rnbench.estimator("paced-ridge")
class PacedRidge:
    def fit(self, X, y):
        self.ridge = Ridge().fit(X.reshape(len(X), -1), y)

    def predict(self, X):
        return self.ridge.predict(X.reshape(len(X), -1))


def log(**event):
    with LOG.open("a") as file:
        file.write(json.dumps({"pid": os.getpid(), "time": time.time(), **event}) + "\n")
    time.sleep(PAUSE)


def train_and_score(fits, *arguments, original=worker._train_and_score):
    log(fits=[fit.key for fit in fits])
    return original(fits, *arguments)


def meet():
    """With a file `together` that holds a number, wait until so many workers have a stack in hand at once."""
    together = LOG.with_name("together")
    LOG.with_name(f"{os.getpid()}.here").touch()
    while together.exists() and len(list(LOG.parent.glob("*.here"))) < int(together.read_text()):
        time.sleep(0.05)


def train_epoch(trainer, original=Trainer.train_epoch):
    meet()
    log(epoch=trainer.epoch, card=os.environ.get("CUDA_VISIBLE_DEVICES"), raylet=os.getppid())
    original(trainer)


if "RAY_RAYLET_PID" in os.environ:  # in workers only
    worker._train_and_score, Trainer.train_epoch = train_and_score, train_epoch
    worker.CHECKPOINT_SECONDS = worker.PROGRESS_SECONDS = 0.4
