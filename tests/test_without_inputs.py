"""Datasets that have design factors and conditions, but no input channel."""

from pathlib import Path

import numpy as np
import pytest

import rnbench
from rnbench import Dataset, InputError
from rnbench.data.families import has_families
from rnbench.fits.fit import Fit
from rnbench.fits.protocols import Split
from rnbench.fits.recipes import make_recipe
from rnbench.fits.suite import Suite
from rnbench.models.predictors import finite_predictions
from rnbench.preprocessing.suitability import check_trainable, notes
from tests.io.writing import PLAIN, wide, write
from tests.studies import held_out, run

FREQ = np.arange(20.0, 301.0, 10.0)
TYRE_EFFECTS_DB = {"A": 0.0, "B": 4.0, "C": -3.0}
SPEED_EFFECT_DB_PER_KMH = 0.1
CLASSICAL_MODELS = ["auto", "mean", "knn", "ridge", "ridge-per-line", "pls", "gp"]


def true_spectra(tyres, speeds):
    levels = np.array([TYRE_EFFECTS_DB[tyre] for tyre in tyres]) + SPEED_EFFECT_DB_PER_KMH * np.array(speeds)
    return 55 + 5 * np.sin(FREQ / 30) + levels[:, None]


def tyre_campaign(**changes):
    """Return twelve builds on three tyres, each driven at two speeds, with 0.3 dB of scatter."""
    tyres = np.repeat(list("ABC" * 4), 2)
    speeds = [50, 80] * 12
    arguments = {
        "y": true_spectra(tyres, speeds) + np.random.default_rng(0).normal(0, 0.3, (24, len(FREQ))),
        "freq": FREQ,
        "group": np.repeat([f"B{number}" for number in range(1, 13)], 2),
        "factors": {"Tyre": tyres},
        "conditions": {"speed [km/h]": speeds},
    }
    return Dataset(None, **(arguments | changes))


def new_builds(tyres, speeds):
    names = [f"N{number}" for number in range(len(tyres))]
    return Dataset(None, None, FREQ, names, factors={"Tyre": tyres}, conditions={"speed [km/h]": speeds})


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("tyres") / "tyres.model"
    rnbench.fit(tyre_campaign(), out=path)
    return path


def test_the_summary_says_what_there_is_to_predict_from():
    data = tyre_campaign()
    assert data.X.shape == (24, 0, len(FREQ))
    assert "12 builds, 2 conditions, no input channels, 1 design factor, 29 lines" in repr(data)
    assert data.rebuild().fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"factors": {"Tyre": ["A", "B"]}}, "Tyre has 2 samples, but y has 24"),
        ({"freq": FREQ[1:]}, "freq has 28 lines, but y has 29"),
        ({"channels": ["hub"]}, "channels describes inputs, but X has none"),
        ({"cross_spectra": np.ones((24, 1, 1, len(FREQ)), complex)}, "Cross-spectra need input channels"),
        (dict.fromkeys(["y", "group", "factors", "conditions"]), "There are no samples"),
    ],
)
def test_arguments_that_disagree_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        tyre_campaign(**changes)


@pytest.mark.parametrize("suffix", [".parquet", ".npz"])
@pytest.mark.parametrize("data", [tyre_campaign(), new_builds(["A", "B"], [50, 80])], ids=["measured", "new"])
def test_it_survives_a_file(tmp_path, data, suffix):
    path = tmp_path / f"data{suffix}"
    rnbench.save_dataset(data, path)
    loaded = rnbench.load_dataset(path)
    assert repr(loaded) == repr(data)
    assert loaded.factors == data.factors
    np.testing.assert_array_equal(loaded.spectra, data.spectra)
    assert rnbench.inspect(path)["name"].tolist()[-2:] == ["speed", "Tyre"]


def test_a_users_npz_file_needs_no_inputs_but_misspelt_ones_are_not_ignored(tmp_path):
    data = tyre_campaign()
    arrays = {"y": data.y, "freq": FREQ, "group": data.group, "factor: Tyre": data.factors["Tyre"]}
    np.savez(tmp_path / "tyres.npz", **arrays)
    assert rnbench.load_dataset(tmp_path / "tyres.npz").factors == data.factors
    np.savez(tmp_path / "misspelt.npz", x=data.Y, **arrays)
    with pytest.raises(InputError, match="lacks X"):
        rnbench.load_dataset(tmp_path / "misspelt.npz")


