"""Which samples are the same build."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnbench
from rnbench import Channel, Dataset, InputError
from rnbench.data.builds import label_equal_rows, merge_builds
from rnbench.preprocessing.suitability import check_trainable, notes
from tests.studies import run

FREQ = np.arange(20.0, 301.0, 10.0)
CHANNELS = [Channel("hub", unit="dB"), Channel("bush", unit="N/mm")]


def campaign(parts, names=None, seed=0):
    """Each set of parts has a spectrum of its own that nothing else predicts."""
    rng, shape = np.random.default_rng(seed), (len(parts), len(FREQ))
    own = rng.normal(0, 3, (max(parts) + 1, 2, len(FREQ)))[parts] + rng.normal(0, 0.3, (shape[0], 2, shape[1]))
    X = np.stack([100 + own[:, 0], np.broadcast_to(500.0 + 100 * np.array(parts)[:, None], shape)], axis=1)
    return Dataset(X, 60 + own[:, 1], FREQ, range(len(parts)) if names is None else names, channels=CHANNELS)


def test_spellings_of_a_name_are_one_build(caplog):
    data = campaign(list(range(6)), ["B01", "b01", "B1", " B01", "B10", "B1.5"])
    assert data.group.tolist() == ["B01"] * 4 + ["B10", "B1.5"]
    assert "b01 is B01" in caplog.text


@pytest.mark.parametrize("copied", [np.float32, lambda v: v.round(2), lambda v: v.round(1), lambda v: v * (1 + 4e-6)])
@pytest.mark.parametrize("whole", [True, False])
def test_a_copy_under_another_build_is_refused_by_every_command_that_trains(tmp_path, copied, whole):
    data = campaign(list(range(10)))
    data.y[7] = copied(data.y[2])
    if whole:
        data.X[7, 0] = copied(data.X[2, 0])
    (tmp_path / "mine.py").write_text("import rnbench\nrnbench.metric('one')(lambda y_true, y_pred: 1)")
    for command in (
        lambda: run(tmp_path, data, models=["mean"]),
        lambda: rnbench.fit(data, "mean"),
        lambda: rnbench.check(tmp_path / "mine.py", data),
    ):
        with pytest.raises(InputError, match="'2' and '7' are identical"):
            command()


@given(st.integers(0, 1000), st.integers(1, 12), st.sampled_from([0, 1, 5]))
def test_different_measurements_are_never_copies(seed, lines, decimals):
    rng = np.random.default_rng(seed)
    X = rng.normal(60, 3, (40, 6, lines)).round(decimals)
    check_trainable(Dataset(X, rng.normal(60, 3, (40, lines)).round(decimals), range(lines), range(40)))


@given(st.integers(0, 1000))
def test_alike_rows_are_found_among_many(seed):
    rng = np.random.default_rng(seed)
    source = rng.integers(0, 200, 300)
    rows = (rng.normal(60, 3, (200, 90)) * 10.0 ** rng.integers(-6, 6))[source]
    rows[::2] = rows[::2].astype(np.float32)
    label = label_equal_rows(rows)
    np.testing.assert_array_equal(label[:, None] == label, source[:, None] == source)


def test_builds_are_joined_through_others():
    assert merge_builds(np.array(list("abbccd")), np.array([0, 0, 2, 2, 4, 5])).tolist() == list("aaaaad")


def test_builds_with_the_same_parts_stay_on_one_side_and_the_output_says_so(tmp_path, cli):
    parts = np.arange(10).repeat(4)
    rnbench.save_dataset(data := campaign(parts), "data.npz")
    results = run(tmp_path, data, models=["knn"], protocols={"grouped": 10}, learning_curve=["knn"])
    for _, tested in results.predictions.groupby("split"):
        assert set(np.bincount(parts[tested["sample"].astype(int)])) == {0, 4}
    assert results.leaderboard()["rmse"].item() > 2.5 and results.provenance.datasets["data"].builds == 10
    fitted = cli("fit", "--data", "data.npz", "--model", "knn", "--out", "model").stdout
    assert rnbench.load_model("model").errors["rmse"].iloc[0] > 2.5
    for text in (fitted, cli("compare", results.folder).stdout, (results.folder / "report.html").read_text()):
        assert "The 40 builds have only 10 sets of parts" in text


def test_too_few_sets_of_parts_are_split_by_name_and_the_output_says_what_that_means():
    data = campaign([0] * 7 + [1])
    assert data.block_count == 8 and "not for new parts" in notes(data)[0]
