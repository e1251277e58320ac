"""What the page needs of a suite's test predictions, gathered in one pass so that the table is never held whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rnbench.benchmark.results.parquet import DamagedFile
from rnbench.benchmark.results.tables import ENTRY
from rnbench.data import Array
from rnbench.data.spectra import peak_mask

_LABELS = [*ENTRY, "protocol", "split", "sample", "group", "target"]
_BATCH_VALUES = 500_000


def _batches(folder: Path, columns: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
    path = folder / "predictions.parquet"
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, buffer_size=2**20, pre_buffer=False) as file:
            yield from file.iter_batches(rows, columns=columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise DamagedFile(f"{path} is damaged. Run the same `rnbench run` again to restore it.") from error


def predicted_rows(folder: Path) -> pd.DataFrame:
    """`predictions.parquet` without its spectra. Version 1 has no `target`."""
    tables: list[pd.DataFrame] = [batch.to_pandas() for batch in _batches(folder, _LABELS, 100_000)]
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True).reindex(columns=_LABELS, fill_value="")


@dataclass(frozen=True)
class Tested:
    """The models are in the order in which they were asked for.

    `rows` has the `sample`, `group` and `target` of each spectrum where it was first tested, and `curves` its
    measurement and then each kept model's prediction, `[rows, 1 + kept, lines]`. An average over the splits would be
    an ensemble, and look better than any model that was scored.
    """

    rows: pd.DataFrame
    curves: Array
    rmse_by_line: Array  # [targets, models, lines], pooled over the builds of all splits
    overall_rmse_by_line: Array  # [models, lines], likewise for all targets together
    peak_errors: list[Array]  # predicted less measured, for each model


def first_tests(rows: pd.DataFrame) -> pd.DataFrame:
    """Of `predicted_rows` with a `rank` for each model: each spectrum once, as the best-ranked model first met it."""
    return rows.sort_values(["rank", "split"], kind="stable").drop_duplicates(["sample", "target"])


def gather(folder: Path, rows: pd.DataFrame, kept: Sequence[int], targets: int, lines: int) -> Tested:
    """Read the spectra of some test predictions, and pool their errors over builds as the leaderboard does.

    Args:
        folder: The results folder.
        rows: Some of `predicted_rows`, with each model's `rank`, each target's `place` and each sample's `build`.
        kept: The ranks of the models whose predicted spectra are returned.
        targets: The number of targets.
        lines: The number of spectral lines.
    """
    rows = rows.assign(turn=rows.groupby(["rank", "split"]).cumcount())
    first, models = first_tests(rows), rows["rank"].max() + 1
    slots = pd.MultiIndex.from_frame(first[["split", "turn"]]).get_indexer(
        pd.MultiIndex.from_frame(rows[["split", "turn"]])
    )
    columns = pd.Index(kept).get_indexer(pd.Index(rows["rank"]))
    at, rank, place = rows.index.to_numpy(), rows["rank"].to_numpy(), rows["place"].to_numpy()
    curves = np.full((len(first), 1 + len(kept), lines), np.nan)
    # The entry after the last target is for all targets together. The weights of a build's rows add up to one in each.
    weighted_squares = np.zeros((targets + 1, models, lines))
    weight_sums = np.zeros((targets + 1, models, 1))
    target_weights = 1 / rows.groupby(["rank", "build", "place"])["split"].transform("size").to_numpy()[:, None]
    overall_weights = 1 / rows.groupby(["rank", "build"])["split"].transform("size").to_numpy()[:, None]
    peak_errors, peak_ranks, start = [], [], 0
    for batch in _batches(folder, ["y_true", "y_pred"], max(1, _BATCH_VALUES // lines)):
        own = slice(*np.searchsorted(at, [start, start + len(batch)]))
        taken = batch.take(at[own] - start)
        start += len(batch)
        if own.start == len(at):
            break
        if not len(taken):
            continue
        measured, predicted = (taken[name].flatten().to_numpy().reshape(-1, lines) for name in ("y_true", "y_pred"))
        errors, peaks = predicted - measured, np.nonzero(peak_mask(measured))
        for entry, weights in (
            (place[own], target_weights[own]),
            (np.full(len(errors), targets), overall_weights[own]),
        ):
            np.add.at(weighted_squares, (entry, rank[own]), weights * errors**2)
            np.add.at(weight_sums, (entry, rank[own]), weights)
        peak_errors.append(errors[peaks])
        peak_ranks.append(rank[own][peaks[0]])
        shown = (is_first := slots[own] >= 0) & (columns[own] >= 0)
        curves[slots[own][is_first], 0] = measured[is_first]
        curves[slots[own][shown], 1 + columns[own][shown]] = predicted[shown]
    at_peaks, of_model = np.concatenate(peak_errors), np.concatenate(peak_ranks)
    by_line = np.sqrt(weighted_squares / np.where(weight_sums, weight_sums, np.nan))
    peak_errors_by_model = [at_peaks[of_model == model] for model in range(models)]
    return Tested(first.reset_index(drop=True), curves, by_line[:-1], by_line[-1], peak_errors_by_model)
