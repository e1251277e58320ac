"""`rnbench run --prior`: what is trained, that the prior only ever trains, and what is reported.

Prior data is that of other vehicles, and a source is one dataset of it. A build is one prototype, and has one row here.
A fit is one model trained on one split of the new vehicle's builds. A plan lists a suite's fits: each of its cells is
one model on one split, and has a point for each setting to try, whose `final` fit is tested. `TINY` is a suite with
five splits and two epochs.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import rnbench
from rnbench import Channel, Dataset, registry
from rnbench.benchmark.execution.bundle import write_bundle
from rnbench.benchmark.planning.plan import make_plan
from rnbench.benchmark.results.prior_effects import equivalent_builds
from rnbench.data.splits import grouped_split
from rnbench.fits.jobs import make_jobs
from rnbench.models.contract import Placement
from rnbench.models.predictors import predictions
from rnbench.registry.catalogue import TRANSFER_VERSION
from rnbench.reporting.wandb.contents import PublishableResults
from rnbench.simulator import CoupledCampaign
from rnbench.utils.errors import InputError
from tests.messy import campaign, without
from tests.studies import HERE, TINY, held_out, run, write_suite

FREQ = np.arange(20.0, 275.0, 15.0)
CHANNELS = [Channel(f"part {index}", unit="dB re 1 N/m") for index in range(8)]
# The change in dB at each line for 1 dB more stiffness of each part, [parts, lines].
EFFECTS = np.random.default_rng(0).normal(size=(len(CHANNELS), len(FREQ)))


def vehicle(seed, builds, effects=EFFECTS, name="old"):
    """Return builds whose spectra are linear in eight parts. Each vehicle has its own mean spectrum."""
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(builds, len(CHANNELS)))
    y = rng.normal(60, 5, len(FREQ)) + design @ effects + rng.normal(0, 0.2, (builds, len(FREQ)))
    X = 120 + design[..., None].repeat(len(FREQ), axis=2)
    return Dataset(X, y, FREQ, np.arange(builds), channels=CHANNELS, name=name)


NEW = vehicle(1, 10, name="new")
OLD = vehicle(2, 40)


def fits_of(prior, data=NEW, **suite):
    """Return the final fits of the entries with prior data, or of all entries if there is none."""
    plan = make_plan(TINY | {"models": ["ridge"]} | suite, data=data, prior=prior)
    return [cell.points[0].final for cell in plan.cells if cell.points[0].final.priors or not prior]


def train(fit, data=NEW):
    [trained] = fit.recipe.learner.fit_to_completion([fit.task(data)])
    return trained.predictor


def mean_error(fits, data=NEW):
    tests = [fit.divide(data).parts["test"] for fit in fits]
    errors = [predictions(train(fit, data), test) - test.Y for fit, test in zip(fits, tests, strict=True)]
    return np.sqrt(np.mean(np.concatenate(errors) ** 2))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    models = ["mean", "ridge", {"model": "knn", "variant": "near"}]
    old = OLD.rebuild(conditions={"secret road": ["a", "b"] * 20})
    return run(tmp_path_factory.mktemp("prior"), NEW, overrides={"prior": [old]}, models=models)


def test_each_model_is_compared_with_itself_without_the_prior(results):
    effects = results.prior_effects().set_index("model")
    assert effects["verdict"][["mean", "ridge"]].tolist() == ["equivalent", "better"]
    assert effects["variant"]["knn"] == "near"
    ridge = effects.loc["ridge"]
    # The noise is 0.2 dB, and eight builds cannot identify eight effects and the mean.
    assert ridge["rmse_with"] < 0.3 and ridge["rmse_without"] > 1
    assert ridge["ci_low"] < ridge["difference"] < ridge["ci_high"] < 0
    assert ridge["difference"] == pytest.approx(ridge["rmse_with"] - ridge["rmse_without"])
    assert set(held_out(results)["train_builds"]) == {8} and set(results.predictions["sample"]) == set(NEW.sample)


def test_the_learning_curves_show_the_builds_that_were_saved(results):
    curves = results.prior_curves().set_index(["model", "train_builds"])
    assert curves.loc["ridge"].index.tolist() == [2, 3, 4, 5, 6, 7, 8]
    assert curves.loc[("ridge", 4), ["reading", "builds_without", "builds_saved"]].tolist() == ["more than", 8, 4]


@pytest.mark.parametrize(
    ("errors", "error", "expected"),
    [
        ([3, 2, 1], 1.5, ("about", 6)),
        ([3, 2, 1], 3, ("about", 2)),
        ([3, 2, 1], 0.9, ("more than", 8)),
        ([3, 2, 1], 3.1, ("fewer than", 2)),
        ([3, 1.5, 2.5], 2.5, ("about", 3)),  # The last two points are pooled to 2.
        ([2, 2.1, 1.95], 1, ("unreadable", pytest.approx(np.nan, nan_ok=True))),
    ],
)
def test_builds_are_read_off_a_curve_and_never_extrapolated(errors, error, expected):
    assert equivalent_builds(np.array([2.0, 4, 8]), np.array(errors, dtype=float), error) == expected


def test_the_page_the_exports_and_wandb_have_the_comparison(results):
    page = (results.folder / "report.html").read_text()
    assert "Does the prior data help" in page and "The prior lowers the error of ridge" in page
    assert "secret road" in page and 'id="ablations"' not in page
    tables = rnbench.report_tables(results.folder)
    assert tables["tiny-prior-grouped"].set_index("Model")["Verdict"]["ridge"] == "better"
    assert "more than 8" in tables["tiny-builds-saved"]["Builds needed without the prior"].tolist()
    study = PublishableResults(results.folder)
    assert {"prior_effects", "prior_curves"} <= study.extra_tables.keys()
    configs = {series.name: series.config for series in study.series}
    assert "prior" in configs["ridge (with prior)"] and "prior" not in configs["ridge"]
    assert "secret" not in json.dumps(configs)


def test_a_misleading_source_gets_no_weight_beside_a_good_one():
    misleading = vehicle(3, 40, -EFFECTS)
    assert mean_error(fits_of([misleading])) < 1.05 * mean_error(fits_of([]))
    assert mean_error(fits_of([misleading, OLD])) < 0.3


def test_lines_that_a_source_lacks_are_predicted_as_without_it():
    narrow = OLD.rebuild(X=OLD.X[..., :9], y=OLD.y[:, :9], freq=FREQ[:9])
    alone, stacked = (predictions(train(fits_of(prior)[0]), NEW)[:, 0] for prior in ([], [narrow]))
    np.testing.assert_array_equal(alone[:, 9:], stacked[:, 9:])
    assert np.abs(stacked - NEW.y)[:, :9].max() < 1 < np.abs(alone - NEW.y)[:, :9].max()


def test_a_pretrained_network_is_better_and_trains_alike_in_a_batch():
    suite = {"models": ["cnn"], "rows": {"train": 64}, "settings": {"epochs": 15, "scaling": "centred"}}
    fits = fits_of([OLD], **suite)
    assert mean_error(fits) < 0.7 * mean_error(fits_of([], **suite))
    [job] = make_jobs(fits, {fits[0].dataset_fingerprint: NEW})
    assert job.fit_batch_size > 1
    together = fits[0].recipe.learner.fit_to_completion([fit.task(NEW) for fit in fits])[3]
    assert (together.path, together.steps) == ("numba", 2 * 15 * 7)
    np.testing.assert_allclose(predictions(together.predictor, NEW), predictions(train(fits[3]), NEW), atol=0.01)


@pytest.mark.parametrize("model", ["einn", "afw-lstm"])
@pytest.mark.parametrize("epochs_done", [2, 3, 4])
def test_training_resumes_exactly_in_either_stage(model, epochs_done):
    fits = fits_of([OLD], models=[model], settings={"epochs": 3, "early_stopping": 5})[:2]
    learner = fits[0].recipe.learner
    tasks = [fit.task(NEW) for fit in fits]
    interrupted = learner.fit(tasks, Placement())
    checkpoint = [next(interrupted) for _ in range(epochs_done)][-1].checkpoint()
    interrupted.close()

    resumed = learner.fit(tasks, Placement(), checkpoint)
    shares = [next(resumed).share for _ in range(6 - epochs_done)]
    assert shares == pytest.approx(np.arange(epochs_done + 1, 7) / 6)
    with pytest.raises(StopIteration) as end:
        next(resumed)
    for actual, expected in zip(end.value.value, learner.fit_to_completion(tasks), strict=True):
        np.testing.assert_array_equal(predictions(actual.predictor, NEW), predictions(expected.predictor, NEW))


def test_altering_a_test_build_changes_nothing_that_was_trained_with_a_prior():
    """The source lacks a part and some lines, so that its tables must be completed when it is matched."""
    source = OLD.rebuild(X=OLD.X[:, 1:, :12], y=OLD.y[:, :12], freq=FREQ[:12], channels=CHANNELS[1:])
    test_row = grouped_split(NEW.block, 0, 0)[1][0]
    noise = np.random.default_rng(0).normal(0, 10, NEW.spectra.shape) * (np.arange(10) == test_row)[:, None, None]
    altered = NEW.with_spectra(NEW.spectra + noise).rebuild()
    suite = {"models": [model.name for model in registry.registered(registry.Model)], "protocols": {"grouped": 1}}
    before, after = (fits_of([source], data, **suite) for data in (NEW, altered))
    assert len(before) == 14
    for first, second in zip(before, after, strict=True):
        assert first.prior_key == second.prior_key
        expected = predictions(train(first), NEW)
        np.testing.assert_array_equal(predictions(train(second, altered), NEW), expected, err_msg=first.recipe.name)


def test_a_test_builds_gaps_and_covariates_change_no_fit_with_a_prior():
    """This covers two microphones, early stopping, and the fits that score a grid or form a learning curve."""
    data = without(campaign(0, builds=10), range(0, 40, 7), [3, 7])
    test_rows = grouped_split(data.block, 0, 0)[1]
    is_test = np.isin(np.arange(len(data)), test_rows)
    speeds, roads, tyres, pressures = map(np.array, (*data.conditions.values(), *data.factors.values()))
    altered = without(data.with_spectra(data.spectra + 9 * is_test[:, None, None]), test_rows, [0, 4, 6]).rebuild(
        conditions={"speed [km/h]": np.where(is_test, 133, speeds), "road": np.where(is_test, "asphalt", roads)},
        factors={"Tyre": np.where(is_test, "AA", tyres), "Pressure [bar]": np.where(is_test, np.nan, pressures)},
    )
    network = {"model": "cnn", "grid": {"lr": [0.01, 0.1]}, "settings": {"early_stopping": 1}}
    suite = TINY | {"models": ["ridge", network], "protocols": {"grouped": 1}}

    def predictions_of_every_fit(new):
        plan = make_plan(suite, data=new, prior=without(campaign(1, builds=6), range(0, 24, 5), [4, 6]))
        points = [cell.points[0] for cell in plan.cells if cell.points[0].final.priors]
        fits = [fit for point in points for fit in (point.final, *point.trials, point.learning[2])]
        return [predictions(train(fit, new), new)[~is_test] for fit in fits]

    before = predictions_of_every_fit(data)
    assert len(before) == 2 + 5
    np.testing.assert_allclose(predictions_of_every_fit(altered), before, rtol=1e-6)


def test_no_row_of_a_prior_is_scored_or_stops_the_training():
    suite = {"models": [{"model": "cnn", "grid": {"lr": [0.01, 0.1]}}], "settings": {"early_stopping": 1}}
    plan = make_plan(TINY | suite | {"protocols": {"grouped": 1}}, data=NEW, prior=OLD)
    fits = [fit for cell in plan.cells for point in cell.points for fit in (point.final, *point.trials)]
    fits = [fit for fit in fits if fit.priors]
    assert len(fits) == 2 * (1 + 3)
    new_spectra = {spectrum.tobytes() for spectrum in NEW.y}
    for fit in fits:
        division = fit.divide(NEW)
        for rows in (division.parts["test"], division.stopping, division.baseline_rows):
            assert len(rows) and {spectrum.tobytes() for spectrum in rows.y} <= new_spectra


def test_a_search_early_stopping_and_design_inputs_work_with_a_prior(tmp_path):
    searched = {"model": "cnn", "search": {"trials": 2, "searcher": "random", "lr": {"log": [0.001, 0.1]}}}
    fields = {"settings": {"epochs": 2, "early_stopping": 1}, "protocols": {"grouped": 1}, "inputs": "design"}
    results = run(tmp_path, NEW, overrides={"prior": OLD}, models=[searched], **fields)
    assert results.failures.empty and set(results.learning["status"]) == {"ok"}
    assert results.prior_curves()["train_builds"].min() == 2


def test_a_prior_finds_no_signal_in_null_data():
    null = vehicle(4, 20, np.zeros_like(EFFECTS), name="null")
    mean = mean_error(fits_of([], null, models=["mean"]), null)
    assert 0.97 * mean < mean_error(fits_of([OLD], null), null) < 1.05 * mean


def test_a_prior_with_the_new_vehicles_runs_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="holds runs of the new vehicle"):
        run(tmp_path, NEW, overrides={"prior": NEW.take(np.arange(3))}, models=["ridge"])
    assert not (tmp_path / "out").exists()


def test_a_key_covers_the_prior_but_not_its_name_or_order():
    def key(*prior):
        return fits_of(list(prior))[0].key

    other = vehicle(3, 5)
    assert len({key(), key(OLD), key(other), key(OLD, other), key(OLD.rebuild(y=OLD.y + 0.01))}) == 5
    assert key(OLD, other) == key(other, OLD.rebuild(name="renamed"))


def test_results_with_a_prior_change_only_with_their_version():
    """If an error changes, raise `TRANSFER_VERSION`, so that users' stored fits are not mixed with new ones."""
    errors = {model: mean_error(fits_of([OLD], models=[model])[:1]) for model in ("ridge", "cnn")}
    assert (TRANSFER_VERSION, errors) == (1, pytest.approx({"ridge": 0.21164, "cnn": 2.72927}, rel=1e-3))


