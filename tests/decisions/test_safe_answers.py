"""What `whatif` and `suggest` must never say, with the default model on data whose every effect is known."""

import logging

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench import Channel, Dataset, InputError, Variant

FREQ = np.arange(20.0, 301.0, 8.0)
BUILDS = [f"B{number:02}" for number in range(1, 17)]
EAR = Channel("ear", "pressure", "dB re 20 µPa")
WHEEL = Channel("wheel", "acceleration", "dB re 1 µm/s²")


def dataset(tables, responses, names=BUILDS, seed=0, **more):
    """`tables` has each build's stiffness in dB by channel name, and `responses` its level by target."""
    rng = np.random.default_rng(seed)
    hub = 100 + 5 * np.sin(FREQ / 30) + rng.normal(0, 0.3, (len(names), len(FREQ)))
    X = np.stack([hub, *(120 + levels[:, None] + FREQ / 300 for levels in tables.values())], axis=1)
    Y = np.stack([hub - 40 + levels[:, None] + rng.normal(0, 0.3, hub.shape) for levels in responses.values()], axis=1)
    channels = [Channel("hub z", "acceleration", "dB re 1 µm/s²")]
    channels += [Channel(name, "stiffness", "dB re 1 N/m", part=name.split()[0]) for name in tables]
    return Dataset(X, Y, FREQ, names, channels=channels, target=list(responses), **more)


def stiffnesses(count, seed=0):
    return np.random.default_rng(seed).normal(0, 2.5, (count, len(BUILDS)))


def rumble(spectrum):
    return 10 * np.log10(np.sum(10 ** (np.asarray(spectrum)[(FREQ >= 60) & (FREQ < 160)] / 10)))


@pytest.mark.parametrize("seed", [0, 1])
def test_an_unchanged_build_is_reproduced_from_its_own_tables(seed, tmp_path):
    """The bush varies in x and in z separately, and only z is heard."""
    x, z, strut = stiffnesses(3, seed)
    data = dataset({"bush x": x, "bush z": z, "strut z": strut}, {EAR: 0.9 * z + 0.3 * strut}, seed=seed)
    rnbench.fit(data, out=tmp_path / "model")
    model = rnbench.load_model(tmp_path / "model")
    errors = []
    for build, spectrum in zip(BUILDS, data.y, strict=True):
        variant = Variant(model, build=build)
        errors.append(rumble(variant.spectra()["start"]) - rumble(spectrum))
        assert variant.against({"rumble": rumble(spectrum) - 1})["probability"][0] < 0.2
        assert variant.against({"rumble": rumble(spectrum) + 1})["probability"][0] > 0.8
    held_out_error = np.sqrt(np.mean(model.unbuilt.errors.held_out.levels[:, model.bands.index("rumble")] ** 2))
    assert np.sqrt(np.mean(np.square(errors))) <= held_out_error < 0.4


def test_suggest_makes_the_microphones_quiet_unless_told_otherwise(cli):
    bush, mount = stiffnesses(2)
    responses = {EAR: 0.6 * bush, WHEEL: 40 - 0.5 * bush}
    for order in (responses, dict(reversed(responses.items()))):
        model = rnbench.fit(dataset({"bush": bush, "mount": mount}, order), out="model", force=True)
        assert rnbench.suggest(model, change=1)["bush"][0] < 0.8
        assert rnbench.suggest(model, change=1, target="wheel")["bush"][0] > 1.2
    assert "quietest in overall at wheel" in cli("suggest", "model", "--target", "Wheel").stdout
    assert "Did you mean 'wheel'" in cli("suggest", "model", "--target", "weel").stderr


@pytest.fixture(scope="module")
def confounded():
    """The idle part was always swapped with the tyres, which add 4 dB."""
    bush, strut = stiffnesses(2)
    tyre = np.array(list("AB" * 8))
    tables = {"idle": np.where(tyre == "B", 3.0, -3.0), "bush": bush, "strut": strut}
    return rnbench.fit(dataset(tables, {EAR: 0.2 * bush + 0.1 * strut + 4 * (tyre == "B")}, factors={"Tyre": tyre}))


@pytest.mark.parametrize("limit", [None, {"rumble": 74}])
@pytest.mark.parametrize("change", [1, 3])
def test_suggest_leaves_out_a_confounded_part(confounded, limit, change):
    table = rnbench.suggest(confounded, build="B02", change=change, limit=limit)
    assert (table["idle"] == 1).all() and table["bush"][0] < 0.8


def test_no_command_gives_a_number_that_whatif_withholds(confounded, cli):
    variant = Variant(confounded, {"idle": 0.5}, build="B02")
    assert variant.effects()["effect"].isna().all()
    assert rnbench.whatif(confounded, {"idle": 0.5, "bush": 0.5, "strut": 1.6}, build="B02")["effect"].isna().all()
    assert variant.spectra()[["predicted", "low", "high"]].isna().all(axis=None)
    assert variant.against({"rumble": 74})[["probability", "margin"]].isna().all(axis=None)
    assert variant.spectra()["start"].notna().all() and variant.against({"rumble": 74})["start_margin"].notna().all()
    learning = rnbench.suggest(confounded, "learn", build="B02", limit={"rumble": 74}).query("idle != 1")
    assert len(learning) and learning[["effect", "low", "rumble", "probability", "margin"]].isna().all(axis=None)
    page = variant.page({"rumble": 74})
    assert "the charts show the starting build only" in page and "With the changes" not in page

    confounded.save("model")
    pd.DataFrame({"Band": ["rumble"], "Limit [dB]": [74]}).to_csv("limit.csv", index=False)
    for command in (["whatif", "--scale", "idle=0.5"], ["suggest", "--goal", "learn"]):
        output = cli(*command, "model", "--build", "B02", "--limit", "limit.csv").stdout
        assert "cannot tell" in output and "nan" not in output


