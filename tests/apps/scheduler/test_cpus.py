def test_cpu_time_is_recorded_if_the_worker_reports_it(rig, api):
    worker = rig.join("a")
    job = rig.submit({"retry.local": 1, "backoff.base": 0})
    worker.fail(job)
    worker.finish(job, cpu_seconds=12.5)
    assert [attempt["cpu_seconds"] for attempt in api.get(f"jobs/{job}/attempts/")["results"]] == [None, 12.5]


def test_requested_cpus_limit_the_threads_of_libraries_unless_the_app_does(rig, api):
    worker = rig.join("a", slots=9, cpus=64, runs=("function",))
    api.post("apps/", {"name": "function", "function": "jobs:work"})
    api.post("apps/", {"name": "mkl", "command": ["true"], "env": {"MKL_NUM_THREADS": "7"}})
    api.post("apps/", {"name": "omp", "command": ["true"], "env": {"OMP_NUM_THREADS": "7"}})
    for app, cpus in [("function", 0), ("function", 2.5), ("mkl", 0.5), ("omp", 2)]:
        rig.submit(app=app, requires={"cpus": cpus})
    limits = [(each.env.get("OMP_NUM_THREADS"), each.env.get("MKL_NUM_THREADS")) for each in worker.holds.values()]
    assert limits == [(None, None), ("2", "2"), ("1", "7"), ("7", None)]
