"""Logs a study's overview run to Weights & Biases (W&B). A study is the content of one results folder.

The run holds the leaderboard and the comparisons as W&B Tables, which the Report shows. It also holds the Parquet files
as artifacts, which are W&B's versioned files.

A protocol is a rule for splitting the data. The default, `RANKING_PROTOCOL`, tests on builds (prototypes) that were not
trained on. Design parameters are the inputs that are known before a build is measured, such as the stiffness of its
parts.
"""

import math
import tempfile
from pathlib import Path

import pandas as pd
import wandb

from rnbench.benchmark.metrics import DESIGN_RMSE
from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.comparisons import comparisons
from rnbench.benchmark.results.tables import ENTRY_COLUMNS
from rnbench.registry import RANKING_PROTOCOL
from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import PublishableResults
from rnbench.reporting.wandb.keys import short_hash

# The wait for an artifact's result. It can be short, because closing the run has already waited for the upload.
_ARTIFACT_TIMEOUT_SECONDS = 10


def log_overview(client: Client, study: PublishableResults, spectra: bool) -> None:
    """Create or update the overview run. The measured and predicted spectra are sent only if `spectra` is true."""
    pairs = comparisons(study)
    tables = {"leaderboard": _leaderboard(study), "comparisons": pairs[pairs["metric"] == "rmse"]}
    tables |= study.extra_tables
    library_versions = {name: ", ".join(versions) for name, versions in study.provenance.libraries.items()}
    config = {"study": study.id, **study.provenance.environment.versions, **library_versions}

    with tempfile.TemporaryDirectory() as staging_folder:
        files_by_artifact = {"scores": _write_score_files(study, pairs, Path(staging_folder))}
        if spectra:
            files_by_artifact["spectra"] = [study.folder / "predictions.parquet"]
        upload_bytes = sum(path.stat().st_size for paths in files_by_artifact.values() for path in paths)
        with client.open_run(study.id, upload_bytes, name=study.title, job_type="overview", config=config) as run:
            _log_tables_if_changed(run, tables)
            artifacts = [
                run.log_artifact(_artifact(kind, study.id, paths)) for kind, paths in files_by_artifact.items()
            ]
    if client.online:
        for artifact in artifacts:  # Closing the run does not report a refused artifact, as when the quota is full.
            artifact.wait(timeout=_ARTIFACT_TIMEOUT_SECONDS)


def _write_score_files(study: PublishableResults, pairs: pd.DataFrame, folder: Path) -> list[Path]:
    """Write copies of the study's tables that lack the causes of failures, and return their paths."""
    # `curves` holds what was recorded in training, and `learning` the scores with fewer training builds.
    for name in ("scores", "curves", "learning"):
        if study.has_table(name):
            parquet.write(folder / f"{name}.parquet", study.stored(name))
    parquet.write(folder / "comparisons.parquet", pairs)
    return sorted(folder.iterdir())


def _log_tables_if_changed(run: wandb.Run, tables: dict[str, pd.DataFrame]) -> None:
    """Log the tables unless the hash in the run's summary shows that it already has them."""
    tables_hash = short_hash([table.to_csv() for table in tables.values()])
    if dict(run.summary.items()).get("tables_digest") != tables_hash:
        wandb_tables = {name: _wandb_table(table) for name, table in tables.items()}
        run.log(wandb_tables | {"tables_digest": tables_hash})


def _leaderboard(study: PublishableResults) -> pd.DataFrame:
    """Select the leaderboard's main columns, and name each RMSE by its protocol, with a warning of data leakage.

    The RMSE from design parameters only, `DESIGN_RMSE`, is included if the study has it. So is `undertrained`, which
    marks the networks that trained for fewer epochs than their default.
    """
    leaderboard = study.leaderboard()
    columns = [*ENTRY_COLUMNS, "rmse", "ci_low", "ci_high", "skill", "verdict"]
    if leaderboard["undertrained"].any():
        columns.append("undertrained")
    if leaderboard[DESIGN_RMSE].notna().any():
        columns.append(DESIGN_RMSE)
    new_names = {"rmse": f"{RANKING_PROTOCOL}_rmse"}
    for protocol in study.protocols():
        if protocol.name != RANKING_PROTOCOL:
            columns.append(f"{protocol.name}_rmse")
            if protocol.leaks:
                new_names[f"{protocol.name}_rmse"] = f"{protocol.name}_rmse_leaks"
    return leaderboard[[*columns, "fits", "planned"]].rename(columns=new_names)


def _wandb_table(table: pd.DataFrame) -> wandb.Table:
    """Convert a table, with None in place of NaN and infinity, which JSON cannot hold."""
    has_value = table.notna() & ~table.isin([math.inf])
    rows = table.astype(object).where(has_value, None).to_numpy().tolist()
    return wandb.Table(columns=list(table.columns), data=rows)


def _artifact(kind: str, study_id: str, paths: list[Path]) -> wandb.Artifact:
    """Bundle files as an artifact. W&B stores a new version of it only if their content has changed."""
    artifact = wandb.Artifact(f"{kind}-{study_id}", type=kind)
    for path in paths:
        artifact.add_file(str(path), skip_cache=True)
    return artifact