@pytest.mark.parametrize("microphones", [["Driver"], ["Driver", "Rear"]])
def test_microphones_and_a_build_sheet_lead_from_a_draft_to_a_prediction(cli, microphones):
    data = tyre_campaign()
    for row, speed in enumerate(data.conditions["speed [km/h]"]):
        columns = {f"{name} [dB SPL]": data.y[row] + index for index, name in enumerate(microphones)}
        write(Path(f"campaign/{data.group[row]}_{speed:g}kmh.csv"), wide(columns, FREQ))
    write(Path("campaign/builds.csv"), [["Build", "Tyre"], *zip(data.group[::2], "ABC" * 4, strict=True)])
    assert cli("inspect", "campaign", "--manifest", "tyres.yaml").exit_code == 0
    draft = Path("tyres.yaml").read_text()
    for convention, value in (PLAIN | {"window": "none", "window_correction": "energy"}).items():
        draft = draft.replace(f" {convention}: FILL_IN", f" {convention}: {value}")
    Path("tyres.yaml").write_text(draft)

    result = cli("import", "tyres.yaml", "--out", "tyres.parquet")
    assert result.exit_code == 0, result.output
    imported = rnbench.load_dataset("tyres.parquet")
    assert [target.name for target in imported.targets] == microphones
    assert not imported.channels
    assert "Overall levels" in Path("tyres.quality.html").read_text()

    write(Path("new.csv"), [["Build", "Tyre", "speed [km/h]"], ["N1", "A", 50], ["N2", "B", 50]])
    manifest = f"frequencies: {imported.freq.tolist()}\nbuild_sheet: new.csv\nfactors: Tyre\nconditions: speed [km/h]"
    levels = rnbench.predict(rnbench.fit(imported), write(Path("new.yaml"), manifest)).levels
    by_build = levels.groupby("group")["predicted"].mean()
    assert by_build["N2"] - by_build["N1"] == pytest.approx(TYRE_EFFECTS_DB["B"], abs=0.3)


def test_the_quality_checks_find_confounded_factors_and_copies():
    data = tyre_campaign(factors={"Tyre": np.repeat(list("ABC" * 4), 2), "Rim": np.repeat(list("XYZ" * 4), 2)})
    data.y[6] = data.y[0]
    copy, confounded = rnbench.check_quality(data).findings["message"]
    assert copy.startswith("Runs 0 and 6 hold the same spectrum")
    assert confounded.startswith("Tyre and Rim always change together")
    with pytest.raises(InputError, match="'0' and '6' are identical"):
        check_trainable(data)


def test_equal_levels_at_a_single_line_are_not_taken_for_copies():
    check_trainable(tyre_campaign(y=tyre_campaign().y[:, :1].round(1), freq=FREQ[:1]))


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (None, "no input channel, design factor or condition"),
        ({"Tyre": np.repeat(list("ABCDEFGHIJKL"), 2)}, "one build"),
    ],
)
def test_data_with_nothing_to_predict_from_is_refused_for_training(tmp_path, factors, message):
    data = tyre_campaign(factors=factors, conditions=None)
    with pytest.raises(InputError, match=f"nothing to predict from.*{message}"):
        rnbench.fit(data)
    with pytest.raises(InputError, match=f"nothing to predict from.*{message}"):
        run(tmp_path, data, models=["auto"])


def test_builds_on_the_same_tyre_are_split_by_name_and_a_note_says_what_that_means():
    data = tyre_campaign()
    np.testing.assert_array_equal(data.block, data.group)
    assert not has_families(data)
    assert notes(data)[0].startswith("The 12 builds have only 3 combinations of design factors")
    assert not notes(tyre_campaign(factors={"Pressure [bar]": np.linspace(2, 3, 12).repeat(2)}))