def test_fits_without_the_prior_keep_their_keys_and_are_not_trained_again(tmp_path):
    stored = set(run(tmp_path, NEW, models=["ridge"]).scores["fit_id"])
    table = rnbench.dry_run(tmp_path / "tiny.yaml", data=NEW, prior=OLD, out=tmp_path / "out", resources=HERE)
    assert (table["fits"] - table["to_train"]).tolist() == [len(stored), 0]
    assert table["seconds"][1] > 3 * table["seconds"][0]


def test_every_protocol_and_a_users_model_work_with_gaps_conditions_and_a_missing_microphone(tmp_path):
    new = without(campaign(0, builds=10), range(0, 40, 7), [3, 7])
    new = new.rebuild(family=[f"F{int(build) // 2}" for build in np.unique(new.group, return_inverse=True)[1]])
    new = new.rebuild(date=np.datetime64("2026-01-01") + np.unique(new.group, return_inverse=True)[1])
    old = campaign(1, builds=4).of_target(1).rebuild(factors=None)
    protocols = dict.fromkeys(["grouped", "family", "forward", "paper"], 1)
    suite = TINY | {"protocols": protocols, "models": ["cnn", Ridge()], "data": new, "prior": old}
    results = rnbench.run(suite, out=tmp_path / "out", resources=HERE, progress=False)
    assert results.failures.empty
    effects = results.prior_effects()
    assert len(effects) == 8 and effects[["rmse_without", "rmse_with"]].notna().all(axis=None)
    assert (effects.query("protocol == 'paper'")["verdict"] == "").all()


