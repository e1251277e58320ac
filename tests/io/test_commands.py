"""The worked example of docs/your-data.md, and what else `inspect` and `import` do."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rnbench
from rnbench.data.spectra import power_sum
from rnbench.fits.data_sources import load_data
from rnbench.io.campaign.importing import import_campaign
from rnbench.io.draft import draft_manifest
from tests.io.writing import PLAIN, imported, uff58, wide, write
from tests.levels import overall_dba

ANSWERS = {"spectrum": "linear", "weighting": "none", "window_correction": "amplitude"}


def drafted(cli, *options):
    assert cli("simulate", *options, "--exports", "campaign").exit_code == 0
    assert cli("inspect", "campaign", "--manifest", "campaign.yaml").exit_code == 0
    assert "Replace FILL_IN in runs.0.spectrum, " in cli("import", "campaign.yaml").stderr
    path = Path("campaign.yaml")
    path.write_text(re.sub(r"(\w+): FILL_IN", lambda blank: f"{blank[1]}: {ANSWERS[blank[1]]}", path.read_text()))
    return path


@pytest.fixture
def manifest(cli):
    return drafted(cli, "--builds", 5, "--runs", 2)


def test_a_whole_programme_imports_to_its_dataset(cli):
    printed = cli("import", drafted(cli, "--preset", "campaign", "--builds", 5, "--seed", 1)).output
    data, truth = rnbench.load_dataset("campaign.parquet"), rnbench.simulate("campaign", builds=5, seed=1)
    assert (data.sample.tolist(), data.family.tolist()) == (truth.sample.tolist(), truth.family.tolist())
    assert list(data.conditions.values()) == [
        truth.conditions[own] for own in ("road", "speed [km/h]", "temperature [°C]")
    ]
    assert data.factors == truth.factors and (data.date == truth.date.astype("datetime64[D]")).all()
    np.testing.assert_allclose(data.y, truth.y, atol=1e-6)
    for channel in (*truth.channels[:12], truth.channels[-1]):
        ours, theirs = (own.X[:, [c.name for c in own.channels].index(channel.name), :116] for own in (data, truth))
        np.testing.assert_allclose(ours, theirs, atol=0.002)
    page = re.sub(r"(?s)<script.*?</script>", "", Path("campaign.quality.html").read_text(encoding="utf-8"))
    for shown in (printed, cli("inspect", "campaign.parquet").output, page):
        assert "40 km/h, 60 km/h, 80 km/h" in shown and "Missing from 1 of 60 runs: rear right ear" in shown
        assert not re.search(r"\bnan\b", shown)
    assert cli("inspect", "campaign.parquet", "--json").output.count('"role": "target"') == 4


def test_findings_travel_with_the_dataset(cli, tmp_path):
    for run, level in enumerate((60, 60.2, 66)):
        write(tmp_path / f"B1_{run}.csv", wide({"mic [dB SPL]": level, "hub [g]": 1}))
    imported(tmp_path, runs={"files": "{build}_{run}.csv"} | PLAIN, target="mic")
    printed = cli("import", "manifest.yaml").output
    (finding,) = rnbench.load_dataset("manifest.parquet").findings
    assert finding.startswith("Run B1-2 is 5.8 dB above") and printed.count(finding) == 1
    assert load_data("manifest.yaml").findings == (finding,)


def test_the_simulators_files_import_to_its_dataset(cli, manifest):
    printed = cli("import", manifest, "--out", "out.parquet").output
    data, truth = rnbench.load_dataset("out.parquet"), rnbench.simulate(builds=5, runs=2)
    assert data.simulated and data.sample.tolist() == truth.sample.tolist()
    np.testing.assert_allclose(data.y, truth.y, atol=1e-6)
    np.testing.assert_allclose(data.X[:, :6], truth.X[:, :6], atol=1e-6)
    assert {c.part for c in data.channels if c.is_design} == {c.part for c in truth.channels if c.is_design}
    np.testing.assert_allclose(data.X[:, 6:12, :116], truth.X[:, 6:12, :116], atol=0.002)  # bushings, up to 250 Hz
    assert re.search(rf"B03-2 +B03 +{power_sum(truth.y[5]):.2f} +{overall_dba(truth.y[5], truth.freq):.2f}", printed)
    assert "Extrapolated above 250 Hz" in printed
    assert "B03-2" in Path("out.quality.html").read_text(encoding="utf-8")
    assert load_data(manifest).fingerprint == data.fingerprint
    assert re.search(r"front strut +FS-101, FS-102", cli("inspect", "campaign/builds.xlsx").output)
    assert json.loads(cli("inspect", "out.parquet", "--json").output)[0]["name"] == "driver's ear"


def test_nothing_of_the_users_is_overwritten(cli, manifest):
    before = manifest.read_text()
    assert cli("inspect", "campaign", "--manifest", manifest).exit_code == 2
    assert "is not empty" in cli("simulate", "--exports", "campaign").stderr
    assert manifest.read_text() == before


def test_inspect_gives_curves_in_the_files_own_unit_without_torch_or_ray(tmp_path):
    path = write(tmp_path / "a.uff", uff58([0.5, -2.0, np.nan], unit="g", code=12))
    script = "import sys, rnbench.cli as c; c.main(standalone_mode=False); assert not {'torch', 'ray'} & {*sys.modules}"
    printed = subprocess.check_output([sys.executable, "-c", script, "inspect", path, "--json"])
    (curve,) = json.loads(printed)
    assert [curve[name] for name in ("name", "unit", "points", "blanks", "max_abs")] == ["mic", "g", 3, 1, 2.0]


def test_inspect_names_the_files_that_it_cannot_read(cli, tmp_path):
    write(tmp_path / "B1.csv", wide({"mic [Pa]": 1}))
    write(tmp_path / "B2.uff", "?")
    assert "Cannot read B2.uff: It is not a universal file" in cli("inspect", ".").output
    assert re.search(r"mic +spectrum +pressure +Pa +11 +20 +40 +1", cli("inspect", "B1.csv").output)
    assert cli("inspect", "missing.csv").exit_code == 2


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["Proto1_r1", "Proto1_r2", "Proto2_r1"], "{build}_r{run}.csv"),
        (["V1_r1", "V1_r2", "V2_r1"], "{FILL_IN}_r{run}.csv"),
        (["B1 0930", "B2 1015"], "{build} {FILL_IN}.csv"),
        (["h30hz0", "b30hz10"], "{FILL_IN}.csv"),
    ],
)
def test_the_draft_names_the_build_only_on_evidence(tmp_path, names, pattern):
    for name in names:
        write(tmp_path / f"{name}.csv", wide({"mic [Pa]": 1}))
    assert f'files: "{pattern}"' in draft_manifest(tmp_path)


@pytest.mark.parametrize("target", [True, False])
def test_names_stay_text_on_the_quality_page(cli, tmp_path, target):
    name = "<script>$x^$"
    for run in (1, 2):
        write(tmp_path / f"B1_{run}.csv", wide({f"{name} [Pa]": np.arange(run, run + 11), "hub [g]": 1}))
    imported(tmp_path, runs={"files": "{build}_{run}.csv"} | PLAIN, target=name if target else None)
    printed = cli("import", "manifest.yaml").output
    page = Path("manifest.quality.html").read_text()
    assert "&lt;script&gt;$x^$" in page and name not in page
    assert ("for `rnbench predict` only" in printed) != target


def test_the_draft_finds_each_parts_tables(tmp_path):
    write(tmp_path / "plan.csv", "Build,Mount,Arm [N/mm],Driver\nB1,M-01,5,x\nB2,M-02,6,y\n")
    for variant in ("M-01", "M-02"):
        write(tmp_path / "mounts" / f"rig {variant}.csv", wide({"z [N/mm]": 100}))
    dataset = import_campaign(write(tmp_path / "draft.yaml", draft_manifest(tmp_path))).dataset
    assert [channel.name for channel in dataset.channels] == ["Mount z", "Arm stiffness"]