@pytest.mark.parametrize("protocol", ["grouped", "family", "forward"])
def test_no_split_divides_a_build(protocol):
    data = tyre_campaign(family=np.arange(24) // 6, date=np.datetime64("2026-01-01") + np.arange(24))
    recipe = make_recipe(Suite(name="splits"), "auto", {})
    for number in range(4):
        train, test = Fit(data.fingerprint, recipe, Split(protocol, number, seed=0)).protocol.indices(data)
        assert len(test)
        assert set(data.group[train]).isdisjoint(data.group[test])


def test_a_study_ranks_the_models_and_leaves_out_those_that_need_cross_spectra(tmp_path):
    results = run(tmp_path, tyre_campaign(), models=[*CLASSICAL_MODELS, "cnn", "afw-lstm", "otpa"])
    assert set(results.scores["status"]) == {"ok"}
    rmse = results.leaderboard().set_index("model")["rmse"]
    assert set(rmse.index) == {*CLASSICAL_MODELS, "cnn", "afw-lstm"}
    assert rmse["auto"] < 0.5 < 2 < rmse["mean"]
    assert "otpa was left out: it needs cross-spectra" in (results.folder / "report.html").read_text()


def test_scoring_from_design_parameters_only_gives_the_same_errors(tmp_path):
    measured = run(tmp_path, tyre_campaign(), "measured", models=["ridge"])
    design = run(tmp_path, tyre_campaign(), "design", models=["ridge"], inputs="design")
    np.testing.assert_allclose(held_out(design)["rmse"], held_out(measured)["rmse"])


@pytest.mark.parametrize("model", [*CLASSICAL_MODELS, "cnn", "afw-lstm"])
def test_a_training_set_in_which_no_tyre_recurs_can_still_be_trained_on(model):
    data = tyre_campaign(conditions=None).take(np.arange(6))
    recipe = make_recipe(Suite(name="few", settings={"epochs": 1, "augmentation": "none"}), model, {})
    fit = Fit(data.fingerprint, recipe, Split("grouped", 0, seed=0, holds_out=False))
    (result,) = recipe.learner.fit_to_completion([fit.task(data)])
    predicted = finite_predictions(result.predictor, data)
    np.testing.assert_allclose(predicted, predicted[:1].repeat(len(data), axis=0), rtol=1e-6)


def test_a_plugin_can_be_checked_on_it(tmp_path):
    source = "import rnbench\nfrom sklearn.linear_model import Ridge\nrnbench.estimator('mine')(Ridge())"
    assert rnbench.check(write(tmp_path / "mine.py", source), tyre_campaign())["passed"].all()


def test_a_saved_model_predicts_new_builds_from_their_factors(model_file):
    spectra = rnbench.predict(model_file, new_builds(["B", "C"], [80, 50])).spectra
    np.testing.assert_allclose(spectra["predicted"], true_spectra(["B", "C"], [80, 50]).ravel(), atol=0.6)
    assert not spectra["trained_on"].any()
    assert not spectra["outside_range"].any()
    assert rnbench.inspect(model_file)["name"].tolist() == ["target", "speed", "Tyre"]


def test_a_new_tyre_is_flagged_and_gets_a_wider_interval(model_file):
    prediction = rnbench.predict(model_file, new_builds(["A", "Z"], [50, 50]))
    assert prediction.outside[["sample", "channel"]].to_numpy().tolist() == [["1", "Tyre"]]
    widths = (prediction.levels["high"] - prediction.levels["low"]).groupby(prediction.levels["group"]).mean()
    assert widths["N1"] > 5 * widths["N0"]


def test_training_runs_are_recognised_by_their_targets_or_by_their_builds_names(model_file):
    renamed = tyre_campaign(group=np.repeat(list("abcdefghijkl"), 2))
    assert rnbench.predict(model_file, renamed).levels["trained_on"].all()
    assert not rnbench.predict(model_file, renamed.without_target()).levels["trained_on"].any()
    assert rnbench.predict(model_file, tyre_campaign(y=None)).levels["trained_on"].all()


def test_channels_are_ignored_if_the_model_has_none_and_needed_if_it_has_some(model_file, small):
    data = new_builds(["A"], [50])
    with_channels = data.rebuild(X=np.full((1, 2, len(FREQ)), 100.0), channels=None)
    assert rnbench.predict(model_file, with_channels).levels.equals(rnbench.predict(model_file, data).levels)
    with pytest.raises(InputError, match="has no input channels, and the model needs 3"):
        rnbench.predict(rnbench.fit(small, "mean"), Dataset(None, None, small.freq, ["N1"]))
