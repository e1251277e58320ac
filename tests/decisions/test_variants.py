import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench import Channel, Dataset, InputError, Variant
from rnbench.models.design_only.responses import ResponseModel
from tests.messy import FREQ, ROUGH, SLOPES, campaign

LINES = np.arange(20.0, 161.0, 2.0)


def sprung(scales, seed=0):
    """A mass of 40 kg on two bushes and a tyre. The ear hears the first bush's force."""
    rng, stiffness = np.random.default_rng(seed), scales * [3e6, 1e6]
    motion = 1 / np.abs((stiffness.sum(axis=1, keepdims=True) + 3e5) * (1 + 0.12j) - 40 * (2 * np.pi * LINES) ** 2)
    hub = 220 + 20 * np.log10(motion) + rng.normal(0, 0.3, motion.shape)
    tables = 20 * np.log10(stiffness)[..., None].repeat(len(LINES), axis=2)
    channels = [Channel(name, "stiffness", "dB re 1 N/m", name) for name in ("bush", "mount")]
    X, y = np.hstack([tables, hub[:, None]]), hub + tables[:, 0] - 160
    return Dataset(
        X, y, LINES, [f"B{seed}-{n}" for n in range(len(X))], channels=[*channels, Channel("hub", unit="dB")]
    )


def parts_alone(data):
    kept = [each.is_design for each in data.channels]
    return data.rebuild(X=data.X[:, kept], channels=[each for each in data.channels if each.is_design])


def test_a_resonance_moves_with_the_parts(tmp_path):
    rng = np.random.default_rng(0)
    built, new = sprung(rng.uniform(0.5, 1.8, (8, 2))), sprung(rng.uniform(0.6, 1.7, (20, 2)), seed=1)
    rnbench.fit(built, out=tmp_path / "model")
    ours, plain = (
        rnbench.predict(own, parts_alone(new)).spectra for own in (tmp_path / "model", rnbench.fit(parts_alone(built)))
    )
    error, usual = (np.sqrt(np.mean((own["predicted"] - own["measured"]) ** 2)) for own in (ours, plain))
    of_model_alone = rnbench.load_model(tmp_path / "model").unbuilt_spectra(new)
    assert np.sqrt(np.mean((of_model_alone - new.Y) ** 2)) < 0.7 * usual
    assert error < 0.8 * usual  # The posterior trusts the model only as far as it did well on six builds.
    assert 0.85 < ours["measured"].between(ours["low"], ours["high"]).mean() < 0.99


def test_responses_follow_conditions_and_never_read_the_measured_ones():
    data, new = campaign(), campaign(1)
    responses = ResponseModel.restored(ResponseModel.fit(data).state())
    hubs = responses(new).X[:, 3:]
    assert np.std(hubs - new.X[:, 3:]) < 1.3 < 3 < np.std(new.X[:, 3:] - new.X[:, 3:].mean(axis=0))
    np.testing.assert_array_equal(
        responses(new.replace(X=np.where(np.arange(6)[:, None] < 3, new.X, np.nan))).X[:, 3:], hubs
    )


def test_spectra_band_effects_and_predictions_agree(vehicle_model):
    scale, data = {"front strut": 0.7, "rear damper": 1.3}, rnbench.simulate(builds=3).take([2])
    spectra, schema = Variant(vehicle_model, scale, build="B03").spectra(), data.schema
    assert list(spectra) == ["target", "freq", "start", "predicted", "low", "high", "note"]
    before, after = schema.levels(spectra[["start", "predicted"]].to_numpy().T)
    assert after - before == pytest.approx(rnbench.whatif(vehicle_model, scale, build="B03")["effect"], abs=1e-9)
    changed = data.X + [[20 * np.log10(scale.get(each.part, 1))] for each in data.channels]
    predicted = rnbench.predict(vehicle_model, parts_alone(data.rebuild(X=changed))).spectra
    assert predicted["predicted"].to_numpy() == pytest.approx(spectra["predicted"], abs=0.01)
    assert (predicted["high"] > spectra["high"]).all()  # a run also scatters


