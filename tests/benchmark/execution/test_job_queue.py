import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnbench import InputError
from rnbench.benchmark.execution.job_queue import JobQueue
from rnbench.benchmark.execution.worker import Update
from rnbench.benchmark.planning.plan import make_plan
from rnbench.benchmark.results.records import Record
from rnbench.fits.jobs import Job
from rnbench.models.contract import Cost

COST = Cost(1, 1)


@pytest.fixture(scope="module")
def fits(small):
    return tuple(make_plan("quick", data=small, models="cnn", protocol="grouped", splits=200).first_fits())


def drain(jobs, kills):
    """One worker, which dies on reaching a stack that `kills` it. Returns the records and the count of deaths."""
    records, deaths = [], 0
    queue = JobQueue(jobs, lambda job, update: records.extend(update.records))
    while job := queue.take("trial", gpus=0, cpus=1):
        queue.report("trial", Update([]))
        for start in range(0, len(job.fits), job.fit_batch_size):
            stack = job.fits[start : start + job.fit_batch_size]
            if kills(stack):
                deaths += 1
                break
            queue.report("trial", Update([Record(fit.key) for fit in stack]))
        queue.end("trial", "the process ended")
    assert queue.finished
    return records, deaths


@given(killers=st.sets(st.integers(0, 19), max_size=3), width=st.integers(1, 20))
def test_only_the_fits_that_kill_their_worker_fail(fits, killers, width):
    deadly = {fits[index].key for index in killers}
    records, _ = drain([Job(fits[:20], width, COST)], lambda stack: any(fit.key in deadly for fit in stack))
    assert sorted(record.fit_id for record in records) == sorted(fit.key for fit in fits[:20])
    assert {record.fit_id for record in records if not record.ok} == deadly


def test_a_model_that_always_kills_is_soon_given_up(fits):
    records, deaths = drain([Job(fits[start : start + 50], 1, COST) for start in range(0, 200, 50)], lambda _: True)
    assert len(records) == 200
    assert not any(record.ok for record in records)
    assert deaths < 20


def test_a_retry_keeps_its_stack_and_the_last_checkpoint_however_often_it_gets_further(fits):
    queue = JobQueue([Job(fits[:8], 8, COST)], lambda job, update: None)
    queue.take("trial", gpus=0, cpus=1)
    for epoch in range(6):
        saved = {fits[0].key: bytes([epoch])}
        queue.report("trial", Update([], checkpoints=saved))
        queue.end("trial", "the process ended")
        assert queue.take("trial", gpus=0, cpus=1) == Job(fits[:8], 8, COST, checkpoints=saved)


def test_workers_that_cannot_start_end_the_run_and_blame_no_fit(fits):
    updates = []
    queue = JobQueue([Job(fits[:2], 1, COST)], lambda job, update: updates.append(update))
    with pytest.raises(InputError, match="cannot start a worker: ImportError"):
        while queue.take("trial", gpus=0, cpus=1):
            queue.end("trial", "ImportError")
    assert not updates


def test_no_more_jobs_run_than_there_are_workers_of_their_kind(fits):
    queue = JobQueue([Job((fit,), 1, COST, on_gpu=index < 5) for index, fit in enumerate(fits[:10])], print)
    taken = [queue.take(str(trial), gpus=2, cpus=3) for trial in range(10)]
    assert [job.on_gpu for job in taken if job] == [True, True, False, False, False]
