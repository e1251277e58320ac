"""The Gaussian process behind what-if answers, against dense linear algebra and data with known effects."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import Matern

import rnbench
from rnbench.surrogate.posterior import prior as priors
from rnbench.surrogate.posterior import reml
from rnbench.surrogate.posterior.basis import CosineBasis
from rnbench.surrogate.posterior.kriging import Kriging
from rnbench.surrogate.posterior.measurements import Measurements
from rnbench.surrogate.posterior.prior import Builds, Prior
from rnbench.surrogate.posterior.spectrum import Posterior


def true_spectra(points, freq):
    """The first cause tilts a resonance, the second raises the level, and the third does nothing."""
    return 60 + 2 * points[:, [0]] * np.sin(freq / 15) + 0.7 * points[:, [1]]


def measurements(seed=0, count=12, freq=None, drift=0.0, families=None):
    freq = np.arange(20.0, 200, 4) if freq is None else freq
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, 3))
    time = np.linspace(-1.6, 1.6, count)
    spectra = true_spectra(points, freq) + drift * time[:, None] + rng.normal(0, 0.3, (count, 1))
    spectra += rng.normal(0, 0.5, spectra.shape)
    builds = Builds(points, time, np.full(count, -1) if families is None else families, np.ones(count))
    no = np.zeros(3, dtype=bool)
    rows = np.arange(count)
    return Measurements(builds, np.arange(3), no, no, freq, spectra, 0 * spectra, rows, rows % 5, None)


def prior_of(data):
    basis = CosineBasis(data.spectra, data.freq)
    return Prior(basis, data.cause_of_column, data.is_factor, data.is_category, np.zeros(len(basis.sizes)), 1)


def test_the_matern_kernel_is_that_of_scikit_learn():
    x = np.linspace(0, 5, 7)[:, None]
    np.testing.assert_allclose(priors._matern((x - x.T) ** 2, 1.7), Matern(1.7, nu=2.5)(x))


def test_a_length_scale_is_in_hertz_whatever_the_line_spacing():
    for step in (0.5, 1.0):
        freq = np.arange(0, 300, step)
        basis = CosineBasis(np.array([[1.0], [-1.0]]) + 0 * freq, freq)
        shapes = basis.deviations(np.diag(np.sqrt(basis.density(np.array([[10.0]]))[0, basis.group])))
        covariance = shapes.T @ shapes
        middle = len(freq) // 2
        correlation = covariance[middle, middle + round(10 / step)] / covariance[middle, middle]
        assert correlation == pytest.approx(np.exp(-1), abs=0.04)


def test_kriging_matches_a_gaussian_process_with_a_vague_mean():
    data = measurements(families=np.arange(12) % 3)
    prior = prior_of(data)
    hyperparameters = prior.mean_and_sd[0][None]
    new = np.random.default_rng(1).normal(size=(2, 3))
    kriging = Kriging(prior, hyperparameters, data.builds, data.spectra)

    vague = 1e3
    measured = prior.measured(hyperparameters, data.builds)[0] + vague
    cross = prior.signal(hyperparameters, new, data.builds.points)[0] + vague
    weights = np.linalg.solve(measured, cross.mT).mT
    covariance = prior.signal(hyperparameters, new, new)[0] + vague - weights @ cross.mT
    centre = data.spectra.mean(axis=0)
    coefficients = np.einsum("lqn,nl->ql", weights[prior.basis.group], prior.basis.coefficients(data.spectra - centre))
    np.testing.assert_allclose(kriging.mean(new)[0], centre + prior.basis.deviations(coefficients), atol=1e-3)
    np.testing.assert_allclose(kriging.covariance(new)[0], covariance, atol=1e-5)


def test_the_score_is_the_gradient_of_the_likelihood():
    data = measurements()
    prior = prior_of(data)
    likelihood = reml._Likelihood(prior, data.builds, prior.basis.coefficients(data.spectra - 60))
    score, information = likelihood.score_and_information(prior.start)
    expected = approx_fprime(prior.start, lambda values: likelihood.log(values[None], tempered=True)[0], 1e-6)
    np.testing.assert_allclose(score, expected, atol=2e-3)
    assert np.linalg.eigvalsh(information).min() > -1e-6


def test_intervals_hold_the_truth_and_an_idle_cause_is_not_taken_for_active():
    covered_spectra, covered_runs, active = [], [], []
    for seed in range(12):
        data = measurements(seed)
        posterior = Posterior(data)
        rng = np.random.default_rng(100 + seed)
        for point in rng.normal(size=(5, 1, 3)):
            truth = true_spectra(point, data.freq)[0]
            run = truth + rng.normal(0, 0.3) + rng.normal(0, 0.5, truth.shape)
            low, high = np.quantile(posterior.draw(point, None), [0.05, 0.95], axis=0)
            covered_spectra.append(np.mean((low < truth) & (truth < high)))
            low, high = np.quantile(posterior.draw_runs(point, None), [0.05, 0.95], axis=0)
            covered_runs.append(np.mean((low < run) & (run < high)))
        active.append(posterior.hyperparameters.active)
    assert np.mean(covered_spectra) > 0.85 and 0.85 < np.mean(covered_runs) < 0.95
    strong, _, idle = np.transpose(active)
    assert strong.min() > 0.99 and idle.max() < 0.9


@pytest.mark.parametrize("nuisance", ["drift", "family"])
def test_a_new_build_is_less_certain_under_drift_or_with_families(nuisance):
    families = np.arange(12) % 4
    plain = measurements(families=families)
    disturbed = measurements(families=families, drift=2.0 * (nuisance == "drift"))
    disturbed.spectra[:] += (nuisance == "family") * np.array([-3, -1, 1, 3])[families, None]
    centre = np.zeros((1, 3))
    posteriors = Posterior(plain), Posterior(disturbed)
    plain_sd, disturbed_sd = (posterior.draw_runs(centre, None).mean(axis=1).std() for posterior in posteriors)
    assert disturbed_sd > 3 * plain_sd
    effects = np.mean(
        posteriors[1].draw(np.array([[0.0, 0, 0], [0, 1, 0]]), None) - posteriors[1].draw(centre, None), 1
    )
    low, high = np.quantile(effects, [0.025, 0.975])
    assert -0.5 < low < 0.7 < high < 1.5


@pytest.mark.parametrize(("model_is_right", "lowest", "highest"), [(True, 0.9, 1.0), (False, 0.0, 0.1)])
def test_the_fitted_model_is_weighted_by_its_held_out_errors(model_is_right, lowest, highest):
    data = measurements()
    truth = true_spectra(data.builds.points, data.freq)
    predictions = truth if model_is_right else truth[::-1]
    weight = Posterior(Measurements(**vars(data) | {"model_errors": predictions - data.spectra})).stacking.weight
    assert lowest <= weight.centre.mean() <= highest


@pytest.mark.parametrize("line_count", [1, 2, 3])
def test_very_few_lines_and_constant_spectra_give_finite_answers(line_count):
    data = measurements(count=5, freq=100.0 + 50 * np.arange(line_count))
    for spectra in (data.spectra, np.full_like(data.spectra, 60)):
        posterior = Posterior(Measurements(**vars(data) | {"spectra": spectra}))
        assert np.isfinite(posterior.draw(np.zeros((2, 3)), None)).all()
        assert np.isfinite(posterior.draw_runs(np.zeros((1, 3)), None)).all()


def test_on_the_coupled_vehicle_answers_hold_the_truth_and_spare_the_idle_part():
    car = rnbench.simulator.CoupledCampaign(seed=0)
    data = car.dataset(range(16)).without_cross_spectra()
    table = rnbench.whatif(rnbench.fit(data), build="B01").query("factor == 0.7")
    start = car.scales(0)
    before = data.schema.levels(car.truth(start)[None])[0]
    after = data.schema.levels(np.array([car.truth(start * (1 - 0.3 * unit)) for unit in np.eye(len(start))]))
    bands = [band.name for band in data.schema.bands]
    true = np.array([(after - before)[car.parts.index(row.part), bands.index(row.band)] for row in table.itertuples()])
    is_firm = table["verdict"] != "cannot tell"
    assert ((table["low"] <= true) & (true <= table["high"])).mean() >= 0.8
    assert is_firm.sum() >= 3 and (table["effect"] * true > 0)[is_firm].all()
    assert not is_firm[table["part"] == "rear bump stop"].any()
