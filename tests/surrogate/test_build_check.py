"""The verdict of `predict` on newly measured builds, and its option `--build`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rnbench
from rnbench import InputError
from rnbench.datasets.simulator import Campaign
from rnbench.surrogate.build_check import BuildCheck

BANDS = ["boom", "rumble", "cavity", "overall dB(A)"]
TRAINING_BUILDS = 12
MARGIN_DB = stats.t.ppf(0.95, TRAINING_BUILDS)  # The 90 % interval for a standard error of 1 dB.


def check(errors, trained_on=()):
    """Judge builds N0, N1, ... whose measured levels exceed the prediction by these errors in dB, [builds, bands]."""
    builds = np.repeat([f"N{build}" for build in range(len(errors))], len(BANDS))
    table = pd.DataFrame({"sample": builds, "group": builds, "target": "ear", "band": BANDS * len(errors)})
    table = table.assign(predicted=70.0, high=70 + MARGIN_DB, measured=70 + np.ravel(errors))
    return BuildCheck.of(table.assign(trained_on=np.isin(builds, trained_on)), TRAINING_BUILDS)


@pytest.mark.parametrize(
    ("p_value", "verdict"), [(0.019, "did not hold"), (0.021, "cannot tell"), (0.099, "cannot tell"), (0.101, "held")]
)
def test_one_large_error_is_judged_by_students_t_with_bonferronis_correction(p_value, verdict):
    error = stats.t.isf(p_value / 2 / len(BANDS), TRAINING_BUILDS)
    assert check([[0, -error, 0, 0]]).verdict == verdict


def test_the_sentence_names_the_build_and_its_worst_level():
    assert check([[1, -6, 0, 2]]).sentence == (
        "The model did not hold for N0, as its errors are too large for chance: 2 of 4 measured levels are outside the "
        "90 % intervals, and rumble is 6.0 dB lower than predicted (interval ± 1.8 dB)."
    )
    assert check([[1, -1, 0, 0]]).sentence.endswith("although one build can reveal only large errors.")


def test_moderate_errors_in_all_bands_prove_nothing_on_one_build_but_do_on_several():
    just_outside = [1.05 * MARGIN_DB] * len(BANDS)
    assert check([just_outside]).verdict == "cannot tell"
    assert check([just_outside] * 3).verdict == "did not hold"


@pytest.mark.parametrize("correlation", [0, 0.5, 1])
def test_a_model_that_is_right_is_seldom_rejected_however_its_bands_are_correlated(correlation):
    rng = np.random.default_rng(0)
    shape = np.where(np.eye(len(BANDS)), 1, correlation)
    errors = stats.multivariate_t(shape=shape, df=TRAINING_BUILDS, allow_singular=True).rvs(200, random_state=rng)
    verdicts = pd.Series([check([build]).verdict for build in errors])
    assert (verdicts == "did not hold").mean() <= 0.04
    assert (verdicts == "held").mean() >= 0.8


def test_training_builds_and_unmeasured_levels_are_no_evidence():
    result = check([[9, 9, 9, 9], [0, np.nan, 0, 0]], trained_on=["N0"])
    assert (result.verdict, result.coverage.measured) == ("held", 3)
    assert "N1 (training builds do not count)" in result.sentence
    result = check([[0, 0, 0, 0]], trained_on=["N0"])
    assert (result.verdict, result.sentence) == (
        "not tested",
        "This is no test of the model, because it was trained on N0.",
    )
    assert check([[np.nan] * 4]).sentence == ""


@pytest.fixture(scope="module")
def later_builds():
    """Return B20, the last build that `vehicle_model` was trained on, and the next two."""
    return Campaign().dataset(range(19, 22))


def test_one_build_is_selected_by_its_name_in_any_spelling(vehicle_model, later_builds):
    everything = rnbench.predict(vehicle_model, later_builds).levels
    chosen = rnbench.predict(vehicle_model, later_builds, build="b021 ").levels
    pd.testing.assert_frame_equal(chosen, everything.query("group == 'B21'").reset_index(drop=True))
    with pytest.raises(InputError, match=r"Unknown build 'B99'.*B20, B21, B22"):
        rnbench.predict(vehicle_model, later_builds, build="B99")


def test_the_command_prints_each_band_and_ends_with_the_verdict(cli, vehicle_model, later_builds):
    def output(data, build):
        rnbench.save_dataset(data, "new.npz")
        return cli("predict", vehicle_model, "--data", "new.npz", "--build", build).stdout

    def last_paragraph(text):
        return " ".join(text.split("\n\n")[-1].split())

    printed = output(later_builds, "B21")
    for row in rnbench.predict(vehicle_model, later_builds, build="B21").levels.itertuples():
        line = next(line for line in printed.splitlines() if f" {row.band} " in line)
        measured, predicted, _, _, error = line.partition(row.band)[2].split()[:5]
        expected = [row.measured, row.predicted, row.predicted - row.measured]
        assert list(map(float, [measured, predicted, error])) == pytest.approx(expected, abs=0.051)
    assert last_paragraph(printed).startswith("The model held for B21")
    assert last_paragraph(output(later_builds, "B20")).startswith("This is no test")
    miscalibrated = later_builds.rebuild(y=later_builds.y + 10)
    assert last_paragraph(output(miscalibrated, "B21")).startswith("The model did not hold for B21")
    assert "held" not in output(later_builds.without_target(), "B21")
