import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import rnbench
from rnbench import InputError, Results, stats
from rnbench.benchmark.results.comparisons import compare, comparisons, intervals, write_comparisons
from rnbench.reporting.verdicts import conclusion_sentences
from tests.messy import campaign, without
from tests.scored import FAILS, MISSING, scored
from tests.studies import HERE, held_out, run, write_suite

MEANS = {"mean": 2.0, "ridge": 1.0, "gp": 1.1}


def squares_by_build(results, suite="tiny"):
    rows = results.predictions.query("protocol == 'grouped' and suite == @suite")
    squares = rows.assign(square=[np.mean(error**2) for error in rows["y_pred"] - rows["y_true"]])
    return squares.pivot_table("square", "model", "group", sort=False)


def test_a_real_study(tmp_path, small):
    protocols = {"grouped": 10, "paper": 1}
    results = run(tmp_path, small, models=["mean", "ridge-per-line"], protocols=protocols, margin={"mre": 0.5})
    write_comparisons(results)
    table = pd.read_parquet(results.folder / "comparisons.parquet").set_index("metric")
    rmse = squares_by_build(results).mean(axis=1) ** 0.5
    assert table.loc["rmse", "difference"] == pytest.approx(rmse["mean"] - rmse["ridge-per-line"])
    assert list(table.loc["rmse", ["verdict", "splits", "reason"]]) == ["b", 10, ""]
    assert list(table.loc[["rmse", "dba_error", "mre", "mpe"], "margin"]) == [0.25, 0.25, 0.5, 0]
    assert list(intervals(results)["mean"]) == pytest.approx(sorted(rmse))


def test_the_better_model_wins_whichever_way_the_metric_points(tmp_path):
    results = scored(tmp_path, MEANS)
    table = comparisons(results)
    assert list(table["metric"]) == ["rmse"] * 3 + ["r2"] * 3
    assert list(table["verdict"]) == ["b", "b", "equivalent", "b", "b", "a"]
    assert list(table["difference"] > 0) == [True, True, False, False, False, True]
    assert table[["p_better", "p_equivalent", "p_worse"]].round().to_numpy()[[0, 2, 3, 5]].tolist() == [
        [0, 0, 1],
        [0, 1, 0],
        [0, 0, 1],
        [1, 0, 0],
    ]
    assert [list(intervals(results, metric)["model"]) for metric in ("rmse", "r2")] == [["ridge", "gp", "mean"]] * 2


@pytest.mark.parametrize(
    ("given", "margin", "verdict"),
    [({"unit": "Pa"}, 0, "a"), ({"unit": "Pa", "margin": 0.2}, 0.2, "equivalent"), ({"margin": 0.01}, 0.01, "a")],
)
def test_margins(tmp_path, given, margin, verdict):
    table = comparisons(scored(tmp_path, MEANS, **given))
    assert list(table.loc[2, ["margin", "verdict"]]) == [margin, verdict]
    assert set(table.query("metric == 'r2'")["margin"]) == {0}


@pytest.mark.parametrize(
    ("margin", "message"), [(-1, "from 0 up"), ("0.3 dB", "from 0 up"), ({"rsme": 1}, "Did you mean 'rmse'")]
)
def test_a_bad_margin_in_a_suite(tmp_path, small, margin, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, small, models=["mean"], margin=margin)


def test_a_model_that_failed_can_lose_but_not_win(tmp_path):
    results = scored(tmp_path, MEANS | {"cnn": 1.5}, gaps={"cnn": (FAILS, 3)})
    table = comparisons(results, "rmse").query("model_b == 'cnn'")
    assert list(table["verdict"]) == ["undecided", "a", "a"]
    assert table["reason"].str.contains("only 17 of 20").all() and "cnn failed" in table["reason"].iloc[0]
    assert intervals(results).set_index("model").loc["cnn", "splits":].tolist() == [17, 20, 3]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"splits": 1}, "at least 5 splits to judge, not 1"),
        ({"builds": 6}, "at least 8 builds to judge, and the splits test 6"),
        ({"gaps": {"mean": (MISSING, 20)}}, "only 0 of 20 splits"),
        ({"gaps": dict.fromkeys(MEANS, (FAILS, 20))}, "only 0 of 20 splits"),
    ],
)
def test_no_verdict_has_a_reason(tmp_path, given, reason):
    results = scored(tmp_path, MEANS, **given)
    row = comparisons(results).iloc[0]
    assert row["verdict"] == "undecided" and reason in row["reason"]
    assert len(intervals(results)) == 3


@pytest.mark.parametrize(("means", "protocol"), [(MEANS, "paper"), ({"mean": 2}, "grouped")])
def test_with_nothing_to_compare_the_table_is_empty(tmp_path, means, protocol):
    write_comparisons(scored(tmp_path, means, protocol=protocol))
    assert Results(tmp_path).comparisons.empty and "verdict" in Results(tmp_path).comparisons


def test_the_file_is_rewritten_only_if_its_values_are_wrong(tmp_path):
    write_comparisons(scored(tmp_path, MEANS))
    path = tmp_path / "comparisons.parquet"
    original = path.read_bytes()
    pq.write_table(pq.read_table(path), path, compression="gzip")
    foreign = path.read_bytes()
    assert list(compare(tmp_path, "rmse", margin=5)["verdict"]) == ["equivalent"] * 3
    assert path.read_bytes() == foreign != original
    path.write_bytes(b"damaged")
    compare(tmp_path)
    assert path.read_bytes() == original
    write_comparisons(scored(tmp_path, MEANS | {"gp": 1.101}))
    assert path.read_bytes() != original


