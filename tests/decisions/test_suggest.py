from itertools import product

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench import InputError, suggest
from rnbench.decisions.beam_search import best_changes
from tests.messy import PARTS, SLOPES, campaign

BUILT = campaign().X[::4, :3, 0] - 120


def in_db(table):
    return 20 * np.log10(table[PARTS].to_numpy())


def test_the_quietest_sets_and_what_they_cost_elsewhere(messy_model):
    table = suggest(messy_model, build="V0-1", change=2, count=3)
    reach = BUILT.min(axis=0) - BUILT[0]
    assert in_db(table)[0] == pytest.approx([reach[0], reach[1], 0], abs=1e-6)
    assert table["effect"].is_monotonic_increasing and len(table) == 3 and table["changes"].max() == 2
    assert (suggest(messy_model)["idle"][:2] == 1).all()  # a change must earn its place
    true = in_db(table) @ SLOPES.T
    assert table[["driver, rumble", "rear, rumble"]].to_numpy() == pytest.approx(true, abs=0.4)
    assert ((table["low"] - 0.1 < true.mean(axis=1)) & (true.mean(axis=1) < table["high"] + 0.1)).all()


def test_parts_are_held_and_bounded_and_stay_within_the_builds_unless_let(messy_model):
    changes = in_db(suggest(messy_model, hold=["Mount"], bounds={"bush": (0.9, 1.5)}, count=100))
    assert not changes[:, 1].any() and changes[:, 0].min() == pytest.approx(20 * np.log10(0.9))
    for beyond in (0, 0.25):
        table = suggest(messy_model, change=1, beyond=beyond).query("mount != 1")
        assert in_db(table)[0, 1] + BUILT[:, 1].mean() == pytest.approx(
            BUILT[:, 1].min() - beyond * np.ptp(BUILT[:, 1])
        )
        assert list(table["note"]) == ["beyond the builds" if beyond else ""]


def test_only_real_variants_are_offered(cli):
    parts = np.random.default_rng(0).choice([-3.0, 0.0, 2.0], (16, 3))
    rnbench.fit(campaign(parts=parts, speeds=(50,)), "mean", out="model")
    for goal in ("quiet", "learn"):
        table = suggest("model", goal, beyond=0.3)
        start = parts[int(table["start"][0].removeprefix("V0-")) - 1]
        assert set((start + in_db(table)).round(6).ravel()) <= {-3, 0, 2}
    assert ", as in V0-" in cli("suggest", "model").stdout


def test_a_limit_at_one_seat_asks_for_other_parts_than_quiet_does(messy_model):
    start = rnbench.Variant(messy_model).against({"rumble": 0}).query("target == 'rear'")["margin"].min()
    table = suggest(messy_model, limit=pd.DataFrame({"band": ["rumble"], "rear [dB]": -start - 1.5}), count=3)
    assert table["bush"][0] > 1 > table["mount"][0]  # a stiffer bush is quieter at the rear alone
    assert table["probability"].is_monotonic_decreasing and table["probability"][0] > 0.8 and table["margin"][0] > 0.5


def test_learning_untangles_parts_that_changed_together():
    parts = np.random.default_rng(0).uniform(-4, 4, (10, 3))
    parts[:, 1], parts[:, 2] = parts[:, 0], 0
    model = rnbench.fit(campaign(builds=10, parts=parts, speeds=(50,)), "mean")
    assert rnbench.whatif(model)["effect"].isna().all()
    more = np.vstack([parts, parts.mean(axis=0) + in_db(suggest(model, "learn", count=4))])
    # Four builds give each effect to about 0.25 dB, so it is averaged over several measurements of the campaign.
    models = [rnbench.fit(campaign(seed, builds=14, parts=more, speeds=(50,)), "mean") for seed in range(4)]
    softer = pd.concat(map(rnbench.whatif, models)).query("target == 'rear' and band == 'rumble' and factor == 0.7")
    effects = softer.groupby("part")["effect"].mean(skipna=False)
    assert list(effects[PARTS]) == pytest.approx(SLOPES[1] * 20 * np.log10(0.7), abs=0.3)


def test_the_search_finds_what_trying_everything_does():
    levels = np.array([-4.0, -2, 2, 4])
    for seed in range(10):
        rng = np.random.default_rng(seed)
        slopes, bends = rng.normal(size=5), rng.normal(0, 0.05, (5, 5))

        def cost(sets, slopes=slopes, bends=bends):
            return sets @ slopes + np.vecdot(sets @ bends, sets)

        every = np.array(list(product([0, *levels], repeat=5)))
        least = cost(every[np.count_nonzero(every, axis=1) <= 3]).min()
        assert cost(best_changes(cost, [levels] * 5, 3))[0] == pytest.approx(least, rel=0.03)


def test_the_search_grows_in_step_with_the_parts_and_ends_when_no_change_gains():
    def searched(slopes):
        batches = []

        def cost(sets):
            batches.append(len(sets))
            return sets @ slopes

        return best_changes(cost, [np.array([-2.0, 2])] * len(slopes), len(slopes), min_gain=0.05)[0], batches

    (_, few), (best, many) = searched(np.ones(50)), searched(np.ones(100))
    assert list(best) == [-2] * 100
    assert sum(many) < 2.5 * sum(few) and max(many) <= 256
    best, mostly_idle = searched(np.where(np.arange(100) < 6, 1, 0.001))
    assert list(best) == [-2] * 6 + [0] * 94 and sum(mostly_idle) < sum(many) / 4


def test_the_command(cli, messy_model):
    result = cli(
        "suggest", messy_model, "--bound", "bush=0,8:1.2", "--at", "speed=80", "--band", "Rumble", "--out", "next.csv"
    )
    expected = suggest(messy_model, band="rumble", bounds={"bush": (0.8, 1.2)}, at={"speed": 80})
    assert list(pd.read_csv("next.csv")["effect"]) == pytest.approx(list(expected["effect"]), rel=1e-4)
    assert list(expected)[:6] == [*PARTS, "effect", "low", "high"]
    for phrase in ("bush x 0.80", "At speed 80 km/h", "each number of changes", "rear, overall dB(A)"):
        assert phrase in result.stdout
    assert "teach the most" in cli("suggest", messy_model, "--goal", "learn", "--count", "2").stdout


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"goal": "quite"}, "Did you mean 'quiet'"),
        ({"band": "rumbel"}, "Did you mean 'rumble'"),
        ({"hold": PARTS}, "No part can change"),
        ({"hold": "bash"}, "Did you mean 'bush'"),
        ({"bounds": {"bush": (1.2, 0.8)}}, "on either side of 1"),
        ({"bounds": {"bush": 0.8}}, "on either side of 1"),
        ({"change": 0}, "Allow 1 or more"),
        ({"count": 1000}, "1 to 100"),
        ({"beyond": 25}, "from 0 to 1"),
    ],
)
def test_bad_requests(messy_model, asked, message):
    with pytest.raises(InputError, match=message):
        suggest(messy_model, **asked)


def test_parts_that_only_changed_together_are_suggested_together_and_apart_are_noted():
    parts = np.random.default_rng(0).uniform(-4, 4, (16, 3))
    parts[:, 1] = parts[:, 0]
    model = rnbench.fit(campaign(parts=parts, speeds=(50,)), "mean")
    changes = in_db(suggest(model))
    assert changes[0, 0] < -2 and changes[:, 0] == pytest.approx(changes[:, 1], abs=2.5)
    apart = rnbench.Variant(model, {"bush": 0.7})
    assert {*apart.spectra()["note"], *apart.against({"rumble": 70})["note"]} == {"not varied on its own"}
