"""`whatif` beside conditions, factors and drift, on data whose every effect is known."""

import numpy as np
import pytest

import rnbench
from rnbench import InputError
from tests.messy import PARTS, PER_BAR, SLOPES, TYRES, campaign, without

SOFTER = 20 * np.log10(0.7)


def answers(data, scale=None, **options):
    return rnbench.whatif(rnbench.fit(data, "mean"), scale, **options).query("band == 'rumble'")


def parts_with(idle, seed=0):
    return np.column_stack([np.random.default_rng(seed).uniform(-4, 4, (len(idle), 2)), idle])


def assert_true_effects(table, parts=PARTS):
    for row in table.query("factor == 0.7 and part in @parts").to_dict("records"):
        true = SOFTER * SLOPES[["driver", "rear"].index(row["target"]), PARTS.index(row["part"])]
        assert row["effect"] == pytest.approx(true, abs=0.35), row


STIFF = np.random.default_rng(1).permutation(np.arange(16) % 2 == 0)


def test_each_seat_has_its_own_best_part():
    assert_true_effects(table := answers(campaign()))
    best = table.groupby("target").first()
    assert (best.loc["driver", "part"], best.loc["rear", "part"]) == ("bush", "mount")


@pytest.mark.parametrize(
    ("idle", "options", "rival"),
    [
        (STIFF, {"speeds": [[80] if stiff else [50] for stiff in STIFF]}, "speed"),
        (STIFF, {"tyres": np.where(STIFF, "B", "A")}, "Tyre"),
        (np.linspace(0, 1, 16), {"drift": 1.5}, "the order of testing"),
    ],
)
def test_what_cannot_be_told_apart_is_named_and_wins_nothing(idle, options, rival):
    table = answers(campaign(parts=parts_with(6.0 * idle), **options))
    own = table[table["part"] == "idle"]
    assert set(own["note"]) == {f"changed together with {rival}"} and set(own["verdict"]) == {"cannot tell"}
    assert own["effect"].isna().all()
    assert_true_effects(table, ["bush", "mount"])


def test_a_tyre_that_is_given_as_a_channel_counts_too():
    data = campaign(parts=parts_with(6.0 * STIFF), tyres=np.where(STIFF, "B", "A"))
    code = np.broadcast_to(STIFF.repeat(4)[:, None, None], data.X[:, :1].shape)
    pressure = {"Pressure": data.factors["Pressure [bar]"]}
    table = answers(data.rebuild(X=np.hstack([data.X, code]), channels=[*data.channels, "tyre B"], factors=pressure))
    assert set(table.query("part == 'idle'")["note"]) == {"changed together with tyre B"}
    assert_true_effects(table, ["bush", "mount"])


def test_a_speed_that_builds_share_in_part_is_taken_out():
    speeds = [[50, 65, 80, 80] if stiff else [50, 50, 65, 80] for stiff in STIFF]
    assert_true_effects(answers(campaign(parts=parts_with(6.0 * STIFF), speeds=speeds)))


def test_dates_overrule_the_order_of_names():
    data = campaign(parts=parts_with(np.linspace(-4, 4, 16)))
    days = np.random.default_rng(0).permutation(16).repeat(4).astype("timedelta64[D]")
    assert_true_effects(answers(data.rebuild(date=np.datetime64("2026-05-01") + days)))


def test_a_part_swapped_half_way_through_a_drift_is_seldom_blamed():
    tables = [
        answers(campaign(seed, parts=parts_with(6.0 * (np.arange(16) > 7), seed), drift=1.5)) for seed in range(10)
    ]
    assert np.mean([table.query("part == 'idle'")["verdict"] != "cannot tell" for table in tables]) <= 0.2


def test_factors_are_answered_from_the_starting_build():
    data = campaign()
    on_a = data.group[data.factors["Tyre"].index("A")]
    np.testing.assert_allclose(answers(data, set={"tyre": "b"}, build=on_a)["effect"], TYRES["B"], atol=0.3)
    np.testing.assert_allclose(answers(data, set={"Tyre": "A"}, build=on_a)["effect"], 0, atol=1e-9)
    lower = answers(data, {"bush": 0.7}, set={"Pressure": "2,0 bar"})
    true = PER_BAR * (2.0 - np.mean(data.factors["Pressure [bar]"])) + SOFTER * SLOPES[:, 0]
    np.testing.assert_allclose(lower["effect"], true, atol=0.4)
    assert set(lower["note"]) == {"beyond the builds"} and set(lower["part"]) == {"bush + Pressure = 2 bar"}


