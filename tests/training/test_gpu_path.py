"""What guards training on a GPU, tested without one. `test_agreement.py` has the numbers of the Triton kernels."""

import contextlib
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from benchmarks.speed.baseline import SIX
from rnbench.reporting.verdicts import conclusion_sentences
from rnbench.training import cuda_graphs, kernel_validation
from rnbench.training.kernel_validation import make_gpu_trainer
from tests.studies import run
from tests.training.small_fits import TRITON_DEVICE, make_fit, needs_triton, outputs, train, trainer_of

SHAPE = (3, 2, 4)


@pytest.fixture(autouse=True)
def nothing_proven(monkeypatch):
    monkeypatch.setattr(kernel_validation, "_problems_by_configuration", {})


def proven(name, **settings):
    return train([make_fit(name, 0, SHAPE, batch=2, **settings)], 1, factory=make_gpu_trainer, device=TRITON_DEVICE)


def plain(name):
    return train([make_fit(name, 0, SHAPE, batch=2)], 1, compiled=False, device=TRITON_DEVICE)


@needs_triton
def test_steps_are_short_and_their_kernels_compile_without_spills(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command, root = [sys.executable, "-m", "benchmarks.speed.launches", "einn"], Path(__file__).parents[2]
    done = subprocess.run(command, capture_output=True, text=True, cwd=root, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(
        word in done.stdout
        for word in (
            "sm_80",
            "sm_90",
            "_forward_kernel",
            "_backward_kernel",
            "_dropout_kernel",
            "_update_kernel",
            "_einn_kernel",
        )
    )


@needs_triton
@pytest.mark.parametrize("name", SIX)
def test_right_kernels_are_used_and_their_test_leaves_no_trace(name):
    trainer = proven(name)
    assert (trainer.path, trainer.fallback) == ("triton", "")
    assert_close(outputs(trainer), outputs(plain(name)), rtol=1e-4, atol=1e-4)


@needs_triton
def test_a_step_is_tested_once_and_a_diverging_fit_is_not_held_against_it(monkeypatch):
    assert proven("afw-cnn", lr=1e30).path == "triton"
    monkeypatch.setattr(kernel_validation, "_find_kernel_problem", lambda *arguments: "tested again")
    assert proven("afw-cnn").path == "triton"
    assert proven("cnn").fallback == "tested again"


@needs_triton
@pytest.mark.parametrize(
    ("name", "module", "kernel", "tensor"),
    [
        ("lstm", "lstm", "_forward_kernel", 0),
        ("lstm", "lstm", "_backward_kernel", 0),
        ("afw-cnn", "pointwise", "_dropout_kernel", 0),
        ("cnn", "pointwise", "_update_kernel", 2),
        ("einn", "einn", "_einn_kernel", 0),
        ("einn", "einn", "_einn_kernel", 1),
    ],
)
def test_a_kernel_that_is_off_by_a_hundredth_gives_no_result(monkeypatch, name, module, kernel, tensor):
    kernel = getattr(pytest.importorskip(f"rnbench.training.backends.triton.{module}"), kernel)
    run = kernel.run

    def wrong(*arguments, **options):
        run(*arguments, **options)
        arguments[tensor].mul_(1.01)

    monkeypatch.setattr(kernel, "run", wrong)
    trainer = proven(name)
    assert (trainer.path, trainer.fallback) == ("torch", "the Triton kernels differed from plain PyTorch")
    assert torch.equal(outputs(trainer), outputs(plain(name)))


@needs_triton
def test_training_goes_on_when_a_kernel_cannot_be_built(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("Failed to find C compiler. Please specify via CC environment variable.")

    monkeypatch.setattr("rnbench.training.backends.triton.lstm._launch", fail)
    trainer = proven("lstm")
    assert trainer.fallback == "the Triton kernels could not run (RuntimeError: Failed to find C compiler)"
    assert torch.equal(outputs(trainer), outputs(plain("lstm")))


def test_without_triton_the_plain_path_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    trainer = proven("lstm")
    assert (trainer.path, trainer.fallback) == ("torch", "")


def test_training_goes_on_when_graph_capture_fails(monkeypatch):
    class Stream:
        def wait_stream(self, other):
            pass

    @contextlib.contextmanager
    def broken_capture(*arguments, **options):
        collecting.append(gc.isenabled())
        for weight in trainer.network.weights:
            weight.grad = torch.ones_like(weight)
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        yield

    fakes = {"Stream": Stream, "current_stream": Stream, "stream": contextlib.nullcontext, "CUDAGraph": object}
    for name, fake in (fakes | {"graph": broken_capture}).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    trainer, collecting = trainer_of([make_fit("cnn", 0, SHAPE)], compiled=False), []
    trainer.graphed_steps = {3: cuda_graphs.GraphedStep(trainer.network.weights)}
    for _ in range(6):
        trainer.train_epoch()
    assert torch.equal(outputs(trainer), outputs(train([make_fit("cnn", 0, SHAPE)], 6, compiled=False)))
    assert trainer.path == "torch"
    assert trainer.fallback == "a CUDA graph could not be captured (OutOfMemoryError: CUDA out of memory)"
    assert collecting == [False] and gc.isenabled()


@needs_triton
def test_the_path_is_recorded_and_a_fallback_is_told(small, tmp_path, monkeypatch):
    options = {"protocols": {"grouped": 2}, "settings": {"epochs": 1}}
    assert "slower path" not in " ".join(
        conclusion_sentences(run(tmp_path, small, models=["cnn", "mean"], **options))["tiny"]
    )
    monkeypatch.setattr("rnbench.models.adapters.batched_training.Trainer", make_gpu_trainer)
    monkeypatch.setattr(kernel_validation, "_find_kernel_problem", lambda *arguments: "a kernel was wrong")
    results = run(tmp_path, small, models=["cnn", "mean", "afw-cnn"], **options)
    used = [(use.path, use.fallback, use.fits) for use in results.provenance.training_paths]
    assert used == [("numba", "", 2), ("torch", "a kernel was wrong", 2)]
    assert (
        "2 fits took a slower path to the same results, because a kernel was wrong."
        in conclusion_sentences(results)["tiny"][-1]
    )
