import pytest

from rnbench import InputError, Resources, estimator
from rnbench.benchmark.execution import devices
from rnbench.benchmark.planning.plan import make_plan
from rnbench.fits.jobs import make_jobs

GB = 2**30


@pytest.fixture(scope="module")
def plan():
    return make_plan("einn")


def jobs_for(plan, cards, done=()):
    return make_jobs(plan.first_fits(), plan.datasets, gpu_memories=cards, done=done)


@pytest.mark.parametrize("count", [2, 4, 8])
def test_networks_are_shared_evenly_among_the_cards_and_baselines_stay_on_cpus(plan, count):
    jobs = jobs_for(plan, [24 * GB] * count)
    assert sorted(fit.key for job in jobs for fit in job.fits) == sorted(fit.key for fit in plan.first_fits())
    assert all(job.on_gpu == ("epochs" in fit.recipe.resolved) for job in jobs for fit in job.fits)
    loads = [0] * count
    for job in jobs:
        loads[loads.index(min(loads))] += job.seconds * job.on_gpu
    assert max(loads) <= 1.1 * sum(loads) / count


def test_stacks_fit_the_smallest_card(plan):
    roomy, cramped = ([job for job in jobs_for(plan, [size]) if job.on_gpu] for size in (80 * GB, GB // 2))
    assert {job.fit_batch_size for job in roomy} == {15}
    assert max(job.memory for job in cramped) <= GB // 4 < max(job.memory for job in roomy)
    assert max(job.memory for job in jobs_for(plan, [80 * GB, GB // 2]) if job.on_gpu) <= GB // 4


def test_a_resume_keeps_the_stacks_of_the_gpus(plan):
    jobs = jobs_for(plan, [24 * GB] * 4)
    assert jobs_for(plan, [24 * GB] * 4, done={fit.key for job in jobs[:5] for fit in job.fits}) == jobs[5:]


def test_a_plugin_of_unknown_speed_is_spread_over_many_jobs(small):
    estimator("unknown")(object)
    plan = make_plan("standard", data=small, models="unknown")
    assert len(jobs_for(plan, [])) >= 10


def test_a_run_uses_the_gpus_that_it_finds_and_refuses_more(monkeypatch):
    monkeypatch.setattr(devices, "gpus", lambda: [devices.Device("cuda", "card", size) for size in (16, 8)])
    assert Resources().local_gpu_memory() == [8, 8]
    assert Resources(gpus=1).local_gpu_memory() == [16]
    assert Resources(gpus=0).local_gpu_memory() == []
    with pytest.raises(InputError, match=r"Asked for 3 GPUs, but PyTorch .* finds 2"):
        Resources(gpus=3).local_gpu_memory()


def test_a_baselines_learning_curve_travels_as_one_job_but_a_plugins_does_not(small):
    estimator("unknown")(object)
    models = ["ridge", "unknown"]
    suite = {"extends": "standard", "models": models, "learning_curve": models}
    plan = make_plan(suite, data=small, splits=2)
    fits = plan.fits(None)
    jobs = make_jobs(fits, plan.datasets)
    ridge, unknown = ([job for job in jobs if job.fits[0].recipe.name == name] for name in models)
    assert len(ridge) == 1 and len(ridge[0].fits) == len(unknown) > 2
    assert sorted(fit.key for job in jobs for fit in job.fits) == sorted(fit.key for fit in fits)
