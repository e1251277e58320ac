import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnbench
from rnbench import registry
from rnbench.benchmark.planning.plan import make_plan
from rnbench.data.splits import grouped_split
from rnbench.models.auto import auto
from rnbench.models.otpa import otpa
from rnbench.models.paths import paths
from rnbench.models.restoring import restore_classical_model
from tests.rig import Rig
from tests.studies import held_out, run

RIG = Rig(top=70)
SMALL = Rig(seconds=4, top=36)


def error(model, test):
    return np.sqrt(np.mean((model.predict(test.without_target()) - test.y) ** 2))


def halves(data):
    return data.take(np.arange(10)), data.take(np.arange(10, len(data)))


@pytest.fixture(scope="module")
def data():
    return RIG.dataset(range(18))


def test_phase_and_parts_together_halve_the_error(data):
    train, test = halves(data)
    by_levels, fitted = error(auto(train.without_cross_spectra()), test), auto(train)
    assert max(error(fitted, test), error(paths(train), test)) < 0.6 * min(by_levels, error(otpa(train), test))
    assert error(fitted, test.without_cross_spectra()) == by_levels


def test_without_at_the_fit_finds_what_loads_the_parts():
    train, test = halves(RIG.dataset(range(18), at=False))
    assert error(paths(train), test) < 0.75 * error(auto(train.without_cross_spectra()), test)


def test_otpa_finds_transfers_that_never_change():
    def fixed_paths(build, signals):
        signals[:12] *= np.random.default_rng(build).lognormal(0, 0.5, (12, 1))
        signals[12] = signals[0] - 2 * np.roll(signals[4], 2)
        return signals

    train, test = halves(SMALL.dataset(range(14), edit=fixed_paths))
    assert error(otpa(train), test) < 0.1 < 2 < test.y.std(axis=0).mean()


def test_auto_gives_no_share_to_paths_that_know_nothing():
    def unrelated(build, signals):
        signals[12] = RIG.signals(100 + build)[12]
        return signals

    train, test = halves(RIG.dataset(range(18), edit=unrelated))
    assert error(auto(train), test) < 1.03 * error(auto(train.without_cross_spectra()), test)


@pytest.mark.parametrize("model", [auto, paths, otpa])
def test_states_give_the_same_predictions(data, model):
    train, test = halves(data)
    fitted = model(train)
    np.testing.assert_array_equal(restore_classical_model(fitted.state()).predict(test), fitted.predict(test))


def test_conditions_targets_and_gaps(tmp_path):
    def broken(build, signals):
        signals[{1: [0, 1, 2], 4: [13]}.get(build, [])] = 0
        return signals

    data = Rig(top=44, seats=2).dataset(range(12), speeds=(1.0, 1.6), edit=broken)
    scores = held_out(run(tmp_path, data, models=["auto", "paths", "otpa", "ridge-per-line"], protocols={"grouped": 2}))
    errors = scores.groupby("model")["rmse"].mean()
    assert (scores["status"] == "ok").all()
    assert errors[["auto", "paths"]].max() < 0.7 * errors[["otpa", "ridge-per-line"]].min()


class Spy:
    """It predicts from every number that it is shown."""

    def __init__(self, sensors):
        self.count = len(sensors)

    def fit(self, X, y, cross_spectra):
        np.testing.assert_allclose(10 * np.log10(cross_spectra[:, self.count, self.count].real), y)
        self.shared = cross_spectra[:, :-1, -1].mean(axis=0)

    def predict(self, X, cross_spectra):
        return np.log(np.abs(cross_spectra.sum(axis=(1, 2)) + self.shared.sum(axis=0)))


