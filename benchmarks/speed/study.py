"""One whole study, start to finish, beside plain PyTorch under Ray Tune: `python -m benchmarks.speed.study`."""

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


def plain_study(study, cpus):
    with local_ray(cpus, 0) as session:
        session.call("benchmarks.speed.study:plain_trials", study)


def plain_trials(study):
    """One trial for each fit, with actors reused."""
    plan = make_plan("einn", **study)
    (dataset,), fits = plan.datasets.values(), plan.first_fits()

    def trial(config):
        torch.set_num_threads(1)
        fit = fits[config["fit"]]
        side, network = sides.plain(fit, dataset)
        for _ in range(fit.recipe.settings.epochs):
            side.train_epoch()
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


def own_study(study, cpus):
    """Returns the seconds that a worker spent training, on average."""
    with tempfile.TemporaryDirectory() as out:
        results = rnbench.run("einn", out=out, resources=rnbench.Resources(cpus=cpus, gpus=0), progress=False, **study)
        return results.scores.drop_duplicates("fit_id")["train_seconds"].sum() / cpus


def timed(name, function, *arguments):
    started = time.perf_counter()
    training = function(*arguments)
    seconds = time.perf_counter() - started
    print(
        f"{name}: {seconds:.1f} s" + (f", {1 - training / seconds:.1%} of it not training" if training else ""),
        flush=True,
    )
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=10)
    study = {"models": SIX, "protocol": "grouped", "splits": parser.parse_args().splits}
    two = timed("rnbench, two workers", own_study, study, 2)
    one = timed("rnbench, one worker", own_study, study, 1)
    plain = timed("plain PyTorch under Ray Tune, two workers", plain_study, study, 2)
    print(f"Two workers over one: {one / two:.2f}x. rnbench over plain PyTorch: {plain / two:.2f}x.")
