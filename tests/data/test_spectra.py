import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import rnbench
from rnbench.data.bands import quick_band_levels
from rnbench.data.spectra import a_weighting, peak_mask
from tests.training.einn_reference import peak_lines


def test_a_weighting_matches_the_standards_table():
    np.testing.assert_allclose(
        a_weighting(10 ** np.array([1.3, 2, 2.5, 3, 4])), [-50.5, -19.1, -6.6, 0, -2.5], atol=0.06
    )


@given(st.integers(0, 10_000), st.integers(1, 80))
def test_peaks_agree_with_scipy(seed, lines):
    spectra = np.random.default_rng(seed).normal(size=(4, lines))
    assert [np.flatnonzero(row).tolist() for row in peak_mask(spectra, width=1)] == [peak_lines(s) for s in spectra]


def test_a_flat_top_is_one_peak_and_a_shelf_is_none():
    assert np.flatnonzero(peak_mask(np.array([[0.0, 3, 3, 0, 0, 0, 1, 1, 2, 4, 4]]))).tolist() == [1]


def test_quick_band_levels_are_the_band_levels():
    dataset = rnbench.simulate(builds=2)
    quick = quick_band_levels(dataset.schema.band_weights, dataset.y.astype(np.float32))
    np.testing.assert_allclose(quick, dataset.schema.levels(dataset.y), atol=1e-4)
