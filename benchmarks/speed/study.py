"""Time a whole study from start to finish, in rnbench and in plain PyTorch under Ray Tune.

The study trains the six networks on the simulated data of the suite `einn`. The wall-clock times include starting Ray.
rnbench runs with two workers and with one, and plain PyTorch with two.

    python -m benchmarks.speed.study [--splits 10]
"""

import argparse
import tempfile
import time

import torch

import rnbench
from benchmarks.speed import sides
from benchmarks.speed.baseline import SIX
from rnbench.benchmark.metrics import rmse
from rnbench.benchmark.planning.plan import make_plan
from rnbench.runtime.session import local_ray


def plain_study(overrides, cpus):
    """Start Ray as rnbench does, and call `plain_trials` in its driver process."""
    with local_ray(cpus, 0) as session:
        session.call("benchmarks.speed.study:plain_trials", overrides)


def plain_trials(overrides):
    """Train every fit in plain PyTorch as one trial of Ray Tune, with actors reused."""
    plan = make_plan("einn", **overrides)
    (dataset,) = plan.datasets.values()
    fits = plan.first_fits()

    def trial(config):
        torch.set_num_threads(1)
        fit = fits[config["fit"]]
        trainer, network = sides.plain_trainer(fit, dataset)
        for _ in range(fit.recipe.settings.epochs):
            trainer.train_epoch()
        test = fit.protocol.divide(dataset).parts["test"]
        return {"rmse": rmse(test.y, network.predict(test))}

    with tempfile.TemporaryDirectory() as storage:
        from ray import tune

        results = tune.Tuner(
            trial,
            param_space={"fit": tune.grid_search(range(len(fits)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
    if results.errors:
        raise results.errors[0]


def rnbench_study(overrides, cpus):
    """Run the study with rnbench, and return the mean seconds that a worker spent training."""
    resources = rnbench.Resources(cpus=cpus, gpus=0)
    with tempfile.TemporaryDirectory() as out:
        results = rnbench.run("einn", out=out, resources=resources, progress=False, **overrides)
        return results.scores.drop_duplicates("fit_id")["train_seconds"].sum() / cpus


def time_study(label, run_study, overrides, cpus):
    """Print and return a study's wall-clock seconds. If it reports its training time, print the overhead too."""
    started = time.perf_counter()
    training_seconds = run_study(overrides, cpus)
    seconds = time.perf_counter() - started
    line = f"{label}: {seconds:.1f} s"
    if training_seconds:
        line += f", {1 - training_seconds / seconds:.1%} of it not training"
    print(line, flush=True)
    return seconds


def main():
    """Time the three studies, and print the speed-ups."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--splits", type=int, default=10)
    overrides = {"models": SIX, "protocol": "grouped", "splits": parser.parse_args().splits}
    two_workers = time_study("rnbench, two workers", rnbench_study, overrides, cpus=2)
    one_worker = time_study("rnbench, one worker", rnbench_study, overrides, cpus=1)
    plain = time_study("plain PyTorch under Ray Tune, two workers", plain_study, overrides, cpus=2)
    print(
        f"Two workers over one: {one_worker / two_workers:.2f}x. "
        f"rnbench over plain PyTorch: {plain / two_workers:.2f}x."
    )


if __name__ == "__main__":
    main()
