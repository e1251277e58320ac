"""Holds the public function `inspect`, which describes any file or folder that rnbench can read.

Saved models and results folders are described here. Measurements and datasets are passed on to `io/inspection.py`.

A build is one prototype of the vehicle, and a build sheet is a table with a row for each. A target is a channel that a
model predicts, usually a microphone. A band is a named frequency range, such as boom or rumble. A manifest is the YAML
file that tells `import` how to read measurement files. A model's `about` holds its metadata, such as the names of its
channels and builds. A condition says how a run was driven, such as its speed. A design factor is a property of a build
that is not a part, such as its tyre brand.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from rnbench.io import inspection
from rnbench.io.file_kinds import FileKind, kind_of
from rnbench.utils.names import join_names

if TYPE_CHECKING:
    from rnbench.surrogate.fitted_model import FittedModel

# The most names in one list of builds, parts or categories. More would not fit a line or two of a terminal.
_MAX_NAMES = 12


def inspect(path: str | Path, *, decimal: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    r"""Describe what a file or folder holds.

    Args:
        path: A measurement file, a build sheet, a folder of such files, a dataset, a saved model or a results folder.
        decimal: "point" or "comma", for text files whose numbers do not show it.
        encoding: The encoding of text files, as in a manifest.

    Returns:
        A row for each curve of a file, column of a build sheet or file of a folder; for each channel, condition and
        factor of a dataset or model; or for each model and protocol of a results folder. For datasets, models and
        results, `attrs["summary"]` and `attrs["remarks"]` hold further sentences.

    Examples:
        >>> from pathlib import Path
        >>> import rnbench
        >>> lines = ["Frequency [Hz],Driver ear [Pa]", "20,0.011", "21,0.013", "22,0.012"]
        >>> _ = Path("run.csv").write_text("\n".join(lines))
        >>> rnbench.inspect("run.csv")[["name", "unit", "points"]].to_dict("records")
        [{'name': 'Driver ear', 'unit': 'Pa', 'points': 3}]
    """
    kind = kind_of(path)
    if kind is FileKind.MODEL:
        return _describe_model(Path(path))
    if kind is FileKind.RESULTS:
        return _describe_results(Path(path))
    return inspection.inspect(path, decimal=decimal, encoding=encoding)


def _describe_model(path: Path) -> pd.DataFrame:
    """Describe a model from its file alone, so that the Python file of a user's own model (a plugin) is not needed."""
    from rnbench.surrogate.fitted_model import load_model

    model = load_model(path)
    table = pd.DataFrame([*_channel_rows(model), *_covariate_rows(model)])
    summary = f"The model {model.about.model}, fitted by rnbench {model.about.rnbench} on {model.about.all_data}"
    table.attrs = {"summary": summary, "remarks": _model_remarks(model)}
    return table


def _channel_rows(model: "FittedModel") -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for role, channels in (("target", model.about.targets), ("input", model.about.channels)):
        for channel in channels:
            rows.append(
                {
                    "name": channel.name,
                    "role": role,
                    "quantity": channel.quantity,
                    "unit": channel.unit,
                    "part": channel.part,
                    "values": "",
                    "points": len(model.about.freq),
                }
            )
    return rows


def _covariate_rows(model: "FittedModel") -> list[dict[str, object]]:
    """Return a row for each operating condition and design factor, with the values that occurred in training."""
    rows: list[dict[str, object]] = []
    # `training.covariates` holds the lowest and the highest value of each, [2, covariates].
    for covariate, (lowest, highest) in zip(model.about.covariates, model.training.covariates.T, strict=True):
        if covariate.categories:
            values = join_names(list(covariate.categories), _MAX_NAMES)
        else:
            values = f"{covariate.format_value(lowest)} to {covariate.format_value(highest)}"
        rows.append(
            {
                "name": covariate.name,
                "role": covariate.role,
                "quantity": "",
                "unit": covariate.unit,
                "part": "",
                "values": values,
            }
        )
    return rows


def _model_remarks(model: "FittedModel") -> list[str]:
    """Return sentences on a model's training data, its accuracy and any warnings."""
    from rnbench.surrogate.fitted_model import SPECTRUM

    metadata = model.about
    remarks = [f"Training builds: {join_names(metadata.builds, _MAX_NAMES)}."]
    if metadata.parts:
        remarks.append(f"Parts: {join_names(metadata.parts, _MAX_NAMES)}.")
    if model.schema.all_bands:
        remarks.append(f"Bands: {', '.join(map(str, model.schema.all_bands))}.")
    # Each target has a row for each band, and one named `SPECTRUM` for all lines together. `mean_rmse` is the RMSE of
    # predicting the training mean.
    spectrum_errors = model.errors.reset_index().query(f"band == '{SPECTRUM}'")
    errors_by_target = spectrum_errors[["rmse", "mean_rmse"]].to_numpy()
    for target, (rmse, baseline_rmse) in zip(metadata.targets, errors_by_target, strict=True):
        unit = "dB" if target.in_db else target.unit or "(no unit)"
        remarks.append(
            f"The RMSE of {target.name} on held-out builds is {rmse:#.3g} {unit}, "
            f"against {baseline_rmse:#.3g} {unit} for the training mean."
        )
    if not metadata.built_in:
        remarks.append("The model is a plugin, so `rnbench predict` needs its file: add --plugin FILE.py.")
    # `notes` are conclusions about the training data, and `findings` are the warnings of its quality checks.
    remarks += metadata.notes
    remarks += [f"Check: {finding}" for finding in metadata.findings]
    return remarks


def _describe_results(folder: Path) -> pd.DataFrame:
    """Return a row for each planned model and protocol, which is a rule for splitting the data."""
    from rnbench.benchmark.results import provenance

    record = provenance.read(folder)
    table = pd.DataFrame([planned.model_dump(exclude={"settings"}) for planned in record.plan])
    remarks = [dataset.summary for dataset in record.datasets.values()]
    remarks.append(f"For the scores and verdicts, run `rnbench report {folder}`.")
    table.attrs = {"summary": f"{folder} is a results folder. These are its planned fits.", "remarks": remarks}
    return table
