import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnbench import Channel, Dataset, InputError
from rnbench.benchmark.planning.plan import make_plan
from rnbench.data.families import families, has_families
from rnbench.utils.digests import digest

DAY = np.datetime64("2026-03-02")


def campaign(parts=None, seed=0, **columns):
    """Two runs of each build."""
    rng = np.random.default_rng(seed)
    parts = rng.uniform(-4, 4, (16, 6)) if parts is None else parts
    build = np.arange(len(parts)).repeat(2)
    X = np.broadcast_to(120 + parts[build, :, None], (len(build), parts.shape[1], 8))
    channels = [Channel(f"part {index}", "stiffness", "dB re 1 N/m") for index in range(parts.shape[1])]
    columns = {name: np.asarray(own)[build] if len(own) == len(parts) else own for name, own in columns.items()}
    return Dataset(X, rng.normal(60, 1, (len(build), 8)), np.arange(20, 28), build, channels=channels, **columns)


def splits(data, protocol, **overrides):
    plan = make_plan("standard", data=data, models="mean", protocol=protocol, **overrides)
    return [cell.points[0].final.protocol.indices(data) for cell in plan.cells]


def planned(data, suite="standard"):
    return make_plan(suite, data=data, models="mean").suites[0].protocols


@pytest.mark.parametrize(("count", "expected"), [(2, 2), (4, 4), (8, 5)])
def test_each_family_is_held_out_whole_and_once(count, expected):
    data = campaign(family=[f"car {index % count}" for index in range(16)])
    own = splits(data, "family")
    assert len(own) == expected
    assert sorted(np.concatenate([test for _, test in own])) == list(range(32))
    assert not any(set(data.family[train]) & set(data.family[test]) for train, test in own)


def test_a_family_that_leaves_too_little_to_train_on_is_not_held_out():
    data = campaign(family=["old"] * 14 + ["new"] * 2)
    assert [set(data.family[test]) for _, test in splits(data, "family")] == [{"new"}]


def test_a_build_under_two_families_joins_them_and_one_under_none_is_its_own():
    days = np.repeat(["mon", "tue", "wed", ""], 8)
    days[7] = "tue"
    assert sorted(np.unique(families(campaign(family=days)), return_counts=True)[1]) == [2, 2, 2, 2, 8, 16]


