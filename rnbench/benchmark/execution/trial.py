"""The work of one Ray Tune trial on its worker: it unpickles a job, runs it, and turns its updates into Tune results.

A job is a group of fits (single trainings). A fit's key is the hash that identifies it. An update carries the records
of the fits that have just finished. A record is the result of one fit, or the cause of its failure. The dispatcher is
the object in the user's process that hands out the jobs.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any

from rnbench.benchmark.execution.worker import Update, run_job
from rnbench.benchmark.results.records import Record
from rnbench.data import Dataset
from rnbench.registry.plugins import unpickle_with_code
from rnbench.utils.errors import describe_error


def run_trial(packed: bytes, datasets: Mapping[str, Dataset]) -> Iterator[dict[str, Any]]:
    """Run a job, and yield the results to report to Tune.

    Args:
        packed: The job, as `Dispatcher.take` has pickled it.
        datasets: The benchmark's datasets, by fingerprint (content hash).
    """
    # An empty update says that the worker has started. If it dies from now on, the job is held responsible.
    yield from _tune_results([Update([])], {})
    # The keys identify the job's fits. `codes` is the users' source code, which is needed to unpickle the job.
    fit_keys, codes, pickled_job = pickle.loads(packed)
    try:
        job = unpickle_with_code(codes, pickled_job)
    except Exception as error:
        status = f"a worker cannot load its code: {describe_error(error)}"
        yield from _tune_results([Update([Record(key, status) for key in fit_keys])], {})
        return
    protocol_by_fit = {fit.key: fit.split.protocol for fit in job.fits}
    yield from _tune_results(run_job(job, datasets[job.fits[0].dataset_fingerprint]), protocol_by_fit)


def _tune_results(updates: Iterable[Update], protocol_by_fit: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Yield each update, pickled for the dispatcher, with running totals for the user's Tune callbacks.

    Each protocol (rule for splitting the data) has a separate mean RMSE, because some protocols have data leakage
    between training and test sets. `protocol_by_fit` gives the protocol's name for each fit's key.
    """
    errors_by_protocol: dict[str, list[float]] = defaultdict(list)
    succeeded = 0
    failed = 0
    for update in updates:
        for record in update.records:
            if record.ok:
                errors_by_protocol[protocol_by_fit[record.fit_id]].append(record.test_rmse)
                succeeded += 1
            else:
                failed += 1
        scores = {f"{protocol}_rmse": fmean(errors) for protocol, errors in errors_by_protocol.items()}
        yield {**scores, "fits_done": succeeded, "fits_failed": failed, "updates": [pickle.dumps(update)]}
