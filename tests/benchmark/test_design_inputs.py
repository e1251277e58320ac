import numpy as np
import pytest

import rnbench
from rnbench import InputError
from rnbench.reporting.verdicts import conclusion_sentences
from tests.messy import campaign
from tests.studies import held_out, run

MODELS = ["mean", "ridge-per-line"]


def test_a_default_run_also_gives_the_error_that_design_inputs_rank_by(tmp_path):
    data, protocols = campaign(), {"grouped": 5, "paper": 1}
    usual = run(tmp_path, data, models=MODELS, protocols=protocols)
    design = run(tmp_path, data, "design", {"inputs": "design"}, models=MODELS, protocols=protocols)
    driven, undriven = (own.leaderboard().set_index("model").loc["ridge-per-line"] for own in (usual, design))
    # Each run is driven 0.5 dB harder or softer, and 1 dB more at each line. Only its hubs can tell.
    assert (
        driven["rmse"] < 0.6
        and 1.1 < driven["design_rmse"] == pytest.approx(undriven["rmse"])
        and undriven["rmse"] < 1.4
    )
    assert set(design.scores["protocol"]) == {"grouped"} and np.isnan(undriven["design_rmse"])
    assert f"only by its design, ridge-per-line has an RMSE of {undriven['rmse']:.2f} dB" in " ".join(
        conclusion_sentences(usual)["tiny"]
    )
    assert "from design inputs alone" in conclusion_sentences(design)["tiny"][0]


def test_a_test_builds_responses_are_never_seen(tmp_path):
    data, asked = campaign(), {"inputs": "design", "splits": 1}
    first = run(tmp_path, data, "first", asked, models=["auto", "cnn"])
    X = data.X.copy()
    X[np.isin(data.group, first.predictions["group"]), 3:] += 5
    second = run(tmp_path, data.rebuild(X=X), "second", asked, models=["auto", "cnn"])
    assert list(held_out(second)["rmse"]) == pytest.approx(list(held_out(first)["rmse"]), abs=1e-6)


def test_data_without_design_inputs(tmp_path, small):
    assert run(tmp_path, small, models=["mean"]).leaderboard()["design_rmse"].isna().all()
    with pytest.raises(InputError, match="has no design inputs"):
        run(tmp_path, small, "design", {"inputs": "design"}, models=["mean"])
    with pytest.raises(InputError, match="data leakage tests no unseen build"):
        rnbench.dry_run("quick", inputs="design", protocol="paper")


@pytest.mark.parametrize("kept", [slice(3), slice(3, 6)])
def test_parts_alone_and_factors_alone_are_design_inputs(tmp_path, kept):
    data = campaign()
    data = data.rebuild(X=data.X[:, kept], channels=data.channels[kept])
    assert run(tmp_path, data, overrides={"inputs": "design"}, models=MODELS).leaderboard()["skill"].max() > 0.03
