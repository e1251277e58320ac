"""Windows refuses to replace a file that any program has open. Elsewhere, these tests make `replace` do likewise."""

import sys
import threading
from pathlib import Path

import psutil
import pytest

import rnbench
from rnbench.utils import atomic
from tests.studies import write_suite


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    def replace(draft, path, original=Path.replace):
        if str(path) in [file.path for file in psutil.Process().open_files()]:
            raise PermissionError(13, "Access is denied")
        return original(draft, path)

    if sys.platform != "win32":
        monkeypatch.setattr(Path, "replace", replace)


def test_a_reader_is_waited_for(tmp_path):
    (path := tmp_path / "scores").write_bytes(b"old")
    threading.Timer(0.2, path.open("rb").close).start()
    atomic.write(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


def test_scores_that_stay_open_cost_no_fit(small, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "IN_USE_SECONDS", 0.05)
    suite, out = write_suite(tmp_path, models=["mean", "ridge"]), tmp_path / "out"
    options = {"data": small, "out": out, "resources": rnbench.Resources(in_process=True, gpus=0), "progress": False}
    rnbench.run(suite, models="mean", **options)
    with (out / "scores.parquet").open("rb"), pytest.raises(rnbench.InputError, match=r"scores\.parquet.*Close it"):
        rnbench.run(suite, **options)
    assert not rnbench.dry_run(suite, data=small, out=out)["to_train"].any()
    assert set(rnbench.run(suite, **options).scores["model"]) == {"mean", "ridge"}
