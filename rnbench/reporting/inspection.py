"""Describes any file or folder: saved models and results folders here, and measurements through the importers."""

from pathlib import Path

import pandas as pd

from rnbench.io import inspection
from rnbench.io.file_kinds import FileKind, kind_of
from rnbench.utils.names import listed

_MAX_NAMES = 12  # in one list of builds, parts or categories


def inspect(path: str | Path, *, decimal: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    """Describe what a file or folder holds.

    Args:
        path: A measurement file, a build sheet, a folder of such files, a dataset, a saved model or a results folder.
        decimal: "point" or "comma", for text files whose numbers do not show it.
        encoding: The encoding of text files, as in a manifest.

    Returns:
        A row for each curve of a file, column of a build sheet or file of a folder; for each channel, condition and
        factor of a dataset or model; or for each model and protocol of a results folder. For datasets, models and
        results, `attrs["summary"]` and `attrs["remarks"]` hold further sentences.
    """
    kind = kind_of(path)
    if kind is FileKind.MODEL:
        return _describe_model(Path(path))
    if kind is FileKind.RESULTS:
        return _describe_results(Path(path))
    return inspection.inspect(path, decimal=decimal, encoding=encoding)


def _describe_model(path: Path) -> pd.DataFrame:
    """Describe a model from its file alone, so that a plugin's code is not needed."""
    from rnbench.surrogate.fitted_model import SPECTRUM, load_model

    model = load_model(path)
    about = model.about
    rows: list[dict[str, object]] = [
        {"name": channel.name, "role": role, "quantity": channel.quantity, "unit": channel.unit, "part": channel.part}
        | {"values": "", "points": len(about.freq)}
        for role, channels in (("target", about.targets), ("input", about.channels))
        for channel in channels
    ]
    for covariate, (lowest, highest) in zip(about.covariates, model.training.covariates.T, strict=True):
        if covariate.categories:
            values = listed(list(covariate.categories), _MAX_NAMES)
        else:
            values = f"{covariate.shown(lowest)} to {covariate.shown(highest)}"
        rows.append(
            {"name": covariate.name, "role": covariate.role, "quantity": "", "unit": covariate.unit, "part": ""}
            | {"values": values}
        )

    remarks = [f"Training builds: {listed(about.builds, _MAX_NAMES)}."]
    if about.parts:
        remarks.append(f"Parts: {listed(about.parts, _MAX_NAMES)}.")
    if model.schema.all_bands:
        remarks.append(f"Bands: {', '.join(map(str, model.schema.all_bands))}.")
    spectrum_errors = model.errors.reset_index().query(f"band == '{SPECTRUM}'")
    for target, (rmse, mean_rmse) in zip(about.targets, spectrum_errors[["rmse", "mean_rmse"]].to_numpy(), strict=True):
        unit = "dB" if target.in_db else target.unit or "(no unit)"
        remarks.append(
            f"The RMSE of {target.name} on held-out builds is {rmse:#.3g} {unit}, "
            f"against {mean_rmse:#.3g} {unit} for the training mean."
        )
    if not about.built_in:
        remarks.append("The model is a plugin, so `rnbench predict` needs its file: add --plugin FILE.py.")
    remarks += [*about.notes, *(f"Check: {finding}" for finding in about.findings)]

    table = pd.DataFrame(rows)
    summary = f"The model {about.model}, fitted by rnbench {about.rnbench} on {about.data}"
    table.attrs = {"summary": summary, "remarks": remarks}
    return table


def _describe_results(folder: Path) -> pd.DataFrame:
    from rnbench.benchmark.results import provenance

    record = provenance.read(folder)
    table = pd.DataFrame([planned.model_dump(exclude={"settings"}) for planned in record.plan])
    remarks = [dataset.summary for dataset in record.datasets.values()]
    remarks.append(f"For the scores and verdicts, run `rnbench report {folder}`.")
    table.attrs = {"summary": f"{folder} is a results folder. These are its planned fits.", "remarks": remarks}
    return table
