from dataclasses import replace

import pytest
import torch

from rnbench.benchmark.execution import devices, worker
from rnbench.benchmark.planning.plan import make_plan
from rnbench.fits.jobs import make_jobs
from rnbench.training.trainer import Trainer
from tests.studies import write_suite


@pytest.fixture
def job_of(small, tmp_path):
    def make(model):
        plan = make_plan(write_suite(tmp_path, models=[model]), data=small, epochs=4)
        (job,) = make_jobs(plan.first_fits(), plan.datasets)
        return replace(job, fit_batch_size=5)

    return make


@pytest.fixture
def epochs(monkeypatch):
    """Every epoch that is trained is listed, and checkpointed."""
    trained, train_epoch = [], Trainer.train_epoch
    monkeypatch.setattr(Trainer, "train_epoch", lambda trainer: (trained.append(trainer.epoch), train_epoch(trainer)))
    monkeypatch.setattr(worker, "CHECKPOINT_SECONDS", 0)
    return trained


def scores(updates):
    return [record.test_rmse for update in updates for record in update.records]


@pytest.mark.parametrize("model", ["einn", "afw-lstm", "afw-cnn"])
def test_a_stack_carries_on_from_its_checkpoint_to_the_very_same_scores(job_of, small, epochs, model):
    job = job_of(model)
    whole = list(worker.run_job(job, small))
    epochs.clear()
    assert scores(worker.run_job(replace(job, checkpoints=whole[1].checkpoints), small)) == scores(whole)
    assert epochs == [2, 3]


@pytest.mark.parametrize("harm", ["cut short", "one bit flipped", "of a wider stack"])
def test_a_checkpoint_that_is_not_right_is_ignored(job_of, small, epochs, harm):
    job = job_of("cnn")
    whole = list(worker.run_job(job, small))
    ((key, content),) = whole[1].checkpoints.items()
    if harm == "cut short":
        content = content[:-100]
    elif harm == "one bit flipped":
        content = content[:-100] + bytes([content[-100] ^ 1]) + content[-99:]
    fits = job.fits[:3] if harm == "of a wider stack" else job.fits
    epochs.clear()
    assert scores(worker.run_job(job.subset(fits, {key: content}), small)) == pytest.approx(scores(whole)[: len(fits)])
    assert epochs == [0, 1, 2, 3]


def test_a_stack_that_runs_out_of_memory_is_halved(job_of, small, monkeypatch):
    job, widths, step = job_of("cnn"), [], Trainer.step
    expected = scores(worker.run_job(job, small))

    def cramped(trainer, batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        widths.append(len(batch))
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", cramped)
    assert scores(worker.run_job(job, small)) == pytest.approx(expected, rel=1e-4)
    assert set(widths) == {1, 2}


def test_a_job_for_a_gpu_never_falls_back_to_the_cpu(job_of, small, epochs, monkeypatch):
    monkeypatch.setattr(devices, "gpus", list)
    (update,) = worker.run_job(replace(job_of("cnn"), on_gpu=True), small)
    assert ["PyTorch finds none" in record.status for record in update.records] == [True] * 5
    assert not epochs
