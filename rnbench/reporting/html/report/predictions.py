"""Read what the report needs from a study's test predictions.

`predictions.parquet` has one row for each model, split, test sample and target, with the measured and the predicted
spectrum. It can be large, so the spectra are read in chunks, in one pass, and never held in memory all at once.

A study is one benchmark run, and a suite compares some models on one dataset. A sample is one measured run of a build,
which is one prototype of the vehicle. A target is a predicted channel, usually a microphone. A model's rank is its
position by test RMSE, where 0 is the best. A family is a group of related builds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rnbench.benchmark.results.parquet import DamagedFile
from rnbench.benchmark.results.tables import ENTRY_COLUMNS
from rnbench.data import Array
from rnbench.data.spectra import peak_mask

# The columns that say which prediction a row holds. `group` is the name of the sample's build.
_KEY_COLUMNS = [*ENTRY_COLUMNS, "protocol", "split", "sample", "group", "target"]
# The size of a chunk: in rows when only those columns are read, and in spectral values of one column otherwise.
# Larger chunks are faster, and need more memory.
_CHUNK_ROWS = 100_000
_CHUNK_VALUES = 500_000


@dataclass(frozen=True)
class PredictionSummary:
    """The test predictions of one suite, reduced to what the report shows.

    Several splits may test the same spectrum. Only the prediction of the first is kept: an average over the splits
    would be an ensemble, and would look better than any model that was scored.

    Attributes:
        rows: One row for each tested spectrum, with its `sample`, `group`, `target` and `target_index`.
        curves: For each of those, the measurement and then the kept models' predictions, [rows, 1 + kept, lines].
            A prediction is NaN if its fit failed.
        rmse_by_line: The RMSE over the test builds of all splits, [targets, models, lines], with the models by rank.
        overall_rmse_by_line: That RMSE for all targets together, [models, lines].
        peak_errors: For each model by rank, predicted minus measured at all peaks of the measured spectra.
    """

    rows: pd.DataFrame
    curves: Array
    rmse_by_line: Array
    overall_rmse_by_line: Array
    peak_errors: list[Array]


def predicted_rows(folder: Path) -> pd.DataFrame:
    """Read `predictions.parquet` without its spectra. The index is the row number in the file.

    Files of format version 1 have no column `target`, which is then filled with empty text.
    """
    tables: list[pd.DataFrame] = [chunk.to_pandas() for chunk in _read_chunks(folder, _KEY_COLUMNS, _CHUNK_ROWS)]
    return pd.concat(tables or [pd.DataFrame()], ignore_index=True).reindex(columns=_KEY_COLUMNS, fill_value="")


def first_tests(rows: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each tested spectrum: that of the best-ranked model, in the first split that tested it.

    Args:
        rows: Some of `predicted_rows`, with each model's `rank`.
    """
    return rows.sort_values(["rank", "split"], kind="stable").drop_duplicates(["sample", "target"])


def summarise_predictions(
    folder: Path, rows: pd.DataFrame, kept_ranks: Sequence[int], target_count: int, line_count: int
) -> PredictionSummary:
    """Read the spectra of some test predictions, and pool their errors over builds as the leaderboard does.

    Args:
        folder: The results folder.
        rows: Some of `predicted_rows` in their order, with each model's `rank`, each target's `target_index` and each
            sample's `build`. That is the unit of pooling, so unlike `group` it may stand for a family of builds.
        kept_ranks: The ranks of the models whose predicted spectra are returned, in the order wanted.
        target_count: The number of targets.
        line_count: The number of spectral lines.
    """
    ranks = rows["rank"].to_numpy()
    model_count = ranks.max() + 1
    first_rows, spectrum_indices = _match_first_tests(rows)
    kept_indices = pd.Index(kept_ranks).get_indexer(pd.Index(rows["rank"]))  # -1 for a model that is not kept.
    curves = np.full((len(first_rows), 1 + len(kept_ranks), line_count), np.nan)
    rmse_by_target = _PooledRmse(rows, rows["target_index"].to_numpy(), (target_count, model_count, line_count))
    overall_rmse = _PooledRmse(rows, np.zeros(len(rows), dtype=int), (1, model_count, line_count))
    peak_error_chunks = []
    peak_rank_chunks = []

    for chunk, measured, predicted in _read_spectra(folder, rows.index.to_numpy(), line_count):
        errors = predicted - measured
        rmse_by_target.add(chunk, errors)
        overall_rmse.add(chunk, errors)

        # The mask marks the five highest separate peaks of each spectrum, [rows in the chunk, lines].
        peak_rows, peak_lines = np.nonzero(peak_mask(measured))
        peak_error_chunks.append(errors[peak_rows, peak_lines])
        peak_rank_chunks.append(ranks[chunk][peak_rows])

        spectrum_index = spectrum_indices[chunk]
        kept_index = kept_indices[chunk]
        is_first_test = spectrum_index >= 0
        is_kept = is_first_test & (kept_index >= 0)
        curves[spectrum_index[is_first_test], 0] = measured[is_first_test]
        curves[spectrum_index[is_kept], 1 + kept_index[is_kept]] = predicted[is_kept]

    peak_errors = np.concatenate(peak_error_chunks)
    peak_ranks = np.concatenate(peak_rank_chunks)
    return PredictionSummary(
        rows=first_rows.reset_index(drop=True),
        curves=curves,
        rmse_by_line=rmse_by_target.result(),
        overall_rmse_by_line=overall_rmse.result()[0],
        peak_errors=[peak_errors[peak_ranks == rank] for rank in range(model_count)],
    )


