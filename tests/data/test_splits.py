import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rnbench.data.splits import grouped_split, random_split, subset_sizes


@given(st.lists(st.integers(1, 4), min_size=5, max_size=30), st.integers(0, 5), st.integers(-5, 2**40))
def test_a_round_tests_every_row_once_and_never_splits_a_build(runs, round_, seed):
    group = np.repeat(np.arange(len(runs)), runs).astype(str)
    splits = [grouped_split(group, 5 * round_ + fold, seed) for fold in range(5)]
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(group)))
    for train, test in splits:
        assert len(train) + len(test) == len(group)
        assert not set(group[train]) & set(group[test])
        assert len(set(group[test])) in (len(runs) // 5, len(runs) // 5 + 1)


def test_rounds_and_seeds_differ():
    group = np.arange(20)
    assert len({tuple(grouped_split(group, split, seed)[1]) for split in (0, 5, 10) for seed in (0, 1)}) == 6


def test_the_papers_ratios():
    afw = {"train": 80, "test": 20, "validation": 2}
    assert subset_sizes(102, afw) == afw
    assert subset_sizes(16, afw) == {"train": 13, "test": 3}
    assert subset_sizes(20, {"train": 210, "test": 90, "validation": 0}) == {"train": 14, "test": 6}
    assert sorted(np.concatenate(list(random_split(102, afw, 0, 0).values()))) == list(range(102))
