import os
import signal
import struct
import sys
from pathlib import Path

import pytest

from tests.support.cluster import EXAMPLES, gate
from tests.support.waiting import is_alive, until

MEMBERS = Path(__file__).parents[1] / "support" / "members.py"


def members(cluster, size, *arguments, driver=False, **fields):
    command = ('exec "$@"', sys.executable, str(MEMBERS), *map(str, arguments))
    return cluster.submit(*command, group={"size": size}, driver=cluster.driver(*command) if driver else None, **fields)


def results(job):
    job.wait("succeeded")
    return [task["result"] for task in job.api.all(f"{job.path}tasks/")]


@pytest.mark.parametrize(
    ("fraction", "failures", "code", "runs"),
    [(2, 8, "completed", 9), (2, 9, "too_many_failed_members", 9), (0, 1, "too_many_failed_members", 1)],
)
def test_members_that_fail_before_ready_are_replaced_alone_within_the_budget(cluster, fraction, failures, code, runs):
    script = f'[ "$RANK" != 2 ] || [ "$MULLIGAN_ATTEMPT" -gt {failures} ] && mulligan task barrier'
    items = [{"arguments": [f"part-{rank}"]} for rank in range(4)]
    job = cluster.submit(script, app="slow-script", group={"items": items}, policy={"group.failed_fraction": fraction})
    assert job.wait()["reason"]["code"] == code
    replaced = [run for run in job.runs if run.task_index == "2"]
    assert [run.arguments for run in replaced] == [["part-2"]] * runs
    assert [attempt["task_index"] for attempt in job.attempts if attempt["task_index"] != 2] == [0, 1, 3]
    assert len({run.worker for run in replaced}) > 1 or runs == 1


def test_two_large_groups_run_one_after_the_other_and_one_too_large_says_so(cluster, tmp_path):
    first = cluster.submit(gate(tmp_path / "go"), group={"size": 4})
    second = cluster.submit('echo "$RANK/$WORLD_SIZE $MASTER_ADDR:$MASTER_PORT"', group={"size": 4})
    huge = cluster.submit("true", group={"size": 7}, policy={"group.allocation_timeout": 1})
    first.wait_for_run(4)
    assert second.wait_for_reason("workers_busy") == "Needs room for 4 members at once; there is room for 2 now."
    reason = huge.wait("failed")["reason"]
    assert (reason["code"], second.runs, huge.runs) == ("allocation_timeout", [], [])
    assert reason["message"].endswith("even when idle, the workers have room for 6 members.")
    (tmp_path / "go").touch()
    second.wait("succeeded")
    ranks, addresses = zip(*(second.log(attempt=rank).split() for rank in range(4)), strict=True)
    assert (ranks, len(set(addresses))) == ((b"0/4", b"1/4", b"2/4", b"3/4"), 1)


def test_a_sum_has_the_bits_of_rank_order_whoever_arrives_first(cluster):
    in_rank_order = struct.pack("d", ((1e16 + 1) - 1e16) + 1).hex()
    assert results(members(cluster, 4, "sum_in_any_order")) == [[in_rank_order]] * 4


def test_a_thousand_allreduces_back_to_back_are_right_while_redis_is_emptied(cluster):
    job = members(cluster, 4, "back_to_back", 1000)
    job.wait_for_output("going")
    flushes = []
    until(lambda: flushes.append(cluster.redis.client.flushall()) or len(flushes) == 8)
    assert results(job) == [0] * 4


def test_timeouts_cancel_nothing_and_other_arguments_are_refused(cluster, tmp_path):
    first, second = results(members(cluster, 2, "timeouts_and_misuse", tmp_path))
    assert second == {"polled": [3], "doubled": [3], "misused": [3]}
    assert [refusal.split(":")[0] for refusal in first.pop("refused")] == ["CollectiveMismatch"] * 3
    assert first == second | {"polls": ["CollectiveTimeout"] * 3}