def test_the_default_and_the_path_models_work_from_five_builds():
    car = CoupledCampaign(seed=2)
    new, old = (source.dataset(range(5)) for source in (car, car.related()))
    suite = {"models": ["auto", "paths", "otpa"], "protocols": {"grouped": 1}}
    plan = make_plan(suite, data=new, prior=old)
    [data] = plan.datasets.values()
    for cell in plan.cells:
        fit = cell.points[0].learning[0]
        assert fit.split.builds == 2 and np.isfinite(predictions(train(fit, data), data)).all()

    [planned] = make_plan(suite, data=new, prior=car.related().cae(5)).suites
    assert [entry.model for entry in planned.models if entry.variant] == ["auto"]
    assert "paths was not trained with the prior data: it needs cross-spectra" in planned.note


@pytest.mark.parametrize(
    ("prior", "models", "message"),
    [
        (OLD.take(np.arange(1)), ["ridge"], "has one build"),
        (OLD.rebuild(X=None, channels=None), ["ridge"], "no sensor, part, condition or design factor in common"),
        (OLD, [{"model": "ridge", "variant": "with prior"}], "Rename it"),
    ],
)
def test_what_cannot_be_compared_is_refused(prior, models, message):
    with pytest.raises(InputError, match=message):
        fits_of([prior], models=models)


