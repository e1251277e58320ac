from dataclasses import replace

import numpy as np
import pytest

import rnbench
from rnbench.benchmark.planning.plan import make_plan
from rnbench.data.splits import grouped_split
from rnbench.models.predictors import predictions
from rnbench.training.early_stopping import EarlyStopping
from tests.benchmark.planning.test_leakage import before_and_after
from tests.messy import campaign, without
from tests.studies import TINY, held_out, run

STOPS = {"early_stopping": 2, "epochs": 40, "lr": 0.02, "scaling": "centred"}


@pytest.mark.parametrize("augmentation", ["mixup", "none"])
def test_stopping_builds_are_training_builds_of_which_nothing_trains(augmentation):
    data = campaign(builds=12)
    data = data.rebuild(family=[name[-1] for name in data.group], date=np.datetime64("2020") + np.arange(48) // 4)
    models = ["cnn", {"model": "cnn", "variant": "stops", "settings": {"early_stopping": True}}]
    suite = {"models": models, "settings": {"augmentation": augmentation}}
    cells = make_plan(
        suite | {"protocols": dict.fromkeys(["grouped", "family", "forward", "paper"], 2)}, data=data
    ).cells
    for plain, fit in zip(*(cells[:8], cells[8:]), strict=True):
        whole, (fit,) = plain.points[0].final.protocol.divide(data), [point.final for point in fit.points]
        task, test = fit.task(data), fit.protocol.divide(data).parts["test"]
        trained, stopping, tested = (set(data.group[rows.parents].flat) for rows in (task.train, task.validation, test))
        np.testing.assert_array_equal(test.Y, whole.parts["test"].Y)
        assert fit.protocol.training_size(data)[0] == len(task.train) and fit.recipe.settings.early_stopping == 20
        assert all(set(pair) - trained for pair in data.group[task.validation.parents])
        if fit.split.protocol != "paper":
            assert not (stopping & trained or stopping & tested)
            assert set(data.group[task.scaled_on.parents].flat) == trained


def test_a_test_build_cannot_move_the_stop(small):
    test = grouped_split(small.group, 0, seed=0)[1]
    both = before_and_after(small, test, 0, models=["cnn", "lstm"], settings=STOPS)
    before, after = (tables[0].query("part == 'train'")[["steps", "rmse", "train_builds"]] for tables in both)
    assert before.equals(after) and (before["steps"] < 40 * 3).all() and set(before["train_builds"]) == {6}


def test_copies_for_several_targets_stop_apart_and_a_fit_that_diverges_fails(tmp_path):
    import torch

    @rnbench.model("one-target")
    def one_target(channels, lines):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * lines, lines))

    data = without(campaign(builds=10), range(0, 40, 7), [3, 7])
    wild = {"model": "afw-cnn", "settings": {"lr": 1e20}}
    scores = held_out(run(tmp_path, data, models=["one-target", wild], settings=TINY["settings"] | STOPS))
    assert scores.groupby("model")["status"].agg(lambda own: set(own.str[:8])).tolist() == [{"diverged"}, {"ok"}]


def stopping_task(model, data):
    [cell] = make_plan(TINY | {"models": [model], "protocols": {"grouped": 1}, "settings": STOPS}, data=data).cells
    return cell.points[0].final.task(data)


def with_gaps(runs, rows, channels):
    """Mark spectra as missing. Unlike `without`, this keeps the categories that these runs do not have."""
    spectra = runs.spectra
    spectra[np.ix_(rows, channels)] = np.nan
    return runs.with_spectra(spectra)


@pytest.mark.parametrize("channels", [[7], [3, 4, 5]], ids=["microphone", "sensors"])
def test_the_stopping_error_is_the_test_error_of_the_stopping_runs_also_with_gaps(monkeypatch, channels):
    """A missing target is not scored, and a missing input is not estimated from the targets."""
    errors = []
    record_epoch = EarlyStopping.record_epoch

    def record_error(self, epoch, error):
        errors.append(error.item())
        record_epoch(self, epoch, error)

    monkeypatch.setattr(EarlyStopping, "record_epoch", record_error)
    task = stopping_task("cnn", campaign(builds=10))
    validation = with_gaps(task.validation, [0, 1, 2], channels)
    [trained] = task.recipe.learner.fit_to_completion([replace(task, validation=validation)])
    residuals = predictions(trained.predictor, validation) - validation.Y
    assert min(errors) == pytest.approx(np.nanmean(residuals**2), rel=1e-4)


def test_a_submodel_whose_target_no_stopping_run_has_trains_for_all_epochs():
    import torch

    @rnbench.model("one-target")
    def one_target(channels, lines):
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(channels * lines, lines))

    task = stopping_task("one-target", campaign(builds=10))
    validation = with_gaps(task.validation, range(len(task.validation)), [7])
    stopped, never_stopped = (
        task.recipe.learner.fit_to_completion([replace(task, validation=rows)])[0] for rows in (validation, None)
    )
    assert stopped.steps < never_stopped.steps
    rear_spectra = [predictions(result.predictor, task.train)[:, 1] for result in (stopped, never_stopped)]
    np.testing.assert_array_equal(*rear_spectra)


def test_a_saved_model_has_the_new_settings(small, tmp_path):
    settings = STOPS | {"optimizer": "adamw", "weight_decay": 0.1, "gate": "diagonal", "hidden": 8}
    fitted = rnbench.fit(small, "afw-lstm", settings=settings, out=tmp_path / "model")
    errors = rnbench.load_model(tmp_path / "model").errors.loc["spectrum"]
    assert errors["rmse"] < 0.5 * errors["mean_rmse"]
    saved, fresh = (rnbench.predict(model, small).spectra for model in (tmp_path / "model", fitted))
    assert saved.equals(fresh)
