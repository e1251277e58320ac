import numpy as np
import pytest
import torch
from scipy.stats import pearsonr

from rnbench.training.backends.numba.einn import einn_terms
from rnbench.training.losses import AdaptiveEinn, Einn, PluginLoss, TrainingTargets, reciprocal_correlation

TRUE = np.array([[50.0, 52, 60, 53, 51, 50, 49, 48], [40.0, 41, 42, 43, 44, 45, 46, 47]])
ERROR = np.array([[1.0, 0, 2, 0, 0, 0, 0, -1], [0.0, 3, 0, 0, 0, 0, 1, -1]])
BOTH = torch.tensor([[0, 1]])


def scaled(values, low, span):
    return torch.tensor((values - low) / span, dtype=torch.float32)[None]


def targets(true=TRUE, low=40.0, span=10.0):
    return TrainingTargets(scaled(true, low, span), true[None], np.full((1, 1, 8), low), np.full((1, 1, 8), span))


def test_einn_terms_by_hand():
    terms = Einn(targets()).terms(scaled(TRUE + ERROR, 40, 10), BOTH)[0]
    np.testing.assert_allclose(terms[:, 0], [6 / 8 / 100, 11 / 8 / 100], rtol=1e-5)
    # Lines 1 to 3 surround the first curve's peak; the second has none, so its last two lines stand in.
    np.testing.assert_allclose(terms[:, 1], [4 / 3 / 100, 2 / 2 / 100], rtol=1e-5)
    np.testing.assert_allclose(terms[:, 2], 1 / pearsonr(TRUE, TRUE + ERROR, axis=1).statistic, rtol=1e-5)


@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e9])
def test_correlation_is_that_of_the_own_unit_under_line_scaling(unit):
    low, span = TRUE.min(axis=0) * unit, np.ptp(TRUE, axis=0) * unit
    terms = Einn(targets(TRUE * unit, low, span)).terms(scaled((TRUE + ERROR) * unit, low, span), BOTH)[0]
    np.testing.assert_allclose(terms[:, 2], 1 / pearsonr(TRUE, TRUE + ERROR, axis=1).statistic, rtol=1e-5)


def test_one_over_r_goes_on_along_its_tangent():
    values = reciprocal_correlation(torch.tensor([1.0, 0.5, 0.1, 0.0, -1.0]))
    np.testing.assert_allclose(values, [1, 2, 10, 20, 120], rtol=1e-6)


def test_adaptive_weights_by_hand():
    loss, prediction = AdaptiveEinn(targets()), scaled(TRUE + ERROR, 40, 10)
    loss.initialise(prediction, BOTH)
    record = dict(zip(("loss", *loss.diagnostic_names), loss(prediction, BOTH)[0].tolist(), strict=True))
    inverse_r = 1 / pearsonr(TRUE, TRUE + ERROR, axis=1).statistic
    sigma = np.array([np.std([6 / 800, 11 / 800]), np.std([4 / 300, 1 / 100]), np.std(inverse_r)])
    weights = 1 / (sigma * np.sqrt([8, 2.5, 8]))
    weights *= 3 / weights.sum()
    np.testing.assert_allclose([record[f"weight_{name}"] for name in loss.term_names], weights, rtol=1e-4)
    assert record["loss"] == pytest.approx(weights @ [17 / 1600, 7 / 600, inverse_r.mean()], rel=1e-4)


def test_a_flat_spectrum_gives_a_finite_loss_and_gradient():
    loss, prediction = AdaptiveEinn(targets(np.full((2, 8), 40.0))), torch.zeros(1, 2, 8, requires_grad=True)
    loss.initialise(prediction.detach(), BOTH)
    value = loss(prediction, BOTH)[0, 0]
    value.backward()
    assert value.isfinite() and prediction.grad.isfinite().all()


def test_terms_can_be_left_out():
    loss = Einn(targets(), peak=False, correlation=False)
    assert loss(scaled(TRUE + ERROR, 40, 10), BOTH)[0, 0] == pytest.approx(17 / 1600, rel=1e-5)


def test_a_plugin_loss_sees_one_fit():
    loss = PluginLoss(targets(), torch.nn.functional.l1_loss)
    assert loss(scaled(TRUE + ERROR, 40, 10), BOTH).item() == pytest.approx(9 / 160, rel=1e-5)


@pytest.mark.parametrize("peak", [True, False])
@pytest.mark.parametrize("correlation", [True, False])
def test_the_kernel_gives_the_slope_that_autograd_finds(peak, correlation):
    """The second spectrum is upside down, which puts its r below the knee."""
    plain, fused = (Einn(targets(), peak, correlation) for _ in range(2))
    fused.kernel, predicted = einn_terms, np.stack([TRUE[0], TRUE[1, ::-1]]) + ERROR
    torch.testing.assert_close(*(loss.value_and_gradient(scaled(predicted, 40, 10), BOTH) for loss in (fused, plain)))
