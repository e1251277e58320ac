"""What an NVH engineer would check."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import find_peaks

from rnbench.data.spectra import power_sum
from rnbench.datasets.simulator import Campaign, simulate, source
from rnbench.datasets.simulator.campaign import VERSION
from rnbench.datasets.simulator.source import Conditions
from rnbench.datasets.simulator.vehicle import PART_AXLE, PARTS
from tests.levels import overall_dba

NOMINAL = np.ones(len(PARTS))
VEHICLES = pytest.mark.parametrize("seed", range(5))


@VEHICLES
def test_levels_are_those_of_a_car(seed):
    data = simulate("einn", seed=seed)
    typical = data.y.mean(axis=0)
    assert 58 < overall_dba(typical, data.freq) < 72
    assert np.ptp(data.schema.levels(typical[None])[0, :3]) < 15


@VEHICLES
def test_two_cavity_peaks_part_with_speed_and_ignore_the_bushings(seed):
    campaign = Campaign("afw", seed)

    def peaks(scales, speed):
        ear = campaign.truth(scales, Conditions(speed=speed))
        near = np.abs(campaign.freq - campaign.vehicle.cavity_freq) < 16
        found, about = find_peaks(ear[near], prominence=0.5)
        return np.sort(campaign.freq[near][found[np.argsort(about["prominences"])[-2:]]])

    assert np.ptp(peaks(NOMINAL, 60)) == pytest.approx(16, abs=2)
    assert np.ptp(peaks(NOMINAL, 90)) == pytest.approx(24, abs=2)
    np.testing.assert_allclose(peaks(campaign.scales(3), 60), peaks(NOMINAL, 60), atol=1)


@VEHICLES
def test_road_and_speed(seed):
    campaign, quiet = Campaign("einn", seed), Conditions(floor=False)
    rough = campaign.truth(NOMINAL, replace(quiet, roughness=4 * quiet.roughness))
    np.testing.assert_allclose(rough - campaign.truth(NOMINAL, quiet), 6.02, atol=0.001)
    slow, fast = (overall_dba(campaign.truth(NOMINAL, Conditions(speed=speed)), campaign.freq) for speed in (60, 120))
    assert 4 < fast - slow < 8


def test_one_bushing_moves_the_total_a_little_and_the_knuckles_too():
    changes = []
    for campaign in (Campaign("einn", seed) for seed in range(5)):
        inputs, ear = campaign.measure(NOMINAL)
        for stiffer in NOMINAL + 0.3 * np.eye(len(PARTS)):
            new_inputs, new_ear = campaign.measure(stiffer)
            changes.append(overall_dba(new_ear, campaign.freq) - overall_dba(ear, campaign.freq))
            assert np.abs(new_inputs - inputs)[:6].max() > 0.1
    assert 0.5 < np.abs(changes).max() < 2
    assert min(changes) < 0 < np.median(changes)


def test_path_contributions_add_up_to_the_total():
    campaign, quiet = Campaign("afw"), Conditions(floor=False)
    fine = np.arange(0.75, 300.5, 0.5)
    paths = campaign.contributions(campaign.scales(0))
    front, rear = (paths[:, axle == PART_AXLE].sum(axis=(1, 2)) for axle in (0, 1))
    cross = 2 * np.real(front.conj() * rear * source.rear_coherence(fine, quiet))
    density = source.road_psd(fine, quiet) * (np.abs(front) ** 2 + np.abs(rear) ** 2 + cross).sum(axis=0)
    total = 10 * np.log10(density.reshape(-1, 2).mean(axis=1) / 20e-6**2)
    np.testing.assert_allclose(total, campaign.truth(campaign.scales(0), quiet), atol=1e-6)


@VEHICLES
def test_the_overall_level_is_the_same_on_both_grids(seed):
    fine, coarse = Campaign("afw", seed), Campaign("einn", seed)
    assert power_sum(fine.truth(NOMINAL)[19:]) == pytest.approx(power_sum(coarse.truth(NOMINAL)), abs=0.05)


@pytest.mark.parametrize(("preset", "scatter"), [("afw", 1.0), ("einn", 0.7)])
def test_repeat_runs_scatter(preset, scatter):
    assert simulate(preset, builds=1, runs=60).y.std(axis=0).mean() == pytest.approx(scatter, abs=0.12)


@pytest.mark.parametrize(("preset", "shape"), [("afw", (16, 48, 300)), ("einn", (20, 30, 141))])
def test_a_seed_fixes_the_data_and_more_builds_leave_the_first_alone(preset, shape):
    data, more = simulate(preset, seed=3), simulate(preset, seed=3, builds=25)
    assert data.X.shape == shape and data.simulated
    np.testing.assert_array_equal(more.X[: shape[0]], data.X)
    np.testing.assert_array_equal(more.y[: shape[0]], data.y)
    assert not np.allclose(simulate(preset, seed=4).y, data.y, atol=3)


def test_the_truth_is_what_many_runs_average_to():
    campaign = Campaign("einn")
    scales = campaign.scales(0)
    rng = np.random.default_rng(0)
    average = 10 * np.log10(np.mean([10 ** (campaign.measure(scales, rng=rng)[1] / 10) for _ in range(300)], axis=0))
    assert np.abs(average - campaign.truth(scales)).max() < 0.15
    softer = scales * np.where(np.arange(len(PARTS)) == 2, 0.7, 1)
    np.testing.assert_allclose(
        campaign.effect(scales, "front strut", 0.7), campaign.truth(softer) - campaign.truth(scales)
    )


def test_null_targets_are_unrelated_to_the_inputs():
    def explained(data):
        design = np.column_stack([np.ones(len(data.y)), data.X[:, 6::3, 40]])
        residual = data.y - design @ np.linalg.lstsq(design, data.y)[0]
        return 1 - residual.var(axis=0).sum() / data.y.var(axis=0).sum()

    assert explained(simulate(builds=300)) > 0.6
    assert explained(simulate(builds=300, null=True)) < 0.06


def test_the_data_changes_only_with_the_version():
    data = simulate()
    assert (VERSION, data.X.mean(), data.y.std()) == pytest.approx((1, 118.8261, 7.36652), rel=1e-5)
