"""One contract behind `run` and `fit`, whatever kind a model is."""

import json
from dataclasses import replace

import numpy as np
import pytest
import threadpoolctl
import torch
from sklearn.linear_model import Ridge

import rnbench
from rnbench import Channel, Dataset, InputError, registry
from rnbench.benchmark.execution import devices, worker
from rnbench.benchmark.planning.plan import make_plan
from rnbench.fits.jobs import make_jobs
from rnbench.models.contract import Placement
from rnbench.models.predictors import predictions
from rnbench.utils.errors import ModelError
from tests.estimators import Mean
from tests.messy import campaign, without
from tests.studies import HERE, TINY, held_out, run

BUILT_IN = [model.name for model in registry.registered(registry.Model) if model.cross_spectra != "needed"]


class Noisy(Mean):
    def predict(self, X):
        return super().predict(X) + self.shift

    def fit(self, X, y):
        self.shift = np.random.normal()
        super().fit(X, y)


@pytest.mark.parametrize("name", [*BUILT_IN, "noisy", "regressor", "module"])
def test_the_same_fit_gives_the_same_predictions_through_run_and_fit(small, tmp_path, name):
    rnbench.estimator("noisy")(Noisy)
    rnbench.estimator("regressor")(Ridge)
    rnbench.model("module")(lambda channels: torch.nn.Sequential(torch.nn.Conv1d(channels, 1, 1), torch.nn.Flatten()))
    options = {"data": small, "models": [name], "splits": 5, "epochs": 1, "seed": 3}
    ran = rnbench.run("standard", out=tmp_path, resources=HERE, progress=False, **options)
    settings = {"epochs": 1} if "epochs" in ran.provenance.plan[0].settings else {}
    errors = np.stack(ran.predictions["y_pred"]) - np.stack(ran.predictions["y_true"])
    np.testing.assert_array_equal(
        rnbench.fit(small, name, settings=settings, seed=3).driven.held_out.spectra[:, 0], errors
    )


@pytest.mark.parametrize("name", ["auto", "ridge", "ridge-per-line", "gp", "knn", "cnn"])
@pytest.mark.parametrize(("unit", "scatter"), [("dB re 1 N/m", 0.1), ("dB re 1 N/m", 10), ("N/mm", 1), ("", 1)])
def test_a_part_that_barely_varies_does_no_more_harm_than_one_that_never_does(small, name, unit, scatter):
    def error(scatter):
        stiffness = (1200 + scatter * np.random.default_rng(0).normal(size=10)).round(1)
        stiffness[3] = 1700
        values = stiffness if unit == "N/mm" else 20 * np.log10(1e3 * stiffness)
        X = np.concatenate([small.X, np.broadcast_to(values.repeat(2)[:, None, None], (20, 1, 17))], axis=1)
        data = Dataset(
            X, small.y, small.freq, small.group, channels=[*"abc", Channel("mount", unit=unit, quantity="x")]
        )
        return rnbench.fit(data, name, settings={"epochs": 3} if name == "cnn" else {}).errors["rmse"].iloc[0]

    assert error(scatter) < 1.25 * error(0)


def test_an_estimator_may_ask_for_a_gpu(small, monkeypatch):
    told = []

    @rnbench.estimator("wants", gpu=True)
    def wants(device="unset"):
        told.append(device)
        return Mean()

    plan = make_plan("standard", data=small, models=["wants", "mean"], splits=1)
    monkeypatch.setattr(devices, "gpus", lambda: [devices.Device("cuda", "card", 2**30)])
    monkeypatch.setattr(devices, "release", lambda device: None)
    for cards in ([2**30], []):
        jobs = make_jobs(plan.first_fits(), plan.datasets, gpu_memories=cards)
        assert {job.fits[0].recipe.name for job in jobs if job.on_gpu} == ({"wants"} if cards else set())
        assert all(record.ok for job in jobs for update in worker.run_job(job, small) for record in update.records)
    assert told == ["cuda", "cpu"]


