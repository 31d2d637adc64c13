"""Where and when a failing program runs, by its own ledger."""

import subprocess
import sys
from itertools import pairwise

import pytest

AT_ONCE = {"backoff.base": 0}


def pattern(workers):
    """A B C, in the order in which the workers first appear."""
    order = list(dict.fromkeys(workers))
    return " ".join("ABC"[order.index(worker)] for worker in workers)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, "A"),
        ({"retry.local": 3}, "A A A A"),
        ({"retry.reput": 2}, "A B C"),
        ({"retry.local": 1, "retry.reput": 2}, "A A B B C C"),
        ({"retry.local": 1, "retry.reput": 2, "retry.combine": "local_only"}, "A A"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_program_that_always_fails(cluster, policy, expected):
    job = cluster.submit("exit 1", policy=policy | AT_ONCE)
    ended = job.wait("failed")
    assert pattern(job.workers) == expected
    assert [(run.worker, int(run.attempt)) for run in job.runs] == [(a["worker"], a["number"]) for a in job.attempts]
    assert ended["reason"]["code"] == "retries_exhausted"
    assert bool(ended["warnings"]) == ("is ignored" in job.history) == ("retry.combine" in policy)


@pytest.fixture(params=["kill a background process", "delete a file"])
def works_once(request, tmp_path):
    if request.param == "delete a file":
        (tmp_path / "victim").touch()
        yield f"rm '{tmp_path}/victim'", lambda: None
    else:
        with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as victim:
            yield f"kill {victim.pid}", victim.wait


def test_what_works_only_once_fails_the_second_time_wherever_it_is_tried(cluster, works_once):
    script, settle = works_once
    cluster.submit(script).wait("succeeded")
    settle()
    plain, stubborn = cluster.submit(script), cluster.submit(script, policy={"retry.reput": 5} | AT_ONCE)
    plain.wait("failed"), stubborn.wait("failed")
    assert (len(plain.runs), len(stubborn.runs)) == (1, 6)
    assert all(before != after for before, after in pairwise(stubborn.workers))


def test_a_reput_to_another_queue_saves_it_and_the_history_says_why(cluster):
    policy = {"retry.reput": 1, "retry.reput_queues": ["b"]} | AT_ONCE
    job = cluster.submit('[ "$MULLIGAN_WORKER" = b ]', queue="a", policy=policy)
    job.wait("succeeded")
    assert [(run.worker, run.queue) for run in job.runs] == [("a", "a"), ("b", "b")]
    assert "Attempt 1 on a: exit 1. Re-put 1 of 1 to queue b, as retry.reput_queues says" in job.history


def test_a_base_of_one_second_waits_two_four_and_eight(cluster):
    job = cluster.submit("exit 1", policy={"retry.local": 3, "backoff.base": "1s", "backoff.jitter": "none"})
    job.wait("failed")
    assert [attempt["decision"]["delay"] for attempt in job.attempts] == [2, 4, 8, 0]
    gaps = [after.at - before.at for before, after in pairwise(job.runs)]
    assert all(gap >= wait for gap, wait in zip(gaps, (2, 4, 8), strict=True))
