"""Writes the caveats that follow a suite's conclusions in `verdicts.py`: what went wrong, and what limits the results.

A suite is a list of models to compare on one dataset. A fit is the training of one model on one split.

A protocol is a rule for making the splits, and a variant is a named set of a model's settings. `results.provenance`
records what was run, on which data and with which software.
"""

from collections.abc import Iterator

from rnbench.benchmark.results.leaderboard import Results
from rnbench.benchmark.results.tables import ENTRY_COLUMNS
from rnbench.fits.suite import Suite
from rnbench.reporting.phrases import format_fit_count, join_with_and
from rnbench.utils.names import model_label


def caveat_sentences(results: Results, suite: Suite) -> Iterator[str]:
    """Yield the caveats about a suite's fits under all protocols, its data and the software, and then its `note`.

    The `note` is a remark that the suite's author wrote in its file.
    """
    dataset_info = results.provenance.datasets[results.dataset_of(suite.name)]
    yield from _failed_fits(results, suite.name)
    yield from _missing_fits(results, suite.name)
    # These sentences say how well the dataset suits a benchmark.
    yield from dataset_info.notes
    yield from _mixed_library_versions(results)
    yield from _slower_training_paths(results)
    if dataset_info.simulated:
        yield "The data is simulated, so this says nothing certain about a real vehicle."
    if suite.note:
        yield suite.note


def _failed_fits(results: Results, suite: str) -> Iterator[str]:
    failures = results.failures[results.failures["suite"] == suite]
    for (model, variant), rows in failures.groupby(["model", "variant"], sort=False):
        # The status of a failed fit is its error message.
        cause = rows["status"].iloc[0]
        if rows["status"].nunique() != 1:
            cause = f"first cause: {cause}"
        yield f"{format_fit_count(len(rows))} of {model_label(model, variant)} failed ({cause})."


def _missing_fits(results: Results, suite: str) -> Iterator[str]:
    """Name the models whose planned fits have neither finished nor failed."""
    keys = [*ENTRY_COLUMNS, "protocol"]
    planned_counts = results.plan[results.plan["suite"] == suite].set_index(keys)["splits"]
    # A fit has a row for each part of its split, so counting the test rows counts every stored fit once.
    test_scores = results.scores[results.scores["part"] == "test"]
    stored_counts = test_scores.groupby(keys).size().reindex(planned_counts.index, fill_value=0)
    missing_counts = planned_counts - stored_counts
    missing_counts = missing_counts[missing_counts > 0]
    if len(missing_counts):
        # The index is (suite, dataset, model, variant, protocol).
        labels = dict.fromkeys(model_label(model, variant) for _, _, model, variant, _ in missing_counts.index)
        fits = format_fit_count(missing_counts.sum())
        yield f"Still missing: {fits} of {join_with_and(labels)}. Run the suite again to finish."


def _mixed_library_versions(results: Results) -> Iterator[str]:
    for library, fits_by_version in results.provenance.libraries.items():
        if len(fits_by_version) > 1:
            used = join_with_and(f"{version} ({format_fit_count(count)})" for version, count in fits_by_version.items())
            yield f"This folder mixes fits made with {library} {used}. For one version throughout, use a new --out."


def _slower_training_paths(results: Results) -> Iterator[str]:
    """Say where the fastest implementation of training could not be used.

    A training path is one such implementation on one kind of device. Its `fallback` says why a faster one was not used,
    and is empty otherwise.
    """
    for path in results.provenance.training_paths:
        if path.fallback:
            fits = format_fit_count(path.fits)
            yield f"On {path.device}, {fits} took a slower path to the same results, because {path.fallback}."