@settings(max_examples=3)
@given(seed=st.integers(0, 1000), gain=st.sampled_from([0.5, 3.0]), augmentation=st.sampled_from(["none", "mixup"]))
def test_a_test_runs_microphone_changes_no_prediction(tmp_path_factory, seed, gain, augmentation):
    rnbench.estimator("spy", cross_spectra=True)(Spy)
    tested = grouped_split(np.arange(7), 0, seed)[1]

    def other_microphone(build, signals):
        signals[12] = (
            gain * np.random.default_rng(seed + build).permutation(signals[12]) if build in tested else signals[12]
        )
        return signals

    models = [{"model": name, "settings": {"augmentation": augmentation}} for name in ("auto", "paths", "otpa", "spy")]
    before, after = (
        run(tmp_path_factory.mktemp("run"), data, models=models, protocols={"grouped": 1}, seed=seed).predictions
        for data in (SMALL.dataset(range(7)), SMALL.dataset(range(7), edit=other_microphone))
    )
    assert before["model"].nunique() == 4 and not np.allclose(np.stack(before["y_true"]), np.stack(after["y_true"]))
    np.testing.assert_array_equal(np.stack(before["y_pred"]), np.stack(after["y_pred"]))


class Hoarder(Spy):
    """It keeps more than arrays, so it is saved as its training rows."""

    def fit(self, X, y, cross_spectra):
        self.kept = {"shared": cross_spectra[:, :-1, -1].mean(axis=0)}

    shared = property(lambda self: self.kept["shared"])


@pytest.mark.parametrize("estimator", [Spy, Hoarder])
def test_a_plugin_with_cross_spectra_is_saved(tmp_path, estimator):
    rnbench.estimator("mine", cross_spectra=True)(estimator)
    rnbench.fit(SMALL.dataset(range(6)), "mine", out=tmp_path / "model")
    cross = np.array([SMALL.cross(SMALL.signals(build)) for build in range(7)])
    size = np.r_[np.full(12, 1e6), 1 / 20e-6]
    cross *= (size * size[:, None])[..., None]
    expected = np.log(np.abs(cross[6, :12, :12].sum(axis=(0, 1)) + cross[:6, :12, 12].mean(axis=0).sum(axis=0)))
    found = rnbench.predict(tmp_path / "model", SMALL.dataset([6])).spectra["predicted"]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_model_that_needs_them_is_refused_without(data):
    with pytest.raises(rnbench.InputError, match="paths cannot run on rig: it needs cross-spectra"):
        rnbench.fit(data.without_cross_spectra(), "paths")


def test_standard_has_otpa_only_where_it_can_run(data):
    with_signals, without = (make_plan("standard", data=own) for own in (data, data.without_cross_spectra()))
    names = [{cell.label.model for cell in plan.cells} for plan in (with_signals, without)]
    assert names[0] - names[1] == {"otpa"} and not with_signals.suites[0].note
    assert without.suites[0].note.startswith("otpa was left out: it needs cross-spectra")
    with pytest.raises(rnbench.InputError, match="otpa cannot run on rig"):
        make_plan("standard", data=data.without_cross_spectra(), models="otpa")
    shown = {fit.recipe.name for fit in with_signals.first_fits()[::5] if fit.task(data).train.cross}
    assert shown == {"auto", "otpa"}


# Test RMSE with the version that gave it. When a figure changes, raise the version in rnbench/catalogue.py.
PINNED = {"auto": (1, 0.34542), "paths": (1, 0.34435), "otpa": (1, 1.408)}


def test_results_change_only_with_their_versions(data):
    train, test = halves(data)
    found = {
        own.__name__: (registry.get(registry.Model, own.__name__).version, error(own(train), test))
        for own in (auto, paths, otpa)
    }
    assert found == {name: pytest.approx(pinned, rel=1e-3) for name, pinned in PINNED.items()}


def test_predictions_match_channels_by_name_and_widen_without_phase(data, caplog):
    fitted, order = rnbench.fit(data.take(np.arange(10))), np.arange(17)[::-1]
    test = RIG.dataset(range(10, 40))  # The errors of one build go together, so coverage needs many builds.
    reordered = test.rebuild(
        X=test.X[:, order],
        channels=[test.channels[index] for index in order],
        cross_spectra=test.cross.of_inputs(order),
    )
    full, same, bare = (rnbench.predict(fitted, own).spectra for own in (test, reordered, test.without_cross_spectra()))
    np.testing.assert_allclose(same["predicted"], full["predicted"])
    assert (bare["high"] - bare["low"]).mean() > 1.5 * (full["high"] - full["low"]).mean()
    assert min(own["measured"].between(own["low"], own["high"]).mean() for own in (full, bare)) > 0.85
    assert "lack cross-spectra, which the model uses: 30" in caplog.text
