import pytest

from controlplane.core.failures import health
from controlplane.core.failures.health import JobStats
from controlplane.core.policy.resolution import Layer, resolve
from controlplane.core.scheduling import launch_delay


def limits(**values):
    return resolve([Layer("global", {f"limits.{key}": value for key, value in values.items()})])


def code(policy, **vitals):
    verdict = health.judge(JobStats(**vitals), policy)
    return verdict and verdict.code


CAPPED = {"init_failures": 3, "ever_ready": True}


@pytest.mark.parametrize(
    ("policy", "past", "within", "expected"),
    [
        (limits(init_failures=3), {"init_failures": 3}, {"init_failures": 2}, "init_failure_limit"),
        (limits(init_failures=3), {"init_failures": 3}, {"ever_ready": True}, "init_failure_limit"),
        (limits(process_failures=5), {"process_failures": 5}, {"process_failures": 4}, "process_failure_limit"),
        (limits(init_cap=3), CAPPED, {"init_failures": 2}, "init_failure_limit"),
        (limits(init_cap=3), CAPPED, {"alive": 1}, "init_failure_limit"),
        (limits(init_cap=3), CAPPED, {"has_work_left": False}, "init_failure_limit"),
        (limits(), {"driver_failure": "exit 1"}, {"driver_failure": ""}, "driver_failed"),
        (limits(failed_tasks=2), {"failed_tasks": 2, "array_size": 9}, {"failed_tasks": 1}, "failed_tasks"),
        (limits(failed_tasks=2), {"failed_tasks": 2, "array_size": 9}, {"array_size": None}, "failed_tasks"),
        (limits(failed_tasks="7%"), {"failed_tasks": 7, "array_size": 100}, {"failed_tasks": 6}, "failed_tasks"),
        (limits(failed_tasks="5%"), {"failed_tasks": 2, "array_size": 30}, {"failed_tasks": 1}, "failed_tasks"),
        (limits(failed_tasks="0%"), {"failed_tasks": 1, "array_size": 30}, {"failed_tasks": 0}, "failed_tasks"),
        (limits(deadline=60), {"age": 60}, {"age": 59.999}, "deadline"),
    ],
)
def test_each_rule_on_both_sides_of_its_boundary(policy, past, within, expected):
    assert (code(policy, **past), code(policy, **past | within)) == (expected, None)


def test_the_first_rule_that_holds_ends_the_job():
    policy = limits(init_failures=1, process_failures=1, failed_tasks=1, deadline=1)
    vitals = {"init_failures": 1, "process_failures": 1, "driver_failure": "x", "failed_tasks": 1, "age": 1}
    codes = []
    while vitals:
        codes.append(code(policy, **vitals, array_size=1))
        del vitals[next(iter(vitals))]
    assert codes == ["init_failure_limit", "process_failure_limit", "driver_failed", "failed_tasks", "deadline"]


def test_a_limit_of_null_never_holds():
    assert code(limits(init_failures=None, init_cap=None), init_failures=10**6, process_failures=10**6) is None


def test_nothing_starts_only_past_the_cap():
    assert [health.is_capped(JobStats(init_failures=n), limits(init_cap=3)) for n in (3, 4)] == [False, True]


def test_a_tolerated_share_rounds_down():
    assert [health.tolerated(share, size) for share, size in (("1%", 199), ("29%", 100), (3, 1))] == [1, 29, 3]


def test_an_array_s_launch_delays_cover_the_range_evenly():
    draws = [launch_delay.first_draw(1000, 0.5)]
    for unmade in range(999, 0, -1):
        draws.append(launch_delay.next_draw(draws[-1], unmade))
    assert all(abs(draw - index / 1000) < 0.002 for index, draw in enumerate(draws))
    assert launch_delay.due_after(draws[100], 899, 0.5) == sum(draw <= 0.5 for draw in draws[101:])
