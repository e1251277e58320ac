import shutil

import pytest

import rnbench
from rnbench.benchmark.results.ranking import rank
from tests.scored import FAILS, scored
from tests.studies import HERE, write_suite

MEANS = {"mean": 2.0, "ridge": 1.0, "gp": 1.1}


def files(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_a_folder_with_its_scores_alone(cli, tmp_path):
    folder = tmp_path / "car"
    scored(folder, MEANS)
    (folder / "report.html").touch()
    lines = [" ".join(line.split()) for line in cli("compare", "car").stdout.splitlines()]
    assert {"1 ridge . = +", "3 mean - - .", "Report: car/report.html"} <= set(lines)
    assert any(line.startswith("gp 1.1") and line.endswith("+45% equivalent 20/20") for line in lines)
    before = files(folder)
    assert "comparisons.parquet" in before
    assert "ridge is the best model" in cli("compare", "car", "--margin", 0.01).stdout
    assert "highest R²" in cli("compare", "car", "--metric", "r2").stdout
    assert "no grouped fit has a score" in cli("compare", "car", "--metric", "boom_error").stdout
    assert files(folder) == before


def test_names_stay_text(cli, tmp_path):
    scored(tmp_path / "car", {"mean": 2, "[bold]\x1b[2J": 1})
    output = cli("compare", "car").stdout
    assert "[bold]?[2J is the best" in output and "\x1b" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "not a results folder"),
        (["car", "--metric", "rsme"], "Did you mean 'rmse'"),
        (["car", "--margin", "-1"], "The margin is -1"),
        (["car", "--margin", "nan"], "The margin is nan"),
        (["car", "van", "--margin", "1"], "no margin"),
        (["car", "van"], "Fewer than two models"),
        (["car", "leaky"], "leaky has no `grouped` results"),
    ],
)
def test_bad_usage(cli, tmp_path, arguments, message):
    scored(tmp_path / "car", MEANS)
    scored(tmp_path / "van", {"mean": 2, "cnn": 1})
    scored(tmp_path / "leaky", MEANS, protocol="paper")
    result = cli("compare", *arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_ranks_across_independent_datasets(cli, tmp_path):
    names = [f"car{number}" for number in range(6)]
    for number, name in enumerate(names):
        means = {model: mean * (1 + number) for model, mean in (MEANS | {"cnn": 0.5}).items()}
        scored(tmp_path / name, means, gaps={"cnn": (FAILS, number == 2)})
    assert rank(names).mean_ranks.droplevel("variant").to_dict() == {"ridge": 1, "gp": 2, "mean": 3}
    assert list(rank(names, "r2").mean_ranks.index) == list(rank(names).mean_ranks.index)
    output = cli("compare", *names).stdout
    assert "ridge has the best mean rank, and beats mean." in output and "missing: cnn." in output
    assert "over 1.35 apart" in output  # Demšar's q for three models, 2.343, times sqrt(3 * 4 / (6 * 6))
    assert "do not show that the models differ" in cli("compare", *names[1:3]).stdout


def test_no_test_across_related_datasets(cli, tmp_path, small):
    def study(out, given=None, **fields):
        suite = write_suite(tmp_path, models=["mean", "gp"], protocols={"grouped": 1}, **fields)
        return rnbench.run(suite, data=given, out=tmp_path / out, resources=HERE, progress=False).folder

    whole = study("whole", small)
    part = study("part", rnbench.Dataset(small.X[4:, :2], small.y[4:], small.freq, small.group[4:]))
    copy = shutil.copytree(whole, tmp_path / "copy", ignore=shutil.ignore_patterns("data"))
    einn = study("einn", data={"name": "sim-einn", "builds": 5})
    afw = study("afw", data={"name": "sim-afw", "builds": 5})
    other = study("other", data={"name": "sim-einn", "builds": 5, "seed": 1})
    for folders, why in (
        ((whole, copy), "ran on the same data"),
        ((whole, whole), "ran on the same data"),
        ((whole, part), "share measurements"),
        ((einn, other, afw), f"{einn} and {afw} are one simulated vehicle"),
    ):
        output = cli("compare", *folders).stdout
        assert "No rank test" in output and why in output and "p = " not in output
    assert rank([whole, einn, other]).test
    assert "The data is simulated" in cli("compare", einn).stdout


@pytest.mark.parametrize("suite_data", [None, {"name": "sim-einn", "seed": 3}])
def test_the_seed_of_given_data_is_not_assumed(tmp_path, suite_data):
    def study(out, data):
        suite = write_suite(tmp_path, models=["mean", "gp"], protocols={"grouped": 1}, data=suite_data)
        return rnbench.run(suite, data=data, out=tmp_path / out, resources=HERE, progress=False).folder

    first = study("first", rnbench.simulate("einn", builds=5, seed=1))
    second = study("second", rnbench.simulate("einn", builds=5, seed=2))
    ranking = rank([first, second])
    assert ranking.dependence == "" and ranking.test

    # The default seed is still recognised, in data that was given by name or as an object.
    named = study("named", "sim-einn")
    campaign = study("campaign", rnbench.simulate("campaign", builds=5))
    assert f"{named} and {campaign} are one simulated vehicle" in rank([first, named, campaign]).dependence
