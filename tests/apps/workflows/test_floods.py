"""What large runs, and many of them, may cost the scheduler."""

import pytest

from apps.jobs.models import Job
from apps.scheduler import workflows
from apps.workflows.models import Run, Step
from apps.workflows.services import drafting
from tests.support.runs import step


@pytest.fixture
def drafted(monkeypatch):
    """The name of a step, each time the scheduler begins to make its job."""
    names = []

    def draft_of(step, reader):
        names.append(step.name)
        return drafting.draft_of(step, reader)

    monkeypatch.setattr(workflows, "draft_of", draft_of)
    return names


def test_steps_that_wait_for_room_cost_nothing_until_there_is_some(runs, drafted):
    runs.api.queue("small", max_pending=2, state="paused")
    runs.start([step(f"s{number}", queue="small") for number in range(6)])
    drafted.clear()
    for _ in range(3):
        runs.rig.advance(1)
    assert drafted == []

    runs.api.post(f"jobs/{runs.step('s0')['job']}/cancel/")
    runs.rig.advance(1)
    assert (drafted, runs.step("s3")["reason"]["code"]) == (["s2"], "queue_full")
    runs.api.patch("queues/small/", {"state": "closed"})
    runs.rig.advance(1)
    assert {runs.step(f"s{number}")["reason"]["code"] for number in (3, 4, 5)} == {"queue_closed"}


def test_a_step_that_waited_for_room_stays_cancelled(runs):
    runs.api.queue("small", max_pending=1, state="paused")
    runs.start([step("a", queue="small"), step("b", queue="small")])
    runs.act("cancel")
    runs.rig.advance(2)
    assert (runs.states, Job.objects.count()) == ({"a": "cancelled", "b": "cancelled"}, 1)


def test_an_array_step_does_not_wait_for_a_flood_of_them(runs, drafted):
    runs.api.post("workflows/", {"name": "flood", "steps": [step(f"s{n}", each=[]) for n in range(30)]})
    runs.api.post("workflows/", {"name": "other", "steps": [step("mine", each=[])]})
    for name in ("flood", "other"):
        runs.api.post(f"workflows/{name}/runs/", {})
    runs.rig.run()
    assert drafted.index("mine") < 4


def test_steps_that_share_a_large_result_do_not_all_hold_it_at_once(runs, monkeypatch):
    runs.start([step("a"), *(step(f"s{n}", params={"x": "{{steps.a.result.small}}"}) for n in range(20))])
    held, most = set(), []

    def draft_of(step, reader):
        held.add(step.name)
        most.append(len(held))
        draft = yield from drafting.draft_of(step, reader)
        held.remove(step.name)
        return draft

    monkeypatch.setattr(workflows, "draft_of", draft_of)
    runs.finish("a", {"small": 1, "large": "x" * 1000})
    assert most == [1] * 20


@pytest.mark.parametrize("cause", ["failure", "refusal"])
def test_the_failures_of_many_long_runs_are_passed_on_over_several_passes(runs, monkeypatch, cause):
    monkeypatch.setattr("apps.workflows.transitions.run_changes._STEPS_REACHED", 30)
    runs.api.post("apps/", {"name": "first", "function": "tasks:first"})
    chain = [step("s0", app="first"), *(step(f"s{n}", f"s{n - 1}") for n in range(1, 30))]
    runs.api.post("workflows/", {"name": "flow", "steps": chain})
    for _ in range(3):
        runs.api.post("workflows/flow/runs/", {})
    if cause == "refusal":
        runs.api.patch("apps/first/", {"archived": True})
    else:
        runs.rig.run()
        runs.api.post("jobs/actions/", {"action": "cancel", "filter": {"app": "first"}})
        runs.worker.send(*(runs.worker.report(job) for job in runs.worker.jobs))
    runs.rig.one_pass()
    assert Step.objects.filter(state="skipped").count() <= 29
    runs.rig.run()
    assert not Run.objects.filter(state="running").exists()
