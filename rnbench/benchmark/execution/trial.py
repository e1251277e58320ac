"""What a Tune trial does on its worker: it runs one job, and reports its score."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any

from rnbench.benchmark.execution.worker import Update, run_job
from rnbench.benchmark.results.records import Record
from rnbench.data import Dataset
from rnbench.registry.plugins import unpickled
from rnbench.utils.errors import describe


def results(packed: bytes, datasets: Mapping[str, Dataset]) -> Iterator[dict[str, Any]]:
    """Tune's results for a job that `Dispatcher.take` has packed."""
    yield from _scored([Update([])], {})  # from now on, a death is the job's doing
    keys, codes, packed_job = pickle.loads(packed)
    try:
        job = unpickled(codes, packed_job)
    except Exception as error:
        status = f"a worker cannot load its code: {describe(error)}"
        yield from _scored([Update([Record(key, status) for key in keys])], {})
        return
    yield from _scored(run_job(job, datasets[job.fits[0].data]), {fit.key: fit.split.protocol for fit in job.fits})


def _scored(updates: Iterable[Update], protocols: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Protocols are scored apart, since some leak."""
    errors: dict[str, list[float]] = defaultdict(list)
    failed = 0
    for update in updates:
        for record in update.records:
            if record.ok:
                errors[protocols[record.fit_id]].append(record.test_rmse)
            else:
                failed += 1
        scores = {f"{protocol}_rmse": fmean(values) for protocol, values in errors.items()}
        counts = {"fits_done": sum(map(len, errors.values())), "fits_failed": failed}
        yield scores | counts | {"updates": [pickle.dumps(update)]}
