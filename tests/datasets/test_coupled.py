"""The vehicle that is solved as one structure."""

import numpy as np
import pytest

import rnbench
from rnbench.datasets.simulator.coupled.structure import Structure, rigid_motion
from rnbench.datasets.simulator.coupled.vehicle import IDLE_PART, SPRING_SHAPE
from rnbench.datasets.simulator.source import Conditions
from rnbench.simulator import CoupledCampaign

FREQ = np.array([23.0, 61.0, 140.0, 277.0])
OMEGA = 2 * np.pi * FREQ


@pytest.fixture(scope="module")
def campaign():
    return CoupledCampaign(seed=0)


def test_two_masses_match_the_closed_form_of_a_vibration_absorber():
    m1, m2, k1, k2, c2, loss = 40.0, 25.0, 2e5, 3e6, 150.0, 1 + 0.1j
    stretch = np.zeros((1, 3, 2))
    stretch[0, 2] = [1, -1]
    structure = Structure(np.array([m1, m2]), np.array([0, c2]), np.array([k1, 0]), stretch)

    motion = structure.receptance(np.array([[7.0, 8.0, k2]]), np.full(4, loss), np.array([[1.0], [0.0]]), FREQ)

    first = k1 + loss * k2 - m1 * OMEGA**2
    second = loss * k2 + 1j * OMEGA * c2 - m2 * OMEGA**2
    determinant = first * second - (loss * k2) ** 2
    np.testing.assert_allclose(motion[:, 0, 0], second / determinant)
    np.testing.assert_allclose(motion[:, 1, 0], loss * k2 / determinant)


def test_a_rotation_about_z_moves_a_point_in_front_to_the_left():
    np.testing.assert_allclose(rigid_motion(np.array([2.0, 0, 0])) @ [0, 0, 0.5, 0, 0, 0.01], [0, 0.02, 0.5])


def test_without_springs_a_knuckle_is_a_mass_on_its_tyre_and_the_cabin_is_silent(campaign):
    transfers = campaign.vehicle.transfers(np.ones(7), FREQ, specimens=np.zeros(SPRING_SHAPE))
    expected = -(OMEGA**2) / (230e3 * (1 + 0.2j) - 42 * OMEGA**2)
    np.testing.assert_allclose(transfers.knuckles[:, 2, 2], expected)
    assert not transfers.seats.any()


def test_moving_the_whole_car_as_one_rigid_body_stretches_no_spring(campaign):
    translation = np.array([0.3, -0.2, 0.5])
    rotation = np.array([0.02, 0.05, -0.03])

    def motion_at(x, y):
        return [*(translation + np.cross(rotation, [x, y, 0])), *rotation]

    knuckles = [motion_at(x, y) for y in (0.8, -0.8) for x in (1.4, -1.4)]
    subframes = [motion_at(x, 0) + [0] * 4 for x in (1.4, -1.4)]
    coordinates = np.concatenate([*knuckles, *subframes, motion_at(0, 0), np.zeros(30)])
    np.testing.assert_allclose(campaign.vehicle.structure.stretch @ coordinates, 0, atol=1e-12)


def test_the_truth_is_the_mean_of_many_runs_of_a_build_that_meets_its_tables(campaign, monkeypatch):
    monkeypatch.setattr("rnbench.datasets.simulator.coupled.campaign._SPECIMEN_SCATTER", 0.0)
    monkeypatch.setattr(Conditions, "scattered", lambda conditions, rng: conditions)
    mean_power = np.mean(10 ** (campaign.dataset([3], runs=30).y / 10), axis=0)
    errors = 10 * np.log10(mean_power) - campaign.truth(campaign.scales(3))
    assert abs(errors.mean()) < 0.05 and errors.std() < 0.17  # One run scatters by 0.75 dB.


def test_one_part_carries_nothing_and_all_others_matter(campaign):
    nominal = campaign.truth(np.ones(7))
    largest_changes = [np.abs(campaign.truth(1 - 0.3 * unit) - nominal).max() for unit in np.eye(7)]
    for part, change in zip(campaign.parts, largest_changes, strict=True):
        assert change == 0 if part == IDLE_PART else change > 0.5


def test_options_add_sensors_seats_and_speeds_to_the_same_car(campaign):
    data = CoupledCampaign(seed=0, subframe_sensors=True, speeds=(60, 80), seats=2).dataset(range(2))
    assert data.X.shape == (4, 24 + 21, 141) and data.Y.shape == (4, 2, 141)
    assert data.conditions == {"speed [km/h]": [60, 80, 60, 80]}
    assert np.mean(data.Y[1::2] - data.Y[::2]) > 1
    assert np.std(data.Y[::2, 0] - campaign.dataset(range(2)).y) < 0.3  # Only the wind is drawn differently.
    assert data.channels[27].at == ("front knuckle", "front subframe")


def test_a_relative_differs_more_with_its_distance(campaign):
    nominal = np.ones(7)
    same, close, distant = (campaign.related(distance).truth(nominal) for distance in (0, 1, 2))
    np.testing.assert_allclose(same, campaign.truth(nominal))
    assert 1 < np.std(close - same) < np.std(distant - same)
    assert not np.allclose(campaign.related().scales(0), campaign.scales(0))


def test_cae_variants_have_no_scatter(campaign):
    variants = campaign.cae(2)
    np.testing.assert_allclose(variants.y[1], campaign.truth(campaign.scales(1), Conditions(floor=False)), atol=1e-3)
    assert variants.cross is None and variants.channels == campaign.dataset([0]).channels


def test_null_data_has_the_inputs_of_one_build_and_the_targets_of_another(campaign):
    real, null = (campaign.dataset([0], null=null) for null in (False, True))
    assert np.array_equal(real.X, null.X) and np.std(real.y - null.y) > 1


def test_the_exports_import_as_the_simulated_dataset(tmp_path):
    simulated = rnbench.write_exports(tmp_path, "coupled", builds=2)
    (tmp_path / "car.yaml").write_text(rnbench.draft_manifest(tmp_path), encoding="utf-8")
    imported = rnbench.import_campaign(tmp_path / "car.yaml").dataset
    np.testing.assert_allclose(imported.y, simulated.y, atol=2e-3)
    assert imported.X.shape == simulated.X.shape and imported.cross is not None


@pytest.mark.parametrize("options", [{"seats": 3}, {"speeds": ()}, {"speeds": (0,)}])
def test_impossible_options_are_refused(options):
    with pytest.raises(rnbench.InputError):
        CoupledCampaign(**options)


def test_the_vehicle_is_frozen():
    """Published accuracies were measured on this car. Changing it would make them meaningless."""
    data = rnbench.simulate("coupled", builds=2, seed=1)
    np.testing.assert_allclose(data.y[1, ::35], [46.609, 63.782, 58.867, 43.29, 27.956], atol=2e-3)
    np.testing.assert_allclose(data.X[1, ::8, 50], [115.279, 120.33, 133.694, 121.391, 113.375], atol=2e-3)
