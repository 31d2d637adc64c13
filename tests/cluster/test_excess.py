"""Too much, from programs and from callers."""

import json
import resource
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.waiting import until

MIB = 2**20


def families(cluster, *names):
    """Without the warm processes of earlier tests' functions, which may reach their idle timeout at any moment."""
    parents = [psutil.Process(cluster.processes[name].pid) for name in names]
    return [process for parent in parents for process in (parent, *parent.children()) if is_mulligan(process)]


def is_mulligan(process):
    with suppress(psutil.NoSuchProcess):
        return (words := process.cmdline()) and not any(word.endswith("runner/start.py") for word in words)
    return False


@contextmanager
def memory_capped(processes, more):
    """The kernel refuses them more than this much new memory, at any moment."""
    try:
        for process in processes:
            process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + more, resource.RLIM_INFINITY))
        yield
    finally:
        for process in processes:
            process.rlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)


@pytest.mark.parametrize(
    ("source", "size"), [("/dev/zero", 10**9), ("/dev/urandom", 30 * MIB)], ids=["an endless line of 1 GB", "binary"]
)
def test_a_loud_program_gets_its_outcome_and_nobody_s_memory_grows_with_it(cluster, source, size):
    with memory_capped(families(cluster, "web", "scheduler", "b"), 200 * MIB):
        job = cluster.submit(f"head -c {size} {source}; exit 3", queue="b")
        job.wait("failed")
        [attempt] = job.attempts
        assert (attempt["exit_code"], attempt["stdout_size"]) == (3, size)
        until(lambda: len(job.log()) > 10 * MIB, "the head and the tail")
        assert f"{size - 10 * MIB:,} bytes not kept".encode() in job.log()


JOB = {"app": "script", "params": {"script": "true"}}
PAST_A_LIMIT = {
    "10 MiB": ("jobs/", JOB | {"name": "x" * 11 * MIB}),
    "32 levels": ("jobs/", b"[" * 5 * MIB),
    "10,000": ("jobs/bulk/", {"jobs": [{}] * 10_001}),
    "1,000,000 or less": ("jobs/", JOB | {"array": {"size": 1_000_001}}),
    "1,000,000 or fewer": ("jobs/", JOB | {"array": {"items": [0] * 1_000_001}}),
    "1,024": ("jobs/", JOB | {"group": {"size": 1025}}),
    "64 KiB": ("jobs/", JOB | {"params": {"script": "x" * 65_536}}),
    "100": ("jobs/", JOB | {"policy": {"retry.rules": [{"action": "fail"}] * 101}}),
    "1,000": ("jobs/", JOB | {"policy": {"retry.rules": [{"action": "fail", "output": "a" * 1001}]}}),
    "8 levels": ("queues/", {"name": ".".join("a" * 9)}),
}


def test_each_input_limit_is_named_under_a_cap_on_memory(cluster):
    with memory_capped(families(cluster, "web"), 200 * MIB):
        for limit, (path, body) in PAST_A_LIMIT.items():
            answer = cluster.api.http.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
            assert (answer.status_code in (400, 413), limit in answer.text) == (True, True), (limit, answer.text[:300])


def test_a_checkpoint_past_its_limit_is_refused(cluster):
    job = cluster.submit("mulligan task checkpoint /dev/zero")
    job.wait("failed")
    assert b"The limit is 16 MiB" in job.log("stderr")
