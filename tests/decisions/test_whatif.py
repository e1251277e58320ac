import numpy as np
import pandas as pd
import pytest

from rnbench import Channel, Dataset, InputError
from rnbench.datasets.simulator import Campaign
from rnbench.decisions.whatif import whatif
from rnbench.surrogate.fitting import fit
from tests.levels import overall_dba

HALF = 20 * np.log10(0.5)


def rig(parts, ear, knuckle=None, unit="dB", quantities=("stiffness",) * 3, names="abc"):
    """A model of builds whose `parts[builds, 3]`, ear and knuckle have these levels at every line."""
    rng, freq = np.random.default_rng(1), np.arange(20.0, 301.0, 20.0)
    levels = np.column_stack([parts if unit == "dB" else 10 ** (parts / 20), 0 * ear if knuckle is None else knuckle])
    channels = [Channel(f"{n} {q}", q, unit, n) for n, q in zip(names, quantities, strict=True)]
    y = 60 + ear[:, None] + rng.normal(0, 0.1, (len(ear), len(freq)))
    X = levels[..., None].repeat(len(freq), axis=2)
    return fit(Dataset(X, y, freq, range(len(y)), channels=[*channels, Channel("knuckle", unit="dB")]), "mean")


def overall(model, scale, **options):
    return whatif(model, scale, **options).iloc[-1]


@pytest.fixture
def parts():
    return np.random.default_rng(0).uniform(-7, 7, (20, 3))


@pytest.mark.parametrize("unit", ["dB", "N/mm"])
def test_known_slopes_are_found(parts, unit):
    model = rig(parts, parts @ [0.5, -0.2, 0], unit=unit)
    rows = pd.DataFrame([overall(model, {part: 0.5}) for part in "abc"])
    np.testing.assert_allclose(rows["effect"], HALF * np.array([0.5, -0.2, 0]), atol=0.1)
    assert rows["verdict"].tolist() == ["quieter", "louder", "cannot tell"]
    assert overall(model, {"a": 0.5, "b": 0.5})["effect"] == pytest.approx(0.3 * HALF, abs=0.1)


def test_the_knuckle_is_not_held_fixed(parts):
    # At a fixed knuckle level a softer part is quieter, but it lets the knuckle move much more.
    knuckle = -parts[:, 0] + np.random.default_rng(2).normal(0, 0.5, 20)
    row = overall(rig(parts, knuckle + 0.4 * parts[:, 0], knuckle), {"a": 0.5})
    assert row["verdict"] == "louder"
    assert row["effect"] == pytest.approx(-0.6 * HALF, abs=0.5)


@pytest.mark.parametrize("error", [0, 0.3])
def test_it_cannot_tell_parts_apart_that_changed_together_or_never(parts, error):
    parts[:, 1], parts[:, 2] = parts[:, 0], 0
    model = rig(parts + np.random.default_rng(2).normal(0, error, parts.shape), 0.5 * parts[:, 0])
    ranking = whatif(model)
    assert ranking["effect"].isna().all()
    assert set(ranking["verdict"] + ": " + ranking["note"]) == {"cannot tell: not varied on its own"}
    assert overall(model, {"a": 0.5, "b": 0.5})["effect"] == pytest.approx(0.5 * HALF, abs=0.3)


def test_the_answer_depends_on_the_build_where_the_response_bends(parts):
    model = rig(parts, 0.1 * parts[:, 0] ** 2)
    softest, stiffest = (overall(model, {"a": 0.7}, build=str(pick(parts[:, 0]))) for pick in (np.argmin, np.argmax))
    assert (softest["verdict"], softest["note"]) == ("louder", "beyond the builds")
    assert (stiffest["verdict"], stiffest["note"]) == ("quieter", "")


def test_stiffness_and_damping_of_one_part_are_kept_apart(parts):
    model = rig(parts, parts[:, 1], names="aab", quantities=("stiffness", "damping", "stiffness"))
    assert model.about.parts == ["a stiffness", "a damping", "b"]
    assert whatif(model).iloc[0][["part", "factor"]].tolist() == ["a damping", 0.7]


def test_the_ranking_agrees_with_the_simulators_truth(vehicle_model):
    campaign, rows = Campaign(), whatif(vehicle_model).query("band == 'overall dB(A)'")
    start = np.exp(np.mean([np.log(campaign.scales(build)) for build in range(20)], axis=0))
    before = campaign.truth(start)
    after = [before + campaign.effect(start, row.part, row.factor) for row in rows.itertuples()]
    true = overall_dba(np.array(after), campaign.freq) - overall_dba(before, campaign.freq)
    assert true.argmin() == 0
    np.testing.assert_allclose(rows["effect"], true, atol=0.3)


def test_data_without_parts_is_explained(small):
    with pytest.raises(InputError, match="No channel of this model describes a part"):
        whatif(fit(small, "mean"))


def test_the_command_ranks_and_answers(cli, vehicle_model):
    assert cli("whatif", vehicle_model).output.count("rear tie rod") == 4
    result = cli("whatif", vehicle_model, "--build", "b03", "--scale", "Front_Strut = 0,7", "--out", "out.csv")
    expected = whatif(vehicle_model, {"front strut": 0.7}, build="B03")
    assert f"{expected['effect'].iloc[-1]:+.2f}" in result.output
    np.testing.assert_allclose(pd.read_csv("out.csv")["effect"], expected["effect"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scale", "front strot=2"], "Did you mean 'front strut'"),
        (["--scale", "front strut"], "PART=FACTOR"),
        (["--scale", "front strut=0"], "above 0"),
        (["--scale", "front strut=nan"], "above 0"),
        (["--scale", "front strut=2", "--scale", "front strut=3"], "twice"),
        (["--scale", "front strut=2", "--scale", "front-strut=3"], "twice"),
        (["--build", "B99"], "Unknown build"),
        (["--out", "table.txt"], ".csv or .parquet"),
    ],
)
def test_bad_input_is_explained(cli, vehicle_model, arguments, message):
    result = cli("whatif", vehicle_model, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
