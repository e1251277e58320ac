import numpy as np
import pytest

import rnbench
from tests.messy import campaign, without

DAY = np.datetime64("2026-01-01")


def number(data):
    return np.array([int(name.partition("-")[2]) for name in data.group])


def half_width(model, data, table="spectra"):
    return getattr(rnbench.predict(model, data), table).eval("high - predicted").mean()


def test_intervals_widen_with_distance_from_the_training_builds():
    model = rnbench.fit(campaign(), "ridge")
    widths = [half_width(model, campaign(1, builds=5, parts=np.full((5, 3), level))) for level in (0.0, 8.0, 16.0)]
    assert 1.2 * widths[0] < widths[1] < widths[2] / 1.2


def test_a_new_family_gets_the_errors_of_held_out_families(tmp_path):
    data, new = campaign(builds=20), campaign(1)
    offsets = np.array([-3, 0, 1, 3.0])  # of the body, which no input shows
    data = data.rebuild(y=data.Y + offsets[number(data) % 4, None, None], family=[f"car {n % 4}" for n in number(data)])
    rnbench.fit(data, "mean", out=tmp_path / "model")
    known, unknown, unnamed = (
        half_width(tmp_path / "model", new.rebuild(family=[name] * len(new))) for name in ("CAR 1", "van", "")
    )
    assert 1.05 * known < unknown == unnamed


@pytest.mark.parametrize("table", ["spectra", "levels"])
def test_intervals_reach_as_far_as_a_drift_has_gone(table):
    data, new = campaign(drift=4), campaign(1)
    model = rnbench.fit(without(data, [0], [4]).rebuild(date=DAY + number(data)), "ridge")
    during, later = (new.rebuild(y=new.Y + 4 * day / 16, date=[DAY + day] * len(new)) for day in (8, 32))
    rows = getattr(rnbench.predict(model, later), table)
    assert rows["measured"].between(rows["low"], rows["high"]).mean() > 0.7
    assert half_width(model, during, table) < half_width(model, new, table) < half_width(model, later, table) / 1.5
