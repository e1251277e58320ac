import numpy as np
import pytest

import rnbench
from benchmarks.speed.baseline import SIX
from rnbench.benchmark.planning.plan import make_plan
from rnbench.fits.jobs import make_jobs
from rnbench.registry.catalogue import suite_files
from tests.studies import write_suite


def keys(plan):
    return {fit.key for fit in plan.first_fits()}


@pytest.mark.parametrize(("suite", "rows", "steps"), [("afw", (80, 20, 2), 6000), ("einn", (210, 90), 4200)])
def test_the_papers_counts(suite, rows, steps):
    plan = make_plan(suite, models="cnn,ridge", splits=1)
    (data,) = plan.datasets.values()
    fits = {(cell.label.model, cell.label.protocol): cell.points[0].final for cell in plan.cells}
    assert tuple(map(len, fits["cnn", "paper"].protocol.divide(data).parts.values())) == rows
    assert fits["cnn", "grouped"].recipe.settings.steps(rows[0]) == steps
    assert len(fits["ridge", "grouped"].task(data).train) == len(data.y) - 4
    for fit in fits.values():
        assert fit.protocol.training_size(data)[0] == len(fit.task(data).train)
    for protocol in ("grouped", "paper"):
        np.testing.assert_array_equal(
            *(fits[model, protocol].protocol.divide(data).parts["test"].y for model in ("cnn", "ridge"))
        )


def test_every_built_in_suite_plans(small):
    for name in suite_files():
        assert make_plan(name, data=small).cells
    assert suite_files().keys() - {each.name for each in make_plan("all").suites} == {
        "all",
        "quick",
        "standard",
        "tuned",
    }


def test_tuned_gives_all_six_one_budget_beside_their_published_fits():
    plan = make_plan("tuned", splits=1)
    searched = [cell for cell in plan.cells if cell.search]
    assert sorted(cell.label.model for cell in searched) == sorted(SIX)
    assert len({(cell.search.budget, cell.points[0].final.recipe.settings.epochs) for cell in searched}) == 1
    assert {cell.points[0].final.key for cell in plan.cells if not cell.search} < keys(make_plan("einn", splits=1))


def test_standard_centres_the_built_in_networks_and_leaves_a_plugin_its_own_scaling(small):
    rnbench.model("plain")(lambda: None)
    rnbench.model("particular", scaling="channel")(lambda: None)
    fits = make_plan("standard", data=small, models="cnn,lstm,plain,particular", splits=1).first_fits()
    scalings = {fit.recipe.name: fit.recipe.resolved["scaling"] for fit in fits}
    assert scalings == {"cnn": "centred", "lstm": "centred", "plain": "line", "particular": "channel"}


def test_more_splits_only_add_fits():
    assert keys(make_plan("einn", splits=3)) < keys(make_plan("einn", splits=7))


@pytest.mark.parametrize("change", [{"seed": 1}, {"epochs": 3}, {"data": "sim-null"}])
def test_a_changed_input_changes_every_key(change):
    assert not keys(make_plan("quick", models="cnn")) & keys(make_plan("quick", models="cnn", **change))


def test_baselines_do_not_depend_on_the_networks_settings():
    assert keys(make_plan("quick", models="ridge", epochs=3)) == keys(make_plan("quick", models="ridge"))


def test_a_resume_keeps_its_stacks():
    plan = make_plan("einn", models="lstm,cnn")
    jobs = make_jobs(plan.first_fits(), plan.datasets)
    assert min(job.fit_batch_size for job in jobs) > 1
    done = {fit.key for job in jobs[::2] for fit in job.fits}
    assert make_jobs(plan.first_fits(), plan.datasets, done=done) == jobs[1::2]


def test_settings_layer_from_model_to_suite_to_entry_to_command(small, tmp_path):
    models = ["afw-cnn", {"model": "cnn", "settings": {"lr": 0.5, "epochs": 9, "filters": 3}}]
    plan = make_plan(write_suite(tmp_path, settings={"lr": 0.1}, models=models), data=small, splits=1, epochs=4)
    first, second = (fit.recipe for fit in plan.first_fits())
    assert (first.settings.optimizer, first.settings.lr, first.settings.epochs) == ("sgd", 0.1, 4)
    assert (second.settings.lr_decay, second.settings.lr, second.settings.epochs) == (0.9, 0.5, 4)
    assert second.options == {"filters": 3, "kernel": 3}


def test_a_learning_curve_keeps_the_test_builds_and_grows_the_training_ones(small, tmp_path):
    plan = make_plan(write_suite(tmp_path, models=["mean"], learning_curve=["mean"]), data=small, splits=1)
    splits = [fit.protocol.indices(small) for fit in plan.cells[0].points[0].learning]
    assert [len(set(small.group[train])) for train, _ in splits] == [4, 5, 6, 7, 8]
    assert all(set(splits[0][0]) <= set(train) and list(test) == list(splits[0][1]) for train, test in splits)
