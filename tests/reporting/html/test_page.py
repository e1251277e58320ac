import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.signal import find_peaks

import rnbench
from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.comparisons import intervals
from rnbench.reporting.conclusions import report, report_tables
from rnbench.reporting.html import viewer
from rnbench.reporting.html.charts import Axis, LegendEntry, dot_plot, peak_preserving_indices
from rnbench.reporting.html.labels import shorten
from rnbench.reporting.html.report import predictions
from rnbench.reporting.html.styles import Style, model_styles
from rnbench.reporting.html.weightings import views_of
from tests import studies

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning:rnbench.reporting")


@pytest.fixture(scope="module")
def tables(full):
    return report_tables(full.folder)


def mean_score(results, metric, model, protocol="grouped", part="test", variant=""):
    chosen = "model == @model and protocol == @protocol and part == @part and variant == @variant"
    if (protocol, part) == ("grouped", "test"):
        return pytest.approx(intervals(results, metric).set_index(["model", "variant"])["mean"][model, variant])
    return pytest.approx(results.scores.query(chosen)[metric].mean())


def text_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def sections(folder):
    return set(re.findall(r'<section id="(\w+)"', text_of(folder)))


def choices(folder):
    return json.loads(re.search(r'(?s)id="viewer-.*?application/json">(.*?)</script>', text_of(folder))[1])


def variation(small, y=None, freq=None, **fields):
    lines = slice(None if freq is None else len(freq))
    freq, y = small.freq if freq is None else freq, small.y if y is None else y
    return rnbench.Dataset(small.X[..., lines], y[:, lines], freq, small.group, **fields)


def test_verdicts_read_from_row_to_column(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2, 6))
    data = rnbench.Dataset(X, 60 + 3 * X[:, 0], np.arange(6), np.arange(40))
    results = studies.run(tmp_path, data, models=["mean", "ridge"])
    (pair,) = report_tables(results.folder)["tiny-pairs"].to_dict("records")
    assert (pair["Model"], pair["Against"], pair["RMSE, dB verdict"]) == ("ridge", "mean", "better")
    assert pair["RMSE, dB difference"] == pytest.approx(-np.ptp(results.leaderboard()["rmse"]))
    assert pair["RMSE, dB from"] < pair["RMSE, dB difference"] < pair["RMSE, dB to"] < 0
    matrix = json.loads(re.search(r'(?s)id="chart-tiny-pairs".*?json">(.*?)</script>', text_of(results.folder))[1])
    assert {(cell["row"], cell["brief"]) for cell in matrix["datasets"]["cells"]} == {(0, "▲"), (1, "▼")}
    assert list(report_tables(results.folder)["tiny-leaderboard"]["Against the leader"]) == ["leads", "worse"]


def test_each_protocol_has_its_own_columns(full, tables):
    row = tables["tiny-protocols"].set_index("Model").loc["ridge"]
    assert row["paper (leaks) RMSE, dB"] == mean_score(full, "rmse", "ridge", "paper")
    assert row["grouped R²"] == mean_score(full, "r2", "ridge")


def test_the_papers_figures_stand_beside_ours(full, tables, hostile_name):
    einn = tables["published-einn"].set_index(["Model", "Source"])
    assert list(einn.loc["einn", "published, other data"]) == [1.1, 2.0, 0.8, 1.0, 1.3, 2.2, 0.7, 1.0]
    assert einn.loc["cnn", "here, paper (leaks)"]["Training MPE, %"] == mean_score(full, "mpe", "cnn", "paper", "train")
    assert list(tables["published-afw"]["Test RMSE, dB"])[::2] == [1.76, mean_score(full, "rmse", "afw-cnn")]
    without = list(tables["published-mixup"]["Without Mixup Test MRE, %"])
    assert without[::2] == [2.32, mean_score(full, "mre", "einn", variant=hostile_name)]


