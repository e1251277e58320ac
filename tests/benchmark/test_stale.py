"""A stored fit is reused only if nothing that its model could see or run has changed."""

import importlib
import importlib.metadata
import shutil
import subprocess
import sys
from dataclasses import replace

import cloudpickle
import pytest

import rnbench
from rnbench import Dataset
from rnbench.benchmark.planning.plan import make_plan
from rnbench.fits.jobs import make_jobs
from rnbench.reporting.verdicts import conclusion_sentences
from tests.estimators import MEAN_SOURCE
from tests.studies import held_out, run

PLUGIN = f"""
import importlib, os, pathlib, sys, rnbench
sys.path.insert(0, str(pathlib.Path(__file__).parent / "lib"))
{MEAN_SOURCE}
{{top}}
@rnbench.estimator("{{name}}")
class Shifted(Mean):
    def predict(self, X):
        {{inner}}
        return super().predict(X) + OFFSET
"""
# Where a helper is, and how the plugin imports it: at the top, or when it predicts.
IMPORTS = [
    ("lib/helper.py", "from helper import OFFSET", ""),
    ("lib/helper.py", "", "from helper import OFFSET"),
    ("lib/helper.py", "OFFSET = importlib.import_module('hel' + 'per').OFFSET", ""),
    ("helper/deep/values.py", "from helper.deep.values import OFFSET", ""),
]


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.startswith(("helper", "notebook_models"))]:
        del sys.modules[name]


def plugin(folder, helper, top, inner, offset=100, name="shifted"):
    (folder / helper).parent.mkdir(parents=True, exist_ok=True)
    (folder / helper).write_text(f"OFFSET = {offset}")
    (folder / "mine.py").write_text(PLUGIN.format(top=top, inner=inner, name=name))
    return folder / "mine.py"


def errors(tmp_path, data, *plugins, models=("shifted",)):
    results = run(tmp_path, data, overrides={"plugins": plugins, "splits": 1}, models=list(models))
    return held_out(results)["rmse"].round(-2).tolist()


@pytest.mark.parametrize("layout", IMPORTS)
def test_an_edit_to_any_helper_trains_again(small, tmp_path, layout):
    for offset in (100, 200, 100):
        assert errors(tmp_path, small, plugin(tmp_path, *layout, offset)) == [offset]


@pytest.mark.parametrize("layout", IMPORTS)
def test_a_worker_runs_the_bytes_that_were_hashed(small, tmp_path, layout):
    plan = make_plan("standard", data=small, plugins=[plugin(tmp_path, *layout)], models="shifted", splits=1)
    plugin(tmp_path, *layout, offset=200).write_text("raise SystemExit('edited')")
    (job,) = make_jobs(plan.first_fits(), plan.datasets)
    script = (
        "import pickle, sys; from rnbench.registry.plugins import unpickle_with_code\n"
        "from rnbench.benchmark.execution.worker import run_job\n"
        "codes, packed, data = pickle.load(sys.stdin.buffer)\n"
        "job = unpickle_with_code(codes, packed)\n"
        "print(*(round(r.test_rmse, -2) for update in run_job(job, data) for r in update.records))"
    )
    sent = cloudpickle.dumps((job.plugin_code, cloudpickle.dumps(job), small))
    assert float(subprocess.check_output([sys.executable, "-c", script], input=sent)) == 100


def test_two_plugins_each_get_their_own_helper_of_one_name(small, tmp_path):
    layout = "helper.py", "from helper import OFFSET", ""
    files = [plugin(tmp_path / name, *layout, offset, name) for name, offset in (("a", 100), ("b", 200))]
    assert errors(tmp_path, small, *files, models="ab") == [100, 200]


def test_the_helper_of_a_plugin_that_was_deleted_is_not_used_for_another(small, tmp_path):
    for name, offset in (("a", 100), ("b", 200)):
        file = plugin(tmp_path / name, "helper.py", "from helper import OFFSET", "", offset, name)
        assert errors(tmp_path, small, file, models=name) == [offset]
        shutil.rmtree(file.parent)