def test_forward_trains_only_on_what_was_measured_before():
    rng = np.random.default_rng(0)
    date = (DAY + rng.permutation(16) // 2).repeat(2)
    date[np.argmin(date)] = DAY + 99  # the first build is driven again at the very end
    data = campaign(date=date)
    own = splits(data, "forward")
    assert [len(set(data.group[test])) for _, test in own] == [2, 2, 2, 2]
    for train, test in own:
        assert set(train) == set(np.flatnonzero(data.date < data.date[test].min()))
        assert not set(data.group[train]) & set(data.group[test])


def test_the_default_suites_add_what_the_data_allows():
    assert planned(campaign()) == planned(campaign(date=[DAY] * 16, family=["car"] * 16)) == {"grouped": 10}
    both = campaign(date=DAY + np.arange(16), family=list("abcd") * 4)
    assert planned(both) == {"grouped": 10, "family": 4, "forward": 5}
    assert planned(both, {"extends": "standard", "protocols": {"grouped": 3}}) == {"grouped": 3}


@pytest.mark.parametrize(("protocol", "column"), [("family", "Family"), ("forward", "Date")])
def test_a_protocol_that_was_asked_for_is_never_left_out(protocol, column):
    with pytest.raises(InputError, match=f"{protocol} cannot run.*{column} column"):
        splits(campaign(), protocol)
    with pytest.raises(InputError, match=f"{protocol} cannot run"):
        planned(campaign(), {"extends": "standard", "protocols": {"grouped": 5, protocol: 5}})


def test_clear_clusters_of_parts_are_families():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        donor = np.arange(16) % 4
        data = campaign(rng.normal(0, 3, (4, 6))[donor] + rng.normal(0, 0.5, (16, 6)))
        assert has_families(data)
        # Two donors that happen to be alike may be taken as one, but none is divided.
        assert len(set(zip(families(data), donor.repeat(2), strict=True))) == 4


@pytest.mark.parametrize("in_db", [True, False])
def test_families_are_found_in_tables_without_a_unit(in_db):
    rng = np.random.default_rng(0)
    donor = np.arange(16) % 4
    levels = 110 + rng.normal(0, 2, (4, 6, 1))[donor] + rng.normal(0, 0.2, (16, 6, 1))
    tables = levels.repeat(5, axis=2) if in_db else 10 ** (levels.repeat(5, axis=2) / 20)
    channels = [Channel(f"bush {index}", "stiffness") for index in range(6)]
    data = Dataset(tables, rng.normal(60, 3, (16, 5)), range(20, 25), range(16), channels=channels)
    np.testing.assert_array_equal(families(data)[:, None] == families(data), donor[:, None] == donor)


def test_ordinary_designs_have_no_families():
    rng = np.random.default_rng(0)
    designs = [rng.uniform(-4, 4, (16, parts)) for parts in (1, 2, 3, 8) for _ in range(10)]
    designs += [rng.choice([-3.0, 3.0], (16, 6)) for _ in range(10)]
    designs += [np.vstack([np.zeros(8), 3 * np.eye(8), -3 * np.eye(8)])]
    assert not any(has_families(campaign(parts)) for parts in designs)


def test_a_family_split_does_not_test_parts_that_another_family_has():
    parts = np.random.default_rng(0).uniform(-4, 4, (16, 6))
    parts[:4] = parts[0]  # Every donor car was first measured with the same baseline parts.
    data = campaign(parts, family=[f"car {index % 4}" for index in range(16)])
    family_splits = splits(data, "family")
    assert len(family_splits) == 4
    for train, test in family_splits:
        (tested_family,) = set(data.family[test])
        members = {build for build in range(16) if f"car {build % 4}" == tested_family}
        assert set(data.group[test].astype(int)) == members - {0, 1, 2, 3}
        assert set(data.group[train].astype(int)) == set(range(16)) - members


def test_families_that_all_have_the_same_parts_cannot_be_held_out(caplog):
    parts = np.tile(np.random.default_rng(0).uniform(-4, 4, (8, 6)), (6, 1))
    data = campaign(parts, family=np.arange(6).repeat(8))
    assert planned(data) == {"grouped": 10}
    assert "family is left out, although the data names 6 families" in caplog.text
    with pytest.raises(InputError, match="parts occur in only one"):
        splits(data, "family")


def test_fits_stored_under_the_first_family_protocol_are_not_reused():
    data = campaign(family=list("abcd") * 4)
    for cell in make_plan("standard", data=data, models="mean", splits=1).cells:
        fit = cell.points[0].final
        first_key = digest(fit.dataset_fingerprint, fit.recipe.key, vars(fit.split))
        assert (fit.key == first_key) == (cell.label.protocol != "family")


@settings(max_examples=8)
@given(seed=st.integers(0, 10_000), family_count=st.sampled_from([0, 4, 7]))
def test_no_protocol_but_paper_divides_a_build_or_builds_with_the_same_parts(seed, family_count):
    rng = np.random.default_rng(seed)
    design_of_build = rng.permutation([*range(20), *rng.integers(0, 20, 8)])
    # Without declared families, the four clusters of parts become the families.
    part_sets = rng.normal(0, 4, (4, 6))[np.arange(20) % 4] + rng.normal(0, 0.4, (20, 6))
    columns = {"date": DAY + rng.integers(0, 60, 56)}
    if family_count:
        columns["family"] = rng.integers(0, family_count, 28)
    data = campaign(part_sets[design_of_build], seed, **columns)
    design_of_sample = design_of_build.repeat(2)
    suite = {
        "protocols": {"grouped": 5, "family": 7, "forward": 5, "paper": 1},
        "rows": {"train": 60, "test": 20},
        "learning_curve": ["cnn"],
        "models": [{"model": "cnn", "settings": {"early_stopping": 2}, "search": {"lr": [0.01, 0.1]}}],
        "seed": seed,
    }
    checked = set()
    for cell in make_plan(suite, data=data).cells:
        point = cell.points[0]
        outer_test = set(design_of_sample[point.final.divide(data).parts["test"].parents].ravel())
        for fit in (point.final, *point.trials, *point.learning):
            division = fit.divide(data)
            sides = (division.parts["train"], division.stopping, division.parts["test"])
            train, stopping, test = (set(design_of_sample[rows.parents].ravel()) for rows in sides)
            if cell.label.protocol == "paper":
                assert train & test
                continue
            assert train and test
            assert not train & test and not train & stopping and not stopping & test
            if fit.split.inner:
                assert not (train | stopping | test) & outer_test
            checked.add((cell.label.protocol, bool(fit.split.inner), bool(fit.split.builds)))
    assert len(checked) == 3 * 2 + 1