def test_an_ablation_is_the_changed_model_less_the_full_one(full, tables, hostile_name):
    row = tables["tiny-ablations"].set_index("Change").loc[hostile_name]
    assert len(tables["tiny-ablations"]) == 2  # cnn has settings of its own, so it is not einn less two terms
    assert row["RMSE before, dB"] == mean_score(full, "rmse", "einn")
    assert row["RMSE after, dB"] == mean_score(full, "rmse", "einn", variant=hostile_name)
    assert row["RMSE change, dB"] == pytest.approx(row["RMSE after, dB"] - row["RMSE before, dB"])
    assert row["95 % interval from"] < row["RMSE change, dB"] < row["95 % interval to"]


def test_the_grid_counts_choices_and_failures(full, tables):
    grid, trials = tables["tiny-grid-cnn-grouped"], full.grid.query("protocol == 'grouped'")
    assert grid["RMSE, dB"][1] == pytest.approx(trials.query("lr == 0.001 and filters == 4")["rmse"].mean())
    assert list(grid["Failed"]) == [0, 0, 10, 10] and grid["Times chosen"][:2].sum() == 5
    assert tables["failures"]["Fits"].sum() == len(full.failures) == 22


def test_a_grid_point_that_fails_on_its_hardest_splits_does_not_look_best(tmp_path, small):
    models = [{"model": "cnn", "grid": {"filters": [2, 4]}}]
    results = studies.run(tmp_path, small, models=models, protocols={"grouped": 1}, inner_splits=3)
    grid = results.grid.sort_values(["point", "inner_split"])
    grid["rmse"] = [1.0, 2.0, 3.0, 1.5, np.nan, np.nan]
    grid["status"] = ["ok"] * 4 + ["diverged"] * 2
    grid["chosen"] = grid["point"] == 0
    parquet.write(results.folder / "grid.parquet", grid)

    table = report_tables(results.folder)["tiny-grid-cnn-grouped"]
    assert list(table["Failed"]) == [0, 2]
    assert list(table["RMSE, dB"]) == pytest.approx([2.0, np.nan], nan_ok=True)
    report(results.folder)
    assert "A point at which any fit failed has no RMSE." in text_of(results.folder)


def test_a_search_lists_what_each_split_chose(full, tables):
    trials = full.grid.query("variant == 'searched' and protocol == 'grouped'")
    table, chosen = tables["tiny-search-grouped"], trials.query("chosen").groupby("split")
    assert list(table["Setting lr"].astype(float)) == pytest.approx(list(chosen["lr"].first()), rel=0.005)
    assert list(table["RMSE chosen, dB"]) == pytest.approx(list(chosen["rmse"].mean()))
    start = trials.query("point == 0").groupby("split")["rmse"].mean()
    assert list(table["RMSE at the start, dB"]) == pytest.approx(list(start))


def test_a_network_stands_beside_its_centred_variant_and_ridge(tmp_path, small):
    models = ["ridge", "cnn", {"model": "cnn", "variant": "centred", "settings": {"scaling": "centred"}}]
    results = studies.run(tmp_path, small, models=models, settings={"epochs": 2, "scaling": "channel"})
    table = report_tables(results.folder)["small-networks"]
    assert list(table["Model"] + " " + table["Version"]) == ["cnn as published", "cnn centred", "ridge "]
    scores = [mean_score(results, "rmse", model, variant=own) for model, own in (("cnn", ""), ("cnn", "centred"))]
    assert list(table["RMSE, dB"][:2]) == scores
    against_ridge = results.leaderboard().set_index(["model", "variant"])["verdict"]["cnn"][["", "centred"]]
    assert list(table["Against ridge"]) == [*against_ridge, ""] and against_ridge[""] == "worse"


def test_a_network_with_another_scaling_is_not_called_published(full, tables):
    scaling = next(row.settings["scaling"] for row in full.provenance.plan if row.model == "afw-cnn")
    (table,) = (table for name, table in tables.items() if name.endswith("-networks"))
    assert scaling != "channel" and list(table["Version"]) == ["as in its suite", "searched", ""]


def test_the_error_before_a_build_is_driven_stands_beside_the_rmse(tmp_path, small, monkeypatch):
    folder = studies.run(tmp_path, small, models=["mean", "ridge"]).folder
    scores, board = pd.read_parquet(folder / "scores.parquet"), rnbench.Results(folder).leaderboard()
    parquet.write(folder / "scores.parquet", scores.drop(columns="by_build").assign(design_rmse=1.0))
    monkeypatch.setattr(rnbench.Results, "leaderboard", lambda _: board.assign(design_rmse=[7.0, 8.0]))
    table = report_tables(folder)["tiny-leaderboard"]
    assert list(table["RMSE before it is driven, dB"]) == [7, 8] and table["RMSE once driven, dB"].max() < 7


