"""No command replaces or deletes a file, unless the same command wrote it from the same source."""

import json
import shutil
from pathlib import Path

import pytest

import rnbench
from tests.io.writing import PLAIN, imported, wide, write
from tests.studies import HERE, run

MINE = b"band,low,high\nboom,20,60\n"
RUN = ["run", "standard", "--data", "data.parquet", "--models", "mean", "--splits", "1", "--in-process"]
# A command, and a file that it writes.
WRITERS = [
    ("simulate --builds 5 --out out.parquet", "out.parquet"),
    ("simulate --builds 5 --exports out", "out/builds.xlsx"),
    ("inspect runs --manifest out.yaml", "out.yaml"),
    ("import manifest.yaml --out out.npz", "out.npz"),
    ("import manifest.yaml --out out.npz", "out.quality.html"),
    ("fit --data data.parquet --model mean --out out.model", "out.model"),
    ("predict car.model --data data.parquet --out out.csv", "out.csv"),
    ("predict car.model --data data.parquet --out out.csv", "out-levels.csv"),
    ("predict car.model --data data.parquet --out out.csv", "out-plot.png"),
    ("whatif car.model --out out.csv", "out.csv"),
    ("report study --tables out", "out/standard-leaderboard.csv"),
    ("report study", "study/report.html"),
    (f"{' '.join(RUN)} --out out", "out/notes.txt"),
    (f"{' '.join(RUN)} --out study", "study/report.html"),
]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    rnbench.save_dataset(rnbench.simulate(builds=5), data := folder / "data.parquet")
    rnbench.fit(data, "mean").save(folder / "car.model")
    rnbench.run("standard", data=data, models="mean", splits=1, out=folder / "study", resources=HERE, progress=False)
    for build in (1, 2):
        write(folder / "runs" / f"B{build}_1.csv", wide({"mic [Pa]": build, "hub [g]": 1}))
    imported(folder, runs={"files": "runs/{build}_{run}.csv"} | PLAIN, target="mic")
    return folder


@pytest.fixture(autouse=True)
def project(prepared, cli, tmp_path):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.stat().st_size}


@pytest.mark.parametrize(("command", "file"), WRITERS)
def test_a_users_file_stops_the_command_until_it_is_forced(cli, command, file):
    write(Path(file), MINE)
    before = contents()
    refused = cli(*command.split())
    assert (refused.exit_code, contents()) == (2, before) and "--force" in refused.stderr
    assert cli(*command.split(), "--force").exit_code == 0
    assert (Path(file).read_bytes() == MINE) == file.endswith("notes.txt")


@pytest.mark.parametrize(
    ("first", "second", "refusal"),
    [
        ("simulate --out a.npz", "simulate --seed 1 --out a.npz", ""),
        ("import manifest.yaml --out a.npz", "simulate --out a.npz", "written by `rnbench import` from manifest.yaml"),
        ("import manifest.yaml", "import other/manifest.yaml", "written by `rnbench import` from manifest.yaml"),
        ("fit --data data.parquet --model mean --out a", "fit --data ./data.parquet --model knn --out a", ""),
        ("fit --data data.parquet --model mean --out a", "fit --data sim-null --model mean --out a", "data.parquet"),
        ("whatif car.model --out a.csv", "whatif car.model --scale front_strut=2 --out a.csv", ""),
        ("whatif car.model --out a.csv", "predict car.model --data sim-einn --out a.csv", "`rnbench whatif`"),
    ],
)
def test_only_the_same_command_from_the_same_source_replaces_a_file(cli, first, second, refusal):
    shutil.copytree("runs", "other/runs")
    write(Path("other/runs/B1_1.csv"), wide({"mic [Pa]": 7, "hub [g]": 1}))
    shutil.copy("manifest.yaml", "other")
    assert cli(*first.split()).exit_code == 0
    before, result = contents(), cli(*second.split())
    assert (result.exit_code, contents() == before) == ((2, True) if refusal else (0, False))
    assert refusal in result.stderr


def test_a_manifest_may_be_mended_and_the_project_moved(cli, tmp_path, monkeypatch):
    assert cli("import", "manifest.yaml").exit_code == 0
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved")))
    write(Path("runs/B1_1.csv"), wide({"mic [Pa]": 10, "hub [g]": 1}))
    assert cli("import", "manifest.yaml").exit_code == 0
    assert (
        rnbench.load_dataset("manifest.parquet").y[0, 0] > rnbench.load_dataset(tmp_path / "manifest.parquet").y[0, 0]
    )


def test_an_output_that_the_user_has_edited_is_theirs(cli):
    cli("whatif", "car.model", "--out", "a.csv")
    Path("a.csv").write_bytes(Path("a.csv").read_bytes() + b"ask the supplier\r\n")
    assert "has been changed since" in cli("whatif", "car.model", "--out", "a.csv").stderr


def test_a_run_leaves_users_files_in_its_own_folder(cli):
    mine = [
        Path("study", name) for name in ("checkpoints/my_net.safetensors", "fits/mine.parquet", "data/mine.parquet")
    ]
    for path in mine:
        write(path, Path("data.parquet").read_bytes())
    assert cli(*RUN, "--models", "knn", "--out", "study").exit_code == 0
    assert {path.read_bytes() for path in mine} == {Path("data.parquet").read_bytes()}


@pytest.mark.parametrize("name", ["predictions.parquet", "comparisons.parquet", "provenance.json", ".lock"])
def test_a_users_file_under_a_name_of_the_results_is_kept(cli, name):
    own = Path("data.parquet").read_bytes() if name.endswith("parquet") else json.dumps({"version": 1}).encode()
    write(Path("study", name), own)
    commands = [[*RUN, "--out", "study"], *([["compare", "study"]] if name.startswith("comp") else [])]
    assert {cli(*command).exit_code for command in commands} == {2}
    assert Path("study", name).read_bytes() == own


def test_a_study_that_was_passed_on_still_belongs_to_its_data(small, tmp_path):
    run(tmp_path, small, models=["mean"])
    for folder in ("data", "fits"):
        shutil.rmtree(tmp_path / "out" / folder)
    with pytest.raises(rnbench.InputError, match="other data"):
        run(tmp_path, "sim-null", models=["mean"])
    assert len(run(tmp_path, small, models=["mean"]).scores) == 10