def test_a_factor_that_never_changed_has_no_answer():
    data = campaign()
    table = answers(data.rebuild(factors={"Pressure": [2.4] * 64}), set={"Pressure": 2.2})
    assert set(table["note"]) == {"Pressure was not varied"} and table["effect"].isna().all()


def test_an_effect_is_given_at_each_tested_condition():
    data = campaign()
    fast = np.array(data.conditions["speed [km/h]"]) == 80
    data = data.rebuild(y=data.Y + (0.5 * fast * (data.X[:, 2, 0] - 120))[:, None, None])
    for at, slope in (({"speed": 50}, 0), ({"Speed": "80 km/h"}, 0.5), ({}, 0.25)):
        table = answers(data, {"idle": 0.7}, at=at)
        assert (table["low"] < SOFTER * slope).all() and (SOFTER * slope < table["high"]).all()
        assert set(table["verdict"]) == {"quieter" if slope else "cannot tell"}


def test_gaps_leave_the_answers_standing():
    data = without(without(without(campaign(), range(4), [0]), range(8, 13), [7]), [30], [3, 4, 5])
    assert_true_effects(answers(data))
    with pytest.raises(InputError, match="A part of V0-1 has no table"):
        answers(data, build="V0-1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"speed": 65}}, "Choose from 50 km/h, 80 km/h"),
        ({"at": {"speed": "50 mph"}}, "Give a number in km/h"),
        ({"at": {"road": "cobbles"}}, "rough"),
        ({"at": {"Tyre": "A"}}, "condition"),
        ({"set": {"Tyre": "Z"}}, "Z"),
        ({"set": {"Tyre": "A", "tyre": "B"}}, "named twice"),
    ],
)
def test_unknown_values_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        answers(campaign(), **options)


def test_a_drift_that_the_model_put_down_to_a_part_is_taken_off_again():
    parts = np.random.default_rng(0).uniform(-4, 4, (16, 3))
    parts[:, 2] = np.linspace(-3, 3, 16) + np.random.default_rng(1).normal(0, 1.5, 16)
    model = rnbench.fit(campaign(parts=parts, tyres=["A"] * 16, drift=4, speeds=(50,)), "ridge-per-line")
    variant = rnbench.Variant(model, {"idle": 1.4})
    own = np.subtract(
        *(model.unbuilt_spectra(variant.variants.samples(each)) for each in (variant.design, variant.start))
    )
    table = variant.effects()
    assert own.mean() > 0.8
    assert abs(table["effect"].mean()) < own.mean() / 3 and set(table["verdict"]) == {"cannot tell"}


def test_a_factor_in_another_unit_is_refused():
    data = rnbench.simulate(builds=8)
    model = rnbench.fit(data.rebuild(factors={"Pressure [bar]": [2.2, 2.4, 2.6, 2.4] * 2}), "ridge")
    with pytest.raises(rnbench.InputError, match=r"220 bar: the builds had 2\.2 bar to 2\.6 bar"):
        rnbench.whatif(model, set={"Pressure": 220})


def test_a_part_that_changed_along_with_the_speed_is_not_counted_twice():
    parts = np.random.default_rng(0).uniform(-3, 3, (16, 3))
    parts[:, 0] += 4 * STIFF
    data = campaign(parts=parts, speeds=[[80] if stiff else [50] for stiff in STIFF], tyres=["A"] * 16)
    model = rnbench.fit(data)
    errors = []
    for row in np.flatnonzero(np.array(data.conditions["road"]) == "rough"):
        speed = data.conditions["speed [km/h]"][row]
        table = rnbench.Variant(model, build=data.group[row]).against({"rumble": 0})
        (margin,) = table.query("target == 'driver' and road == 'rough' and speed == @speed")["margin"]
        errors.append((-margin - data.schema.levels(data.Y[[row], 0])[0, 1]) * (1 if speed == 80 else -1))
    assert abs(np.mean(errors)) < 0.3


def test_a_limit_is_refused_where_a_seat_was_never_measured():
    data = campaign(speeds=(50, 65, 80), roads=("rough",))
    model = rnbench.fit(without(data, np.flatnonzero(np.array(data.conditions["speed [km/h]"]) == 50), [7]), "mean")
    with pytest.raises(InputError, match="rear was never measured at speed 50 km/h"):
        rnbench.Variant(model).against({"rumble": 70})
    assert len(rnbench.Variant(model, at={"speed": 80}).against({"rumble": 70})) == 2