def test_suggest_and_whatif_give_one_change_the_same_interval(confounded):
    for row in rnbench.suggest(confounded, build="B02", change=2).to_dict("records"):
        scale = {part: row[part] for part in ("bush", "strut") if row[part] != 1}
        answer = rnbench.whatif(confounded, scale, build="B02").iloc[-1]
        assert [row["effect"], row["low"], row["high"]] == pytest.approx(list(answer[["effect", "low", "high"]]))


def test_only_improvements_are_suggested(cli, caplog):
    bush, mount = stiffnesses(2)
    bush[0], mount[0] = bush.min() - 1, mount.min() - 1
    model = rnbench.fit(dataset({"bush": bush, "mount": mount}, {EAR: 0.5 * bush + 0.3 * mount}), out="model")
    one_way_only = rnbench.suggest(model, change=2, bounds={"mount": (1, 2)})
    assert len(one_way_only) and (one_way_only["mount"] == 1).all()
    with caplog.at_level(logging.WARNING):
        assert rnbench.suggest(model, build="B01", change=2).empty
        assert rnbench.suggest(model, build="B01", change=2, limit={"rumble": 60}).empty
    assert "No change" in caplog.text
    result = cli("suggest", "model", "--build", "B01")
    assert result.exit_code == 0 and "No change" in result.stdout and "Most likely" not in result.stdout


ORDER = "changed together with the order of testing"
RATES = [f"bush {rate}" for rate in range(300, 620, 20)]


@pytest.mark.parametrize(
    ("names", "more", "note", "source"),
    [
        (BUILDS, {}, ORDER, "numbers in the builds' names"),
        ([f"{build} with {rate}" for build, rate in zip(BUILDS, RATES, strict=True)], {}, ORDER, "numbers"),
        ([f"Car {number}" for number in range(1, 21) if number % 5], {}, ORDER, "numbers"),
        (RATES, {"date": np.datetime64("2026-05-01") + np.arange(16)}, ORDER, "the dates"),
        (RATES, {"factors": {"Test order": range(16)}}, "changed together with Test order", "not known"),
        (RATES, {}, "", "not known"),
        (list("abcdefghijklmnop"), {}, "", "not known"),
    ],
)
def test_only_dates_a_stated_order_or_running_numbers_give_the_order_of_testing(names, more, note, source, cli):
    bush, (mount,) = np.linspace(-4, 4, 16), stiffnesses(1)
    rnbench.fit(dataset({"bush": bush, "mount": mount}, {EAR: 0.5 * bush + 0.3 * mount}, names, **more), out="model")
    answer = rnbench.whatif("model", {"bush": 0.7}).iloc[-1]
    assert answer["note"] == note
    assert np.isnan(answer["effect"]) if note else answer["effect"] == pytest.approx(10 * np.log10(0.7), abs=0.15)
    assert source in " ".join(cli("whatif", "model").stdout.split())


@pytest.mark.parametrize(
    ("option", "typed", "message"),
    [
        ("--scale", "bush=70", "70 % of the present value write 0.7"),
        ("--scale", "bush=130", "130 % of the present value write 1.3"),
        ("--scale", "bush=5", "5 % stiffer 1.05"),
        ("--scale", "bush=0.1", "10 % softer write 0.9"),
        ("--scale", "bush=+0.3", "looks like a change"),
        ("--scale", "bush=-0.3", "looks like a change"),
        ("--set", "Pressure=+0.2", "If you mean a change"),
        ("--set", "Pressure=-0.2", "If you mean a change"),
        ("--set", "Pressure=0.2", "If you mean a change"),
        ("--set", "Pressure=+2", "If you mean a change"),
    ],
)
def test_a_percentage_or_a_difference_is_refused_with_its_likely_meaning(cli, messy_model, option, typed, message):
    result = cli("whatif", messy_model, option, typed)
    assert result.exit_code == 2 and message in result.stderr


def test_a_large_factor_is_answered_if_the_builds_cover_it():
    bush = np.random.default_rng(0).permutation(np.linspace(-9, 9, 16))
    model = rnbench.fit(dataset({"bush": bush}, {EAR: 0.2 * bush}))
    answer = rnbench.whatif(model, {"bush": 6}, build=BUILDS[bush.argmin()]).iloc[-1]
    assert answer["effect"] == pytest.approx(0.2 * 20 * np.log10(6), abs=0.3)
    with pytest.raises(InputError, match="cover only factors of"):
        rnbench.whatif(model, {"bush": 6}, build=BUILDS[bush.argmax()])


@pytest.mark.parametrize(("unit", "column", "words"), [("dB(A)", "A", "A-weighted"), ("dB", "none", "unweighted")])
def test_every_answer_about_a_limit_states_its_weighting(cli, messy_model, unit, column, words):
    pd.DataFrame({"Band": ["rumble"], f"Limit [{unit}]": [40]}).to_csv("limit.csv", index=False)
    for command in ("whatif", "suggest"):
        assert words in cli(command, messy_model, "--limit", "limit.csv").stdout
    assert f"with the limit are {words}" in Variant(messy_model).page("limit.csv")
    assert set(rnbench.suggest(messy_model, limit="limit.csv")["weighting"]) == {column}