def test_of_two_folders_of_one_package_the_module_that_python_imports_is_used(small, tmp_path):
    (tmp_path / "later" / "helpers").mkdir(parents=True)
    (tmp_path / "later" / "helpers" / "values.py").write_text("OFFSET = 900")
    sys.path.append(str(tmp_path / "later"))
    file = plugin(tmp_path, "lib/helpers/values.py", "from helpers.values import OFFSET", "")
    assert errors(tmp_path, small, file) == [100]


def test_a_constant_from_outside_the_source_counts(small, tmp_path, monkeypatch):
    file = plugin(tmp_path, "unused.py", "OFFSET = float(os.environ['OFFSET'])", "")
    for offset in (100, 200):
        monkeypatch.setenv("OFFSET", str(offset))
        assert errors(tmp_path, small, file) == [offset]


def test_a_tuple_from_outside_the_source_counts(small, tmp_path, monkeypatch):
    top = "SETTINGS = ('offset', (0, float(os.environ['OFFSET'])))"
    file = plugin(tmp_path, "unused.py", top, "OFFSET = SETTINGS[1][1]")
    for offset in (100, 200):
        monkeypatch.setenv("OFFSET", str(offset))
        assert errors(tmp_path, small, file) == [offset]


def test_a_module_that_is_edited_but_not_reloaded_keeps_its_key(small, tmp_path):
    module = tmp_path / "notebook_models.py"
    module.write_text(source := PLUGIN.format(top="", inner="OFFSET = 100", name="shifted"))
    sys.path.append(str(tmp_path))
    imported = importlib.import_module("notebook_models")
    module.write_text(source.replace("100", "2000"))
    assert errors(tmp_path, small) == [100]
    importlib.reload(imported)
    assert errors(tmp_path, small) == [2000]


def test_what_a_model_counts_is_no_reason_to_train_again(small, tmp_path):
    @rnbench.estimator("counting")
    class Counting:
        fits = 0

        def fit(self, X, y):
            Counting.fits += 1

        def predict(self, X):
            return X[:, 0]

    for _ in range(2):
        run(tmp_path, small, models=["counting"])
    assert Counting.fits == 5


def test_every_description_of_the_data_is_in_the_key():
    data = rnbench.simulate(builds=5)
    first, *others = data.channels
    changes = [{"channels": [replace(first, **{name: "x"}), *others]} for name in ("name", "quantity", "unit", "part")]
    changes += [{"target": replace(data.target, unit="dBA")}, {"sample": list("abcde")}, {}]
    same = {"channels": data.channels, "target": data.target}
    assert len({Dataset(data.X, data.y, data.freq, data.group, **same | own).fingerprint for own in changes}) == 7


def test_arrays_that_were_changed_in_place_are_other_data(small, tmp_path):
    data = Dataset(small.X, small.y.copy(), small.freq, small.group)
    before = held_out(run(tmp_path, data, models=["mean"]))["rmse"]
    data.y[:] *= 2
    with pytest.raises(rnbench.InputError, match="other data"):
        run(tmp_path, data, models=["mean"])
    assert held_out(run(tmp_path, data, "new", models=["mean"]))["rmse"].tolist() == pytest.approx(list(2 * before))


def test_a_mix_of_library_versions_is_recorded_and_shown(small, tmp_path, monkeypatch):
    version = importlib.metadata.version
    assert "mixes" not in " ".join(conclusion_sentences(run(tmp_path, small, models=["mean"]))["tiny"])
    monkeypatch.setattr(importlib.metadata, "version", lambda name: "99" if name == "scikit-learn" else version(name))
    results = run(tmp_path, small, models=["mean"], protocols={"grouped": 7})
    assert results.provenance.libraries["scikit-learn"] == {version("scikit-learn"): 5, "99": 2}
    assert "(5 fits) and 99 (2 fits)" in (results.folder / "report.html").read_text()