def test_a_cluster_plans_the_same_fits(tmp_path):
    source = OLD.rebuild(X=OLD.X[:, 1:], channels=CHANNELS[1:])
    plan = make_plan(TINY | {"models": ["ridge", "cnn"]}, data=NEW, prior=[source, vehicle(3, 5)])
    write_bundle(tmp_path, plan, [], [])
    remote = make_plan(tmp_path / "study" / "study.yaml")
    assert [fit.key for fit in remote.fits()] == [fit.key for fit in plan.fits()]


def test_a_cluster_does_not_repeat_the_note_on_a_model_that_cannot_use_the_prior(tmp_path):
    car = CoupledCampaign(seed=2)
    plan = make_plan({"models": ["ridge", "otpa"]}, data=car.dataset(range(5)), prior=car.related().cae(3))
    write_bundle(tmp_path, plan, [], [])
    [remote] = make_plan(tmp_path / "study" / "study.yaml").suites
    assert remote.note.count("otpa was not trained") == 1


def test_results_from_before_the_option_have_empty_tables():
    for folder in (Path(__file__).parents[1] / "stored").glob("v*/results"):
        results = rnbench.Results(folder)
        assert len(results.leaderboard()) and results.prior_effects().empty and results.prior_curves().empty


def test_the_command_takes_the_prior_from_the_suite_or_the_option(cli, tmp_path):
    (tmp_path / "suites").mkdir()
    for path, dataset in {"new": NEW, "suites/old": OLD, "other": vehicle(3, 5)}.items():
        rnbench.save_dataset(dataset, tmp_path / f"{path}.parquet")
    suite = write_suite(tmp_path / "suites", models=["ridge"], prior="old.parquet")
    arguments = ["run", suite, "--data", "new.parquet", "--in-process", "--gpus", 0, "--out", "out"]
    output = cli(*arguments).output
    assert "The prior data is old (40 builds)" in output and "without the prior to match 4 builds with it" in output
    first = pd.read_parquet(tmp_path / "out" / "scores.parquet")
    assert "The prior data is other (5 builds)." in cli(*arguments, "--prior", "other.parquet").output
    assert "Training" not in cli(*arguments).output
    pd.testing.assert_frame_equal(first, pd.read_parquet(tmp_path / "out" / "scores.parquet"))