def test_a_spectrum_follows_the_known_effects_of_parts_factors_and_conditions(messy_model):
    smooth, rough = (
        Variant(messy_model, {"bush": 0.7}, set={"Tyre": "B"}, at={"road": own}).spectra()
        for own in ("smooth", "rough")
    )
    change = (smooth["predicted"] - smooth["start"]).groupby(smooth["target"]).mean()
    assert list(change) == pytest.approx(SLOPES[:, 0] * 20 * np.log10(0.7) + 1, abs=0.4)
    assert (rough["predicted"] - smooth["predicted"]).mean() == pytest.approx(ROUGH, abs=0.3)


def test_driven_and_undriven_samples_may_be_mixed(messy_model):
    new = campaign(1, builds=5)
    X = new.X.copy()
    X[::2, 3:] = np.nan
    mixed, driven, undriven = (
        rnbench.predict(messy_model, own).levels for own in (new.rebuild(X=X), new, parts_alone(new))
    )
    odd = mixed["sample"].astype(int) % 2 == 1
    np.testing.assert_allclose(mixed["high"], driven["high"].where(odd, undriven["high"]))
    X[0, 0] = np.nan
    with pytest.raises(InputError, match="but lacks a part's table"):
        rnbench.predict(messy_model, new.rebuild(X=X))


def test_few_tables_blame_an_idle_part():
    blamed, found = [], []
    for seed in range(12):
        table = rnbench.whatif(rnbench.fit(campaign(seed, speeds=(50,), roads=("rough",)), "mean"))
        said = (table["verdict"] != "cannot tell").groupby(table["part"])
        blamed.append(said.any()["idle"])
        found.append(said.mean()["bush"])
    assert sum(blamed) <= 1 and np.mean(found) > 0.8


def test_the_chance_of_passing_is_that_of_further_runs(messy_model):
    runs = campaign(1, builds=400, parts=np.zeros((400, 3)), tyres=["A"] * 400, speeds=(80,), roads=("rough",))
    runs = runs.take(np.flatnonzero(np.array(runs.factors["Pressure [bar]"]) == 2.4))
    levels = runs.schema.levels(runs.Y[:, 0])[:, -1]
    first = campaign().X[0, :3, 0] - 120
    scale = dict(zip(("bush", "mount", "idle"), 10 ** (-first / 20), strict=True))
    variant = Variant(messy_model, scale, build="V0-1", set={"Tyre": "A", "Pressure": 2.4})
    for share in (0.03, 0.5, 0.97):
        table = variant.against({"overall dB(A)": np.quantile(levels, share)}).set_index(["target", "speed", "road"])
        assert table.loc[("driver", 80, "rough"), "probability"] == pytest.approx(share, abs=0.22)
        assert len(table) == 8 and table.loc[("driver", 50, "smooth"), "probability"] == 1


def test_the_command_writes_spectra_and_judges_by_a_limit(cli, messy_model):
    curve = Variant(messy_model, at={"speed": 80, "road": "rough"}).spectra().query("target == 'driver'")["start"] + 9
    curve.iloc[7] -= 12
    pd.DataFrame({"Frequency [Hz]": FREQ, "Driver [dB]": curve, "speed": "80 kph"}).to_csv("limit.csv", index=False)
    asked = ["whatif", messy_model, "--scale", "bush=0.8", "--limit", "limit.csv", "--out", "out.csv"]
    assert "90 Hz" in cli(*asked, "--spectra", "spectra.parquet").stdout
    assert len(pd.read_parquet("spectra.parquet")) == 2 * len(FREQ)
    rough, smooth = pd.read_csv("out-limit.csv").to_dict("records")
    assert (rough["worst_freq"], rough["start_margin"]) == pytest.approx((90, -3), abs=0.05)
    assert rough["margin"] == pytest.approx(-3 - 0.6 * 20 * np.log10(0.8), abs=0.4)
    assert rough["probability"] < 0.2 and smooth["probability"] > 0.9
    assert "same file" in cli(*asked, "--spectra", "out.csv").stderr
    assert "none of the conditions" in cli(*asked, "--at", "speed=50").stderr
    pd.DataFrame({"band": ["rumble"], "limit [dB]": 70, "speed": 120}).to_csv("limit.csv", index=False)
    assert "No run had speed 120" in cli(*asked).stderr


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"scale": {"bush": 1.2e6}}, "Is it a stiffness"),
        ({"set": {"speed": 80}}, "Give it with --at"),
        ({"at": {"Tyre": "A"}}, "Give it with --set"),
    ],
)
def test_slips_are_explained(messy_model, asked, message):
    with pytest.raises(InputError, match=message):
        Variant(messy_model, **asked)
