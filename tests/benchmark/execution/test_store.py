"""Faults of the results folder, and fits that fail."""

import errno
import json
import os
import platform
import signal
import subprocess
import sys

import pandas as pd
import pytest

import rnbench
from rnbench.benchmark import study
from rnbench.benchmark.results.folder import lock_folder
from rnbench.runtime import interrupts
from tests.estimators import Mean
from tests.studies import held_out, run


@pytest.fixture
def trouble():
    """The estimator `moody` raises the errors in this list, and works when it is empty."""
    errors = []

    @rnbench.estimator("moody")
    class Moody(Mean):
        def fit(self, X, y):
            for error in errors:
                raise error
            return super().fit(X, y)

    return errors


@pytest.mark.parametrize("error", [OSError("no licence"), SystemExit("no licence")])
def test_a_failure_stays_until_a_later_run_has_tried_it_again(small, tmp_path, trouble, error):
    trouble[:] = [error]
    failed = run(tmp_path, small, models=["moody"]).failures
    assert failed["status"].tolist() == [f"{type(error).__name__}: no licence"] * 5

    trouble[:] = [KeyboardInterrupt()]
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, small, models=["moody"])
    pd.testing.assert_frame_equal(rnbench.Results(tmp_path / "out").failures, failed)

    trouble[:] = [ValueError("another cause")]
    assert run(tmp_path, small, models=["moody"]).failures["status"].tolist() == ["ValueError: another cause"] * 5
    trouble.clear()
    mended = held_out(run(tmp_path, small, models=["moody"]))
    assert mended["status"].tolist() == ["ok"] * 5
    pd.testing.assert_frame_equal(held_out(run(tmp_path, small, models=["moody"])), mended)


def test_a_second_run_is_refused_before_it_reads_anything(small, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "Store", None)
    with lock_folder(tmp_path / "out"), pytest.raises(rnbench.InputError, match="Another run is using"):
        run(tmp_path, small, models=["mean"])


def test_a_damaged_file_costs_only_its_own_fits(small, tmp_path, caplog):
    before = held_out(run(tmp_path, small, models=["mean", "knn"]))
    file = min((tmp_path / "out" / "fits").iterdir())
    lost = before["fit_id"].isin(pd.read_parquet(file)["fit_id"])
    file.write_bytes(file.read_bytes()[:-20])
    after = held_out(run(tmp_path, small, models=["mean", "knn"]))
    assert f"{file} is damaged" in caplog.text
    assert after["rmse"].equals(before["rmse"])
    assert (after["finished_at"] > before["finished_at"]).equals(lost)
    assert 0 < lost.sum() < len(lost)


def test_a_full_disk_is_named_and_loses_nothing(small, tmp_path, monkeypatch):
    before = held_out(run(tmp_path, small, models=["mean"]))

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(rnbench.InputError, match=r"Cannot write .*No space left"):
        patch.setattr(os, "fsync", full)
        run(tmp_path, small, models=["mean", "knn"])
    pd.testing.assert_frame_equal(held_out(rnbench.Results(tmp_path / "out")), before)
    after = held_out(run(tmp_path, small, models=["mean", "knn"]))
    pd.testing.assert_frame_equal(after.query("model == 'mean'"), before)


def test_drafts_of_a_killed_run_are_removed_and_users_files_are_not(small, tmp_path):
    (tmp_path / "out" / "fits").mkdir(parents=True)
    for name in (f"fits/.{'a1' * 16}.part", f".{'b2' * 16}.part", ".download.part"):
        (tmp_path / "out" / name).touch()
    run(tmp_path, small, models=["mean"])
    assert [path.name for path in tmp_path.rglob("*.part")] == [".download.part"]


def test_a_finished_study_loads_no_ray(small, tmp_path):
    run(tmp_path, small, models=["mean", "cnn"])
    rnbench.save_dataset(small, tmp_path / "small.npz")
    code = "import rnbench, sys; rnbench.run('tiny.yaml', data='small.npz', out='out'); print('ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"


def test_provenance_says_what_trained_and_names_no_host(small, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "node", lambda: "first-secret-host")
    run(tmp_path, small, models=["mean"])
    monkeypatch.setattr(platform, "node", lambda: "second-secret-host")
    provenance = run(tmp_path, small, models=["mean", "knn"]).provenance
    provenance = provenance.model_dump()
    (cpu,) = provenance["trained_on"]
    assert cpu.pop("device")
    assert cpu == {"gpus": 0, "nodes": 2, "fits": 10}
    assert "secret-host" not in json.dumps(provenance)
    assert str(tmp_path) not in json.dumps(provenance)


def test_sigterm_waits_for_a_step_that_must_not_be_cut_short():
    handler, steps = signal.getsignal(signal.SIGTERM), []
    with pytest.raises(KeyboardInterrupt), interrupts.raising_on_signals():
        with interrupts.deferring_signals():
            signal.raise_signal(signal.SIGTERM)
            steps.append("finished")
        steps.append("went on")
    assert steps == ["finished"]
    assert signal.getsignal(signal.SIGTERM) == handler