def _match_first_tests(rows: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """Return `first_tests`, and for each row the index of the same test among those, or -1 if it is a later test.

    All models predict the test spectra of a split in the same order. So the split and the position within it identify
    a test across models.
    """
    rows = rows.assign(position=rows.groupby(["rank", "split"]).cumcount())
    first_rows = first_tests(rows)
    all_keys = pd.MultiIndex.from_frame(rows[["split", "position"]])
    first_keys = pd.MultiIndex.from_frame(first_rows[["split", "position"]])
    return first_rows, first_keys.get_indexer(all_keys)


class _PooledRmse:
    """Accumulates a weighted RMSE for each spectral line, in which every build has the same weight.

    RMSE = sqrt(sum(weight * error^2) / sum(weight)), summed over the rows of one model in one pool. A row's weight is
    1 divided by the number of those rows that belong to its build.

    Args:
        rows: The predictions, with each model's `rank` and each sample's `build`.
        pools: For each row, the index of the pool that it counts towards, such as its target, [rows].
        shape: The shape of the result: the numbers of pools, models and spectral lines.
    """

    def __init__(self, rows: pd.DataFrame, pools: Array, shape: tuple[int, int, int]) -> None:
        self._pools = pools
        self._ranks = rows["rank"].to_numpy()
        rows_per_build = rows.assign(pool=pools).groupby(["rank", "build", "pool"])["split"].transform("size")
        self._weights = 1 / rows_per_build.to_numpy()[:, None]
        self._weighted_squares = np.zeros(shape)
        self._weight_sums = np.zeros((*shape[:2], 1))

    def add(self, chunk: slice, errors: Array) -> None:
        """Add the errors, [rows in the chunk, lines], of a slice of the rows."""
        indices = (self._pools[chunk], self._ranks[chunk])
        np.add.at(self._weighted_squares, indices, self._weights[chunk] * errors**2)
        np.add.at(self._weight_sums, indices, self._weights[chunk])

    def result(self) -> Array:
        """Return the RMSE, [pools, models, lines], with NaN where a model has no predictions."""
        return np.sqrt(self._weighted_squares / np.where(self._weight_sums, self._weight_sums, np.nan))


def _read_spectra(folder: Path, row_numbers: Array, line_count: int) -> Iterator[tuple[slice, Array, Array]]:
    """Read the spectra in some rows of the file, whose `row_numbers` are in ascending order.

    Yields:
        A slice of `row_numbers`, and the measured and the predicted spectra of those rows, each [rows, lines].
    """
    rows_per_chunk = max(1, _CHUNK_VALUES // line_count)
    chunk_start = 0
    for chunk in _read_chunks(folder, ["y_true", "y_pred"], rows_per_chunk):
        first, stop = np.searchsorted(row_numbers, [chunk_start, chunk_start + len(chunk)])
        if first == len(row_numbers):
            return
        if first < stop:
            wanted = chunk.take(row_numbers[first:stop] - chunk_start)
            measured = wanted["y_true"].flatten().to_numpy().reshape(-1, line_count)
            predicted = wanted["y_pred"].flatten().to_numpy().reshape(-1, line_count)
            yield slice(first, stop), measured, predicted
        chunk_start += len(chunk)


def _read_chunks(folder: Path, columns: Sequence[str], rows_per_chunk: int) -> Iterator[pa.RecordBatch]:
    path = folder / "predictions.parquet"
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, buffer_size=2**20, pre_buffer=False) as file:
            yield from file.iter_batches(rows_per_chunk, columns=columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise DamagedFile(f"{path} is damaged. Run the same `rnbench run` again to restore it.") from error
