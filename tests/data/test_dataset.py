"""Copies of a dataset."""

from functools import cached_property

import numpy as np

from rnbench import Dataset


def test_a_changed_copy_does_not_keep_the_values_that_were_cached_for_the_original():
    rng = np.random.default_rng(0)
    X = rng.normal(100, 3, (6, 2, 5))
    y = rng.normal(60, 3, (6, 5))
    original = Dataset(X, y, range(20, 25), range(6))
    cached_names = [name for name, member in vars(Dataset).items() if isinstance(member, cached_property)]
    for name in cached_names:
        getattr(original, name)

    changed = original.replace(X=original.X + 1)

    assert set(cached_names) & set(vars(changed)) == {"block"}
    assert changed.fingerprint != original.fingerprint
    assert changed.fingerprint == Dataset(original.X + 1, y, range(20, 25), range(6)).fingerprint