def test_peak_errors_are_predicted_less_measured(full, tables):
    errors = []
    for row in full.predictions.query("protocol == 'grouped' and model == 'ridge'").itertuples():
        errors += list((row.y_pred - row.y_true)[find_peaks(row.y_true, distance=5)[0]])
    median = tables["tiny-peaks"].set_index("Model").loc["ridge", "Predicted less measured median, dB"]
    assert median == pytest.approx(np.median(errors))


def test_paper_alone_ranks_nothing_and_says_that_it_leaks(tmp_path, small):
    folder = studies.run(tmp_path, small, models=["mean", "ridge"], protocols={"paper": 1}).folder
    assert "pairs" not in sections(folder) and {"protocols", "spectra"} <= sections(folder)
    assert "There is no ranking" in text_of(folder)
    assert "Predicted and measured: suite tiny on small, paper protocol (leaks)" in text_of(folder)
    assert "tiny-errors-paper-leaks" in report_tables(folder)


@pytest.mark.parametrize("freq", [[50.0], [0.0, 1.0], 20 * 2 ** (np.arange(17) / 2)], ids=["one", "two", "octaves"])
def test_one_model_on_an_unusual_axis(tmp_path, small, freq):
    folder = studies.run(tmp_path, variation(small, freq=freq), models=["mean"], protocols={"grouped": 1}).folder
    assert {"leaderboard", "data", "spectra", "peaks"} <= sections(folder) and "protocols" not in sections(folder)
    view = choices(folder)["views"][0]
    assert view["freq"] == pytest.approx(freq)
    assert ('"type": "log"' in json.dumps(view["specs"])) == (len(freq) == 17)


@pytest.mark.parametrize("factor", [1e-7, 0.0, 1e6])
def test_other_units_are_never_called_decibels(tmp_path, small, factor):
    data = variation(small, y=small.y * factor, target=rnbench.Channel("seat", "velocity", "m/s"))
    results = studies.run(tmp_path, data, models=["mean", "ridge"])
    visible = re.sub(
        r'(?s)<script type="module">.*?</script>|<[^>]*>|"curves":\[\[.*?\]\]', " ", text_of(results.folder)
    )
    assert "RMSE, m/s" in visible and not re.search(r"\b(dB|boom|nan)\b", visible)
    best = re.search(r'id="table-tiny-leaderboard".*?<td class="number">(.*?)<', text_of(results.folder), re.DOTALL)
    assert float(best[1]) == pytest.approx(results.leaderboard()["rmse"][0], rel=0.06, abs=0)


class Fussy:
    """Fails whenever build 0 trains."""

    def fit(self, X, y, groups):
        assert "0" not in groups, "no build 0"
        self.mean = y.mean(axis=0)

    def predict(self, X):
        return np.tile(self.mean, (len(X), 1))


def test_failed_fits_are_shown(tmp_path, small):
    rnbench.estimator("fussy")(Fussy)
    folder = studies.run(tmp_path, small, models=["fussy", "ridge"], learning_curve=["fussy"]).folder
    tables = report_tables(folder)
    assert tables["tiny-leaderboard"].set_index("Model")["Splits"].to_dict() == {"ridge": "5 of 5", "fussy": "1 of 5"}
    assert "no build 0" in tables["failures"]["First cause"][0]
    assert sum(case["curves"].count(None) for case in choices(folder)["cases"]) == 16


def test_a_study_in_which_everything_failed(tmp_path, small):
    rnbench.estimator("broken")(dict)
    folder = studies.run(tmp_path, small, models=["broken"], protocols={"grouped": 2, "paper": 1}).folder
    assert "failures" in sections(folder) and "spectra" not in sections(folder)
    assert "0 of 2" in text_of(folder)


