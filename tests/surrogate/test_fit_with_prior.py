"""`fit --prior`, on a made-up campaign in which every effect is known, and against dense linear algebra."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import rnbench
from rnbench import InputError
from rnbench.surrogate.posterior import transfer
from tests.messy import CHANNELS, FREQ, PARTS, SLOPES, TYRES, campaign

SOFTER_DB = 20 * np.log10(0.7)


def predecessor(seed=1, sign=1):
    """Return another car, whose mean spectra differ. With a `sign` of -1, its parts have the opposite effects."""
    data = campaign(seed)
    effects = (data.X[:, : len(PARTS), 0] - 120) @ SLOPES.T
    mean_difference = 4 + 3 * np.sin(FREQ / 15)
    return data.rebuild(y=data.Y + mean_difference + (sign - 1) * effects[..., None], name=f"old{sign:+}")


def rumble(effects):
    return effects[effects["band"] == "rumble"].set_index("target")


def design_only(data):
    X = data.X.copy()
    X[:, len(PARTS) :] = np.nan
    return data.rebuild(X=X)


@pytest.fixture(scope="module")
def four_builds():
    return rnbench.fit(campaign(builds=4), prior=[predecessor()])


def test_the_update_of_the_trust_is_bayesian_linear_regression():
    rng = np.random.default_rng(0)
    regressors = rng.normal(size=(4, 7))
    response = np.array([0.8, 0.3, 0.0, 0.0]) @ regressors + rng.normal(size=7)
    prior = transfer.Trust.before_evidence([None, None])
    posterior = transfer._updated(prior, regressors, response)

    likelihoods = []
    for component, (mean, covariance) in enumerate(zip(prior.means, prior.covariances, strict=True)):
        marginal = regressors.T @ covariance @ regressors + np.eye(7)
        gain = covariance @ regressors @ np.linalg.inv(marginal)
        assert posterior.means[component] == pytest.approx(mean + gain @ (response - mean @ regressors))
        assert posterior.covariances[component] == pytest.approx(covariance - gain @ regressors.T @ covariance)
        likelihoods.append(multivariate_normal(mean @ regressors, marginal).pdf(response))
    joint = prior.probabilities * likelihoods
    assert posterior.probabilities == pytest.approx(joint / joint.sum())


def test_four_builds_and_a_predecessor_find_the_true_effects(four_builds):
    effects = rumble(rnbench.whatif(four_builds, {"bush": 0.7}))
    assert effects["effect"].to_numpy() == pytest.approx(SOFTER_DB * SLOPES[:, 0], abs=0.5)
    assert effects.loc["driver", "verdict"] == "quieter"
    assert set(rnbench.whatif(four_builds, {"idle": 0.7})["verdict"]) == {"cannot tell"}
    errors = four_builds.prior_errors.xs("spectrum", level="band")
    assert (errors["with old+1"] < 0.8 * errors["without"]).all()


def test_levels_builds_and_errors_are_those_of_the_new_vehicle(four_builds):
    assert four_builds.about.builds == campaign(builds=4).builds.tolist()
    assert all(len(errors.run) == 16 for errors in four_builds.held_out_by_sources.values())
    with pytest.raises(InputError, match="V1-1"):
        rnbench.whatif(four_builds, build="V1-1")
    # The predecessor is 4 dB louder on average.
    lines = rnbench.predict(four_builds, design_only(campaign(seed=5))).spectra
    assert abs(np.mean(lines["predicted"] - lines["measured"])) < 1


@pytest.mark.parametrize("builds", [1, 2])
@pytest.mark.parametrize("sign", [1, -1])
def test_intervals_are_honest_from_one_build_even_if_the_prior_misleads(builds, sign):
    model = rnbench.fit(campaign(builds=builds), prior=predecessor(sign=sign))
    assert model.errors["rmse"].isna().all()
    levels = rnbench.predict(model, campaign(seed=5)).levels
    assert levels["measured"].between(levels["low"], levels["high"]).mean() >= 0.85
    # The rough road is 5 dB louder, which one build is enough to show.
    assert np.sqrt(np.mean((levels["predicted"] - levels["measured"]) ** 2)) < (1.5 if sign == 1 else 3)
    effects = rumble(rnbench.whatif(model, {"bush": 0.7}))
    assert effects.loc["driver", "verdict"] != "louder"


def test_one_build_shows_the_effect_of_speed_beside_a_logged_temperature():
    def with_temperature(data):
        temperature = np.random.default_rng(len(data)).normal(15, 3, len(data))
        return data.rebuild(conditions=data.conditions | {"air [°C]": temperature})

    new, later = (with_temperature(campaign(seed, builds, roads=("smooth",))) for seed, builds in [(0, 1), (5, 6)])
    levels = rnbench.predict(rnbench.fit(new, prior=predecessor()), later).levels
    slow, fast = levels["predicted"].to_numpy().reshape(6, 2, -1).mean(axis=(0, 2))
    assert fast - slow == pytest.approx(np.diff(new.Y.mean(axis=(1, 2)))[0], abs=0.7)


def test_a_misleading_prior_is_distrusted_beside_a_good_one():
    model = rnbench.fit(campaign(builds=6), prior=[predecessor(2, sign=-1), predecessor()])
    target = rnbench.Variant(model).variants.of_target(0)
    related = dict(zip(target.sources, target.posterior.trust.related, strict=True))
    assert related[0] < 0.1 and related[1] > 0.9
    assert list(model.prior_errors) == ["without", "with old-1", "with old+1", "with all"]
    assert rumble(rnbench.whatif(model, {"bush": 0.7})).loc["driver", "verdict"] == "quieter"


def test_the_order_of_the_priors_changes_nothing():
    priors = [predecessor(2, sign=-1), predecessor()]
    first, second = (rnbench.whatif(rnbench.fit(campaign(builds=2), prior=order)) for order in (priors, priors[::-1]))
    for column in ("effect", "low", "high"):
        assert first[column].to_numpy() == pytest.approx(second[column].to_numpy(), abs=1e-4, nan_ok=True)


# With parts, the weight of the trained model depends slightly on the held-out build, as `prior_errors` explains.
@pytest.mark.parametrize(("inputs", "tolerance_db"), [({"X": None, "channels": None}, 1e-6), ({}, 0.15)])
def test_a_held_out_build_does_not_affect_its_own_prediction(inputs, tolerance_db):
    data = campaign(builds=4).rebuild(**inputs)
    is_altered = data.group == data.builds[2]
    before, after = (
        rnbench.fit(data.rebuild(y=data.Y + shift * is_altered[:, None, None]), prior=predecessor()) for shift in (0, 3)
    )
    rows = is_altered[before.held_out_by_sources[1].run]
    assert rows.sum() == 4
    change = after.held_out_by_sources[1].spectra[rows] - before.held_out_by_sources[1].spectra[rows]
    assert change == pytest.approx(-3, abs=tolerance_db)


def test_the_trained_model_is_the_same_with_and_without_a_prior():
    data = campaign(builds=5, speeds=(50,))
    alone, with_prior = (rnbench.fit(data, "ridge", prior=prior) for prior in ([], [predecessor()]))
    assert np.array_equal(alone.driven.held_out.spectra, with_prior.driven.held_out.spectra)


def test_a_prior_finds_no_signal_in_null_data():
    data = campaign(builds=8, speeds=(50,), roads=("smooth",))
    noise = np.random.default_rng(0).normal(55, 2, data.Y.shape)
    errors = rnbench.fit(data.rebuild(y=noise), prior=predecessor()).errors
    assert (errors["rmse"] > 0.9 * errors["mean_rmse"]).xs("spectrum", level="band").all()


def test_only_the_prior_needs_to_have_tested_a_tyre():
    model = rnbench.fit(campaign(builds=4, tyres=["A"] * 4), prior=predecessor())
    effects = rumble(rnbench.whatif(model, build="V0-1", set={"Tyre": "B"}))
    assert effects["effect"].to_numpy() == pytest.approx(TYRES["B"], abs=0.7)


def test_a_prior_may_have_only_some_parts_and_no_sensors(caplog):
    old = predecessor()
    partial = old.rebuild(X=old.X[:, :1], channels=CHANNELS[:1])
    model = rnbench.fit(campaign(builds=1), prior=partial)
    assert "mount" in caplog.text and "hub x" in caplog.text
    effects = rnbench.whatif(model)
    assert effects["effect"].isna().tolist() == (effects["part"] != "bush").tolist()


def test_suggestions_from_one_build_use_the_range_of_the_prior():
    model = rnbench.fit(campaign(builds=1), prior=predecessor())
    best = rnbench.suggest(model, target="driver", change=1).iloc[0]
    assert best["bush"] < 0.8 and best["effect"] < 0
    assert len(rnbench.suggest(model, goal="learn", count=2)) == 2


def test_the_saved_model_gives_the_same_answers(four_builds, tmp_path):
    four_builds.save(tmp_path / "car.model")
    loaded = rnbench.load_model(tmp_path / "car.model")
    assert rnbench.whatif(loaded).equals(rnbench.whatif(four_builds))
    assert loaded.prior_errors.equals(four_builds.prior_errors)
    assert "old+1" in rnbench.Variant(loaded, {"bush": 0.7}, at={"speed": 80}).page({"rumble": 80})


@pytest.mark.parametrize(("model", "settings"), [("ridge", {}), ("gp", {}), ("cnn", {"epochs": 2})])
def test_other_models_train_on_three_builds(model, settings):
    fitted = rnbench.fit(campaign(builds=3), model, prior=predecessor(), settings=settings)
    assert fitted.is_trained
    assert rumble(rnbench.whatif(fitted, {"bush": 0.7})).loc["driver", "effect"] < 0


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda: campaign(builds=4).rebuild(name="copy"), "holds runs of the new vehicle"),
        (lambda: campaign(1, builds=2), "fewer than 3 builds"),
        (lambda: [predecessor(), predecessor()], "given twice"),
        (lambda: [predecessor()] * 9, "at most 8"),
        (lambda: campaign(1).rebuild(X=None, channels=None, factors={}), "shows no effect"),
    ],
)
def test_an_unusable_prior_is_refused_before_a_model_is_written(prior, message, tmp_path):
    with pytest.raises(InputError, match=message):
        rnbench.fit(campaign(builds=4), prior=prior(), out=tmp_path / "car.model")
    assert not list(tmp_path.iterdir())


def test_the_command_says_what_the_prior_adds_or_that_it_cannot_tell(cli):
    rnbench.save_dataset(predecessor(), "old.parquet")
    for builds, sentence in [(1, "The error cannot be measured"), (4, "lowers the error of the spectrum")]:
        rnbench.save_dataset(campaign(builds=builds), f"{builds}.parquet")
        result = cli("fit", "--data", f"{builds}.parquet", "--prior", "old.parquet", "--out", f"{builds}.model")
        assert result.exit_code == 0 and sentence in " ".join(result.stdout.split())
    result = cli("fit", "--data", "4.parquet", "--out", "alone.model")
    assert result.exit_code == 2 and "--prior" in result.stderr