def test_every_command_computes_on_one_thread(small, tmp_path):
    threads = []

    @rnbench.estimator("watcher")
    class Watcher(Mean):
        def predict(self, X):
            threads.extend(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
            return super().predict(X)

        def fit(self, X, y):
            super().fit(X, y)
            self.predict(X)

    with threadpoolctl.threadpool_limits(2):
        rnbench.predict(rnbench.fit(small, "watcher"), small)
        run(tmp_path, small, models=["watcher"])
    assert set(threads) == {1}


def test_fit_and_check_refuse_what_would_not_fit_in_memory(small, tmp_path):
    with pytest.raises(InputError, match="GB of memory"):
        rnbench.fit(small, "lstm", settings={"hidden": 100_000})
    source = "import rnbench, torch\nrnbench.model('huge')(lambda: torch.nn.Linear(10**6, 10**6))"
    (tmp_path / "huge.py").write_text(source)
    with pytest.raises(InputError, match="GB of memory"):
        rnbench.check(tmp_path / "huge.py")


def test_resolved_settings_are_stored(small, tmp_path):
    rnbench.estimator("mine")(lambda depth=3, seed=0: Mean())
    results = run(tmp_path, small, models=["afw-cnn", {"model": "einn", "grid": {"filters": [2, 3]}}, "mine"])
    afw, einn, mine = (row["settings"] for row in json.loads((results.folder / "provenance.json").read_text())["plan"])
    assert {"optimizer": "sgd", "lr": 0.001, "dropout": 0.4, "epochs": 2}.items() <= afw.items()
    assert {"lr_decay": 0.9, "loss": "einn", "filters": [2, 3]}.items() <= einn.items()
    assert mine == {"augmentation": "none", "depth": 3}
    assert set(held_out(results)["status"]) == {"ok"}


@pytest.mark.parametrize("name", ["auto", "ridge-per-line"])
def test_data_in_which_everything_varies_little_is_still_learnt(small, name):
    channels = [Channel(name, unit="dB") for name in "abc"]
    faint = Dataset(100 + small.X / 50, 60 + small.y / 50, small.freq, small.group, channels=channels)
    errors = rnbench.fit(faint, name).errors.iloc[0]
    assert errors["rmse"] < 0.1 * errors["mean_rmse"]


def tasks_of(data, model, prior=(), **settings):
    """Return the tasks of the last two splits of a tiny study, with the prior data if there is any."""
    plan = make_plan(TINY | {"models": [model], "settings": settings}, data=data, prior=list(prior))
    return [cell.points[0].final.task(data) for cell in plan.cells[-2:]]


def resume(tasks, checkpoint):
    """Train to the end, and return each report of progress with its checkpoint, and the predictors."""
    training = tasks[0].recipe.learner.fit(tasks, Placement(), checkpoint)
    reports = []
    while True:
        try:
            progress = next(training)
        except StopIteration as end:
            return reports, [result.predictor for result in end.value]
        reports.append((progress.share, progress.checkpoint()))


@pytest.mark.parametrize("has_prior", [False, True])
@pytest.mark.parametrize("settings", [{"epochs": 3}, {"epochs": 9, "early_stopping": 1, "lr": 0.1}])
def test_a_resumed_fit_does_not_train_its_finished_submodels_again(settings, has_prior):
    @rnbench.model("one-target")
    def one_target(channels, lines):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * lines, lines))

    data = campaign(builds=10)
    tasks = tasks_of(data, "one-target", [campaign(1, builds=4)] * has_prior, **settings)[:1]
    reports, [expected] = resume(tasks, None)
    shares = [share for share, _ in reports]
    first_of_second_target = next(index for index, share in enumerate(shares) if share > 0.5)

    for index in (0, first_of_second_target - 1, first_of_second_target):
        later_reports, [resumed] = resume(tasks, reports[index][1])
        assert [share for share, _ in later_reports] == shares[index + 1 :]
        np.testing.assert_array_equal(predictions(resumed, data), predictions(expected, data))

    # The checkpoint of a resumed fit still holds the submodel that had finished before it.
    reports_after_two_stops, _ = resume(tasks, later_reports[0][1])
    assert [share for share, _ in reports_after_two_stops] == shares[index + 2 :]
    reports_after_damage, _ = resume(tasks, reports[index][1][:-100])
    assert [share for share, _ in reports_after_damage] == shares


@pytest.mark.parametrize("model", ["ridge", "cnn"])
def test_a_target_that_no_training_build_has_is_not_invented(model):
    task, _ = tasks_of(campaign(builds=10), model, epochs=1)
    train = without(task.train, range(len(task.train)), [7])
    with pytest.raises(ModelError, match="no training build has the target 'rear'"):
        task.recipe.learner.fit_to_completion([replace(task, train=train, scaled_on=train)])
