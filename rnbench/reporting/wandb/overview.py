"""The run that holds a study's Tables and artifacts."""

import math
import tempfile
from pathlib import Path

import pandas as pd
import wandb

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.comparisons import comparisons
from rnbench.benchmark.results.tables import ENTRY
from rnbench.registry import JUDGING
from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import Shared, digest


def log_overview(client: Client, study: Shared, spectra: bool) -> None:
    pairs = comparisons(study)
    tables = {"leaderboard": _leaderboard(study), "comparisons": pairs[pairs["metric"] == "rmse"]}
    if len(errors := study.errors_by()):
        tables["errors_by"] = errors
    kept = {name: study.stored(name) for name in ("scores", "curves", "learning") if study.has(name)}
    with tempfile.TemporaryDirectory() as drafts:
        for name, table in (kept | {"comparisons": pairs}).items():
            parquet.write(Path(drafts, f"{name}.parquet"), table)
        files = {"scores": sorted(Path(drafts).iterdir())}
        if spectra:
            files["spectra"] = [study.folder / "predictions.parquet"]
        size = sum(path.stat().st_size for paths in files.values() for path in paths)
        used = {name: ", ".join(versions) for name, versions in study.provenance.libraries.items()}
        config = {"study": study.id, **study.provenance.environment.versions, **used}
        with client.run(study.id, size, name=study.title, job_type="overview", config=config) as run:
            version = digest([table.to_csv() for table in tables.values()])
            if dict(run.summary.items()).get("tables_digest") != version:
                run.log({name: _table(table) for name, table in tables.items()} | {"tables_digest": version})
            artifacts = [run.log_artifact(_artifact(kind, study.id, paths)) for kind, paths in files.items()]
    if client.online:
        for artifact in artifacts:  # closing the run does not tell of a refusal, such as a full quota
            artifact.wait(timeout=10)


def _leaderboard(study: Shared) -> pd.DataFrame:
    others = {
        f"{each.name}_rmse": f"{each.name}_rmse_leaks" if each.leaks else f"{each.name}_rmse"
        for each in study.protocols()
        if each.name != JUDGING
    }
    board = study.leaderboard()
    unbuilt = [DESIGN_RMSE] if board[DESIGN_RMSE].notna().any() else []
    undertrained = ["undertrained"] if board["undertrained"].any() else []
    judged = ["rmse", "ci_low", "ci_high", "skill", "verdict"]
    board = board[[*ENTRY, *judged, *undertrained, *unbuilt, *others, "fits", "planned"]]
    return board.rename(columns={"rmse": f"{JUDGING}_rmse"} | others)


def _table(table: pd.DataFrame) -> wandb.Table:
    """JSON has no NaN and no infinity."""
    known = table.notna() & ~table.isin([math.inf])
    return wandb.Table(columns=list(table.columns), data=table.astype(object).where(known, None).to_numpy().tolist())


def _artifact(kind: str, study_id: str, paths: list[Path]) -> wandb.Artifact:
    """W&B makes a new version only if the content differs."""
    artifact = wandb.Artifact(f"{kind}-{study_id}", type=kind)
    for path in paths:
        artifact.add_file(str(path), skip_cache=True)
    return artifact