def test_the_leaderboard_has_what_the_terminal_prints(tmp_path, cli):
    board = scored(tmp_path, MEANS).leaderboard()
    assert board["verdict"].tolist() == ["leads", "equivalent", "worse"]
    lines = [" ".join(line.split()) for line in cli("compare", tmp_path).stdout.splitlines()]
    for row in board.itertuples():
        interval = f"{row.ci_low:.2f} to {row.ci_high:.2f}"
        assert f"{row.model} {row.rmse:.2f} {interval} {row.skill:+z.0%} {row.verdict} 20/20" in lines


def test_verdicts_are_those_of_each_builds_own_errors(tmp_path):
    data = without(campaign(), [0, 1, 2, 9], [7])  # so that builds have unequal numbers of spectra
    results = run(tmp_path, data, models=["mean", "knn", "ridge"], protocols={"grouped": 7})
    expected = stats.by_build(squares_by_build(results), 0.25)
    for name in ("predictions", "curves", "grid", "learning", "breakdown"):
        (results.folder / f"{name}.parquet").unlink()
    table = compare(results.folder, "rmse")
    assert (
        pytest.approx(np.array([expected.difference, expected.low, expected.p_holm]))
        == table[["difference", "ci_low", "p_holm"]].to_numpy().T
    )
    assert list(table["verdict"]) == list(expected.verdict) and "b" in expected.verdict
    board = Results(results.folder).leaderboard().set_index("model")
    assert board.loc["mean", "rmse"] - board.loc["knn", "rmse"] == pytest.approx(expected.difference[0])
    assert board.loc["mean", "skill"] == pytest.approx(0, abs=1e-9)


def test_a_builds_scores_average_to_those_of_its_split(tmp_path):
    results = run(tmp_path, campaign(), models=["knn"], protocols={"grouped": 1})
    (split,), builds = held_out(results).to_dict("records"), results.build_scores
    assert len(builds) == split["test_builds"] == 4
    for name in ("mae", "mre", "max_re", "max_pe", "dba_error", "rumble_error"):
        assert builds[name].mean() == pytest.approx(split[name])
    assert builds["mpe"].mean() == pytest.approx(split["mpe"], rel=0.05)  # builds differ in their numbers of peaks
    for name in ("rmse", "mean_rmse"):
        assert np.mean(builds[name] ** 2) == pytest.approx(split[name] ** 2)


def test_a_pair_has_one_verdict_on_one_dataset(tmp_path):
    write_suite(tmp_path, models=["mean", "knn", "ridge"], protocols={"grouped": 10}).rename(tmp_path / "main.yaml")
    write_suite(tmp_path, models=["knn", "mean"]).rename(tmp_path / "side.yaml")
    (tmp_path / "both.yaml").write_text("include: [side.yaml, main.yaml]")
    results = rnbench.run(tmp_path / "both.yaml", data=campaign(), out=tmp_path / "out", resources=HERE, progress=False)
    side, main = (comparisons(results, "rmse").query("suite == @name").iloc[0] for name in ("side", "main"))
    assert (side["model_a"], main["model_a"], side["splits"]) == ("knn", "mean", 10)
    assert [side["difference"], side["ci_low"], side["p_holm"]] == [
        -main["difference"],
        -main["ci_high"],
        main["p_holm"],
    ]
    assert (side["verdict"], main["verdict"]) == ("a", "b")
    assert results.leaderboard().groupby("model")["rmse"].nunique().tolist() == [1, 1, 1]
    sentences = conclusion_sentences(results)
    assert sentences["main"][0].startswith("ridge ") and sentences["side"][0].startswith(
        "Among the 2 models of this side"
    )
    assert "compares only knn and mean. The suite main has the answer" in sentences["side"][1]


def test_families_and_dates_get_figures_and_sentences_of_their_own(tmp_path, cli):
    data = campaign(drift=6)
    build = np.array([int(name.partition("-")[2]) for name in data.group])
    data = data.rebuild(
        y=data.Y + 4 * (build % 4)[:, None, None], family=build % 4, date=np.datetime64("2026-01-01") + build
    )
    results = rnbench.run(
        "standard", data=data, models="mean,ridge", out=tmp_path / "out", resources=HERE, progress=False
    )
    board = results.leaderboard().set_index("model")
    assert board.loc["mean", "family_rmse"] > 1.1 * board.loc["mean", "rmse"]
    text = " ".join(conclusion_sentences(results)["standard"])
    for phrase in ("unseen builds of the same families and from the same period", "of a new family", "measured later"):
        assert f"RMSE on {phrase}" in text or f"RMSE on builds {phrase}" in text
    assert set(results.comparisons["protocol"]) == {"grouped"}
    table = compare(results.folder, protocol="family").set_index("metric")
    assert table.loc["rmse", "difference"] == pytest.approx(-board.loc[["mean", "ridge"], "family_rmse"].diff().iloc[1])
    assert "4 families cannot tell" in table.loc["rmse", "reason"] and np.isnan(table.loc["r2", "p_holm"])
    assert "forward RMSE, dB" in cli("compare", results.folder, "--protocol", "forward").stdout
    assert "no verdicts under paper" in cli("compare", results.folder, "--protocol", "paper").stderr