def test_a_study_that_was_stopped_before_its_first_fit(full, tmp_path):
    folder = shutil.copytree(full.folder, tmp_path / "copy")
    for name in ("scores", "predictions", "curves", "grid", "learning"):
        parquet.write(folder / f"{name}.parquet", getattr(full, name)[:0].astype(object))
    report(folder)
    assert text_of(folder).count(">0 of 5<") == 8


def test_a_large_study_offers_fewer_models_and_then_fewer_runs_but_every_build(tmp_path, small, monkeypatch):
    monkeypatch.setattr(viewer, "MAX_SPECTRA_BYTES", 5000)
    results = studies.run(tmp_path, small, models=["ridge", "pls", "knn", "gp", "mean"])
    offered = choices(results.folder)
    assert "12 of 20 spectra are offered" in text_of(results.folder) and "3 of the 5 models" in text_of(results.folder)
    assert {case["path"][0] for case in offered["cases"]} == set(small.group) and "mean" in offered["labels"]


def test_predictions_that_are_read_in_small_batches_give_the_same_tables(full, tables, monkeypatch):
    monkeypatch.setattr(predictions, "_CHUNK_VALUES", 17 * 7)
    again = report_tables(full.folder)
    for name in ("tiny-peaks", "tiny-builds"):
        pd.testing.assert_frame_equal(again[name], tables[name])


def test_family_stands_beside_grouped(reference):
    tables, board = report_tables(reference.folder), reference.leaderboard().query("suite == 'side'").set_index("model")
    both = tables["side-next-build"].set_index("Model")
    assert both["RMSE, dB Unseen builds"].to_dict() == pytest.approx(board["rmse"].to_dict())
    assert both["RMSE, dB A new family"].to_dict() == pytest.approx(board["family_rmse"].to_dict())
    assert tables["side-leaderboard-family"]["RMSE, dB"][0] == pytest.approx(board["family_rmse"].min())
    assert "Errors on builds of a new family." in text_of(reference.folder)


def test_the_provenance_names_the_code_that_trained_the_networks(full, tables):
    said = tables["provenance"].set_index("Item")["Value"]["Networks trained by"]
    assert all(f"{use.path} on {use.device}, {use.fits} fit" in said for use in full.provenance.training_paths)


@pytest.mark.parametrize(
    ("unit", "freq", "names"),
    [
        ("m/s", np.arange(20.0, 300), ["Narrow band"]),
        ("dB re 1e-6 m/s²", np.arange(20.0, 300), ["Narrow band", "Third octaves"]),
        ("dB", 100 * 10 ** (np.arange(20) / 10), ["As measured", "As measured, A-weighted"]),
        ("dB(A)", np.array([50.0, 100.0]), ["Narrow band", "Narrow band, unweighted"]),
    ],
)
def test_only_views_that_the_unit_and_the_lines_allow_are_offered(unit, freq, names):
    assert [view.name for view in views_of(rnbench.Channel("x", unit=unit), freq)] == names


def test_a_long_axis_keeps_its_peaks():
    lines = peak_preserving_indices(1.0 * np.isin(np.arange(8000), [1234, 7001]))
    assert len(lines) == 600 and {1234, 7001} <= set(lines)


def test_long_names_keep_the_ends_that_tell_them_apart():
    assert shorten("前悬架下控制臂后衬套加硬方案B07", 20) == "前悬架下…硬方案B07"


def test_a_model_that_blew_up_leaves_the_others_room():
    plot = dot_plot(Axis(""), "abcd", [LegendEntry("", Style("red"))] * 4, pd.DataFrame({"x": [1, 2, 3, 1e9]}))
    assert [(point["x"], point["beyond"]) for point in plot.tables["points"]] == [(1, 0), (2, 0), (3, 0), (25, 1)]


def test_models_differ_by_more_than_colour_and_keep_it_in_any_study():
    built_in = rnbench.components().query("kind == 'model'")["name"]
    styles = model_styles((name, "") for name in built_in)
    assert len({style.colour for style in styles.values()}) == len(built_in)
    assert len({(style.dash, style.marker) for style in styles.values()}) == len(built_in)
    assert model_styles([("einn", "wide"), ("mine", "")])["einn (wide)"].colour == styles["einn"].colour