def test_every_kind_of_operation_and_of_error(cluster):
    job = members(cluster, 3, "every_kind", driver=True)
    assert results(job) == 3 * [
        {
            "plan": {"rate": 0.1},
            "word": "from 1",
            "joined": "012",
            "nan": True,
            "overflow": "CollectiveOverflow: The sum overflows. Element 0 is 3221225472, which int32 cannot hold.",
            "too large": "TaskError: The input has 1,048,584 bytes. The limit is 1 MiB.",
            "disagreement": "The group disagrees: ranks 0-1 called allreduce(sum, float64[1]); "
            "rank 2 called allreduce(sum, float64[2]).",
            "total": None,
        }
    ]
    seen = until(lambda: job.read()["driver_result"])
    assert (seen["total"], "The driver takes part only in" in seen["barrier"]) == ([2**64 - 1], True)


def test_any_language_can_use_the_command(cluster, tmp_path):
    script = f"""
        if [ "$RANK" = 0 ]; then
            mulligan task checkpoint --load || echo kept | mulligan task checkpoint
            mulligan task allreduce --dtype int32 --timeout 0 -5 1; echo "exit $?"; touch '{tmp_path}/go'
            mulligan task resume --timeout 1m
        else
            {gate(tmp_path / "go")}; mulligan task allreduce --dtype int32 2 2; mulligan task checkpoint --load
        fi
        mulligan task broadcast --root 1 "rank $RANK"
    """
    job = cluster.submit(script, group={"size": 2})
    job.wait("succeeded")
    assert [job.log(attempt=rank) for rank in range(2)] == [b"exit 75\n-3 3\nrank 1\n", b"-3 3\nkept\nrank 1\n"]


def test_when_a_ready_member_is_killed_its_peers_are_released_and_the_job_ends(cluster):
    job = members(cluster, 3, "one_goes", "killed")
    until(lambda: len(job.attempts) == 3 and job.log(attempt=1))
    os.kill(next(run.pid for run in job.runs if run.task_index == "1"), signal.SIGKILL)
    assert job.wait("failed")["reason"]["code"] == "member_failed"
    until(lambda: all(job.outcomes) and not any(is_alive(run.pid) for run in job.runs))
    told = b"The group is broken; gone: rank 1. Health(gone=[1], driver_gone=False, broken=True)\n"
    assert [job.log(attempt=rank) for rank in (0, 2)] == [told, told]


def test_a_member_that_exits_without_joining_fails_the_call(cluster):
    job = members(cluster, 2, "one_goes", "exits")
    job.wait("succeeded")
    assert job.log(attempt=0).startswith(b"barrier() cannot finish: rank 1 exited without joining it.")


# The example, with a driver that hangs in its third round of the first generation.
HANGING = """
import builtins, os, runpy, sys, time
show = print
def hang(line, **options):
    show(line, **options)
    time.sleep(600 if line.startswith("Round 3:") and os.environ["MULLIGAN_GENERATION"] == "1" else 0)
builtins.print = hang
runpy.run_path(sys.argv[1])
"""


@pytest.fixture(scope="module")
def undisturbed(standing_cluster):
    return results(standing_cluster.example("group"))


def test_the_example_finds_the_centres(undisturbed):
    assert sorted([round(x), round(y)] for x, y in undisturbed[0]["centres"]) == [[0, 0], [2, 6], [5, 1]]


@pytest.mark.parametrize("whose", ["driver", "member"])
def test_the_example_resumes_from_its_checkpoint_to_the_same_bits(cluster, undisturbed, whose):
    driver = cluster.driver('exec "$1" -c "$2" "$3"', sys.executable, HANGING, str(EXAMPLES / "group" / "kmeans.py"))
    group, policy = {"items": [{"partition": n} for n in (1, 2, 3)]}, {"group.restarts": 1, "backoff.base": 0}
    job = cluster.post({"app": "k-means", "group": group, "driver": driver, "policy": policy})
    until(lambda: job.attempts and b"Round 3" in job.log(attempt=0), "the third round")
    workers = [attempt["worker"] for attempt in job.attempts]
    cluster.crash_worker(workers[0] if whose == "driver" else next(w for w in workers if w != workers[0]))
    assert results(job) == undisturbed
    assert (job.log(attempt=4).startswith(b"Round 3:"), job.read()["group"]["generation"]) == (True, 2)
