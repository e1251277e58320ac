"""Scores a trained model on its split, and makes the record that is stored for the fit.

A fit is one model with fixed settings, trained on one split. Its key is the hash that identifies it. Its division holds
the rows of each part of the split: "train", "test" and perhaps "validation". A build is one configuration of the
vehicle, and a target is a response channel, such as a microphone. Only the spectra that were measured are scored. The
baseline is the prediction of the training mean, adjusted to each row's operating conditions. Its error is stored as
`mean_rmse`.

A sample is one measurement, and `Dataset.Y` holds the targets' spectra, [samples, targets, lines], where a line is
one frequency. `measured_targets` has the sample indices and the target indices of the spectra that are not missing.
Augmentation makes synthetic rows by blending two samples. `parents`, [rows, 2], holds the indices of those two, and a
measured row is both of its parents. A protocol is a rule for splitting the data. It `leaks` if its test rows are blends
of training builds. Errors are in the target's unit, usually dB.
"""

from dataclasses import replace

import numpy as np

from rnbench import registry
from rnbench.benchmark.execution.design_only import design_only_test_rows
from rnbench.benchmark.metrics import DESIGN_RMSE, metrics_for, rmse, rmse_by_build, score, score_by_build
from rnbench.benchmark.results.records import Record, build_numbers
from rnbench.data import Array, Dataset
from rnbench.fits.fit import Fit
from rnbench.fits.protocols import Division
from rnbench.models.contract import TrainingResult
from rnbench.models.predictors import predictions
from rnbench.preprocessing.condition_effects import expected_targets
from rnbench.registry import Metric


def score_fit(fit: Fit, division: Division, trained: TrainingResult, dataset: Dataset) -> Record:
    """Predict every part of a fit's split, and return the fit's record.

    How much the record holds depends on the fit. One that helps to choose hyperparameters has only its scores. One of a
    learning curve also has each test build's RMSE. Any other has all scores by build, and its test predictions.

    Args:
        fit: The fit that was trained.
        division: The rows of its split.
        trained: The trained model.
        dataset: The whole dataset.
    """
    if not len(division.parts["test"]):
        return Record(fit.key, status="none of this split's test builds has a measured target")
    inputs = dict(division.parts)
    # The test rows' measured inputs, such as accelerations, are replaced by predictions from the design parameters.
    if fit.split.inputs == "design":
        inputs["test"] = design_only_test_rows(division, dataset)
    predicted = {part: predictions(trained.predictor, rows) for part, rows in inputs.items()}
    # Named arrays to store: the curves of the training, such as its loss, and any values for each input channel.
    curves = {**trained.curves, **trained.by_channel(inputs["test"])}
    record = _training_record(fit, division, trained, dataset)
    if not all(np.isfinite(values).all() for values in (*predicted.values(), *curves.values())):
        return replace(record, status="diverged: the loss or the predictions are not finite")

    # Users' metrics are computed later, from the stored predictions, so that adding one trains nothing.
    metrics = [metric for metric in metrics_for([dataset.schema]) if metric.built_in]
    # The baseline is fitted on `baseline_rows`, and predicts each part, [samples, targets, lines].
    baselines = expected_targets(division.baseline_rows, *division.parts.values())
    baseline = dict(zip(division.parts, baselines, strict=True))
    scores = {
        part: _score_part(metrics, rows, predicted[part], baseline[part], dataset)
        for part, rows in division.parts.items()
    }
    record = replace(record, scores=scores)
    if fit.split.inner:  # A fold of the inner cross-validation that chooses hyperparameters.
        return record

    # From here on, there is one row for each test sample and measured target.
    test = division.parts["test"]
    measured = test.measured_targets
    sample_index, target = measured
    rows = test.take(sample_index)
    y_true = test.Y[measured]
    y_pred = predicted["test"][measured]
    y_baseline = baseline["test"][measured]
    # The number of each row's build, [rows]. A blend of two builds gets the number of the first. Blends are tested only
    # under a protocol with data leakage, for which these numbers are not stored.
    build = build_numbers(fit, dataset)[rows.parents[:, 0]]
    if fit.split.builds:  # A fit of a learning curve, which trains on only this many builds.
        errors = {"build": np.unique(build).tolist(), "rmse": rmse_by_build(y_true, y_pred, build).tolist()}
        return replace(record, by_build=errors)

    by_build: dict[str, list[float]] = {}
    if not registry.get(registry.Protocol, fit.split.protocol).leaks:
        by_build = score_by_build(
            metrics, y_true, y_pred, build, dataset.schema, training_mean=y_baseline, target=target
        )
        # The same trained model is also scored as if the test builds had not been measured yet.
        if fit.split.inputs == "measured" and _has_design_and_response_channels(dataset):
            y_design = predictions(trained.predictor, design_only_test_rows(division, dataset))[measured]
            scores["test"][DESIGN_RMSE] = rmse(y_true, y_design)
            by_build[DESIGN_RMSE] = rmse_by_build(y_true, y_design, build).tolist()
    return replace(
        record,
        scores=scores,
        by_build=by_build,
        sample=rows.parent_names(dataset.sample),
        group=rows.parent_names(dataset.group),
        target=target,
        covariates=rows.covariates.ravel(),
        y_true=y_true.ravel(),
        y_pred=y_pred.ravel(),
        mean_mse=np.mean((y_baseline - y_true) ** 2, axis=1),
        curves=curves,
    )


def _training_record(fit: Fit, division: Division, trained: TrainingResult, dataset: Dataset) -> Record:
    """Return a record that describes the training, and has no scores yet."""
    # Builds are counted by `dataset.block`, in which builds with the same parts have the same label.
    train = division.parts["train"]
    test = division.parts["test"]
    return Record(
        fit.key,
        parameters=trained.parameters,
        train_rows=len(train),
        train_builds=len(np.unique(dataset.block[train.parents])),
        test_builds=len(np.unique(dataset.block[test.parents])),
        steps=trained.steps,
        train_seconds=trained.seconds,
        path=trained.path,
        fallback=trained.fallback,
    )


def _score_part(
    metrics: list[Metric], rows: Dataset, predicted: Array, baseline: Array, dataset: Dataset
) -> dict[str, float]:
    """Score one part of a split. `predicted` and `baseline` are [samples, targets, lines]."""
    measured = rows.measured_targets
    _, target = measured
    y_true = rows.Y[measured]
    y_baseline = baseline[measured]
    scores = score(metrics, y_true, predicted[measured], dataset.schema, training_mean=y_baseline, target=target)
    scores["mean_rmse"] = rmse(y_true, y_baseline)
    return scores


def _has_design_and_response_channels(dataset: Dataset) -> bool:
    """Say whether the inputs include both design parameters, such as stiffness, and measured responses."""
    return {channel.is_design for channel in dataset.channels} == {True, False}
