from datetime import UTC, datetime

import pytest

from apps.schedules.models import Schedule
from controlplane.core.outcomes import Outcome
from tests.support.client import Api
from tests.support.runs import Runs, step

PARAMETERS = {"day": {"type": "string"}, "size": {"type": "integer", "default": 1}}
STEPS = [step("a", params={"day": "{{params.day}}", "at": "{{run.scheduled_at}}"}), step("b", "a")]
CALL = {"name": "flow", "params": {"day": "{{scheduled_date}}"}}


@pytest.fixture
def runs(rig, api):
    made = Runs(rig)
    api.post("workflows/", {"name": "flow", "parameters": PARAMETERS, "steps": STEPS})
    return made


def make(api, **fields):
    return api.post("schedules/", {"name": "s", "cron": "* * * * *", "workflow": CALL} | fields)


def states(api):
    return [run["state"] for run in api.all("runs/?schedule=s")][::-1]


def test_each_due_time_starts_one_run_with_that_time_as_a_value(rig, api, runs):
    params = {"day": "{{scheduled_date}} {{ scheduled_at }} {{{{kept}}}}", "size": "3"}
    made = make(api, timezone="America/New_York", workflow=CALL | {"params": params})
    assert (made["job"], made["workflow"]["params"]) == ({}, params | {"size": 3})
    rig.advance(60), rig.restart_scheduler(), rig.run()
    [run] = api.all("runs/")
    runs.id, shown = run["id"], api.get("schedules/s/")
    assert runs.job("a")["params"] == {"day": "2029-12-31 2030-01-01T00:01:00Z {{kept}}", "at": "2030-01-01T00:01:00Z"}
    assert (shown["last_run"], shown["last_job"], shown["last_note"]) == (runs.id, None, f"Started run {runs.id}.")


def test_skip_looks_at_the_whole_run_and_at_jobs_that_still_stop(rig, api, runs):
    make(api)
    rig.advance(60)
    runs.id = api.get("schedules/s/")["last_run"]
    runs.finish("a"), rig.advance(60)
    assert api.get("schedules/s/")["last_note"] == f"Skipped: run {runs.id} was not finished."
    runs.act("cancel"), rig.advance(60)
    assert api.get("schedules/s/")["last_note"] == f"Skipped: run {runs.id} was still stopping."
    runs.confirm_stop("b"), rig.advance(60)
    assert states(api) == ["cancelled", "running"]


def test_a_replacement_starts_only_when_all_earlier_programs_are_gone(rig, api, runs):
    make(api, overlap="replace")
    rig.advance(60)
    [first] = runs.worker.jobs
    rig.advance(120)
    assert (states(api), runs.worker.jobs) == (["cancelled", "cancelled", "running"], [first])
    runs.worker.finish(first, Outcome.CANCELLED)
    assert [api.job(job)["run"] for job in runs.worker.jobs] == [api.get("schedules/s/")["last_run"]]


def test_allow_runs_both(rig, api, runs):
    make(api, overlap="allow")
    rig.advance(120)
    assert (states(api), len(runs.worker.jobs)) == (["running", "running"], 2)


def test_a_job_and_a_workflow_take_each_other_s_place(rig, api, runs):
    make(api)
    assert api.patch("schedules/s/", api.get("schedules/s/"))["workflow"] == CALL
    assert api.patch("schedules/s/", {"job": {"app": "any"}})["workflow"] is None
    assert api.patch("schedules/s/", api.get("schedules/s/"))["job"] == {"app": "any"}
    rig.advance(60)
    assert api.patch("schedules/s/", {"workflow": CALL})["job"] == {}
    rig.advance(60)
    assert "Skipped: job" in api.get("schedules/s/")["last_note"]
    assert "job" in api.faults("PATCH", "schedules/s/", {"workflow": None})


@pytest.mark.parametrize(
    ("fields", "field", "said"),
    [
        ({"workflow": "flwo"}, "workflow", 'Did you mean "flow"?'),
        ({"workflow": "flow"}, "workflow.params.day", "is required"),
        ({"workflow": {"params": {}}}, "workflow.name", "is required"),
        ({"workflow": CALL | {"params": {"day": "{{run.scheduled_at}}"}}}, "workflow.params.day", "{{scheduled_at}}"),
        ({"workflow": CALL | {"params": {"day": "", "size": "{{scheduled_at}}"}}}, "workflow.params.size", "number"),
        ({"workflow": CALL, "job": {"app": "any"}}, "workflow", "only one"),
        ({}, "job", "unless the schedule starts a workflow"),
    ],
)
def test_what_cannot_start_is_refused(api, runs, fields, field, said):
    faults = api.faults("POST", "schedules/", {"name": "s", "cron": "@daily"} | fields)
    assert (list(faults), said in faults[field]) == ([field], True), faults


def test_params_that_no_longer_fit_get_a_warning_and_cancel_nothing(rig, api, runs, sign_in):
    make(api, overlap="replace")
    rig.advance(60)
    api.patch("workflows/flow/", {"parameters": PARAMETERS | {"region": {}}})
    [warning] = api.get("schedules/s/")["warnings"]
    assert warning.startswith("workflow.params.region: This string parameter is required.")
    assert warning in sign_in("viewer").get("/schedules/").text
    assert "workflow.params.region" in api.refused(409, "POST", "schedules/s/run/", {"overlap": "replace"})
    rig.advance(60)
    assert states(api) == ["running"]
    assert "Its run was refused" in sign_in("viewer").get("/").text


def test_a_workflow_that_a_schedule_starts_cannot_be_deleted(api, runs):
    make(api)
    assert "schedule s starts it" in api.refused(409, "DELETE", "workflows/flow/")
    api.queue("spare"), api.call("DELETE", "queues/spare/")
    api.call("DELETE", "schedules/s/"), api.call("DELETE", "workflows/flow/")


def test_a_token_that_is_held_to_apps_has_only_the_schedules_of_its_workflows(api, runs):
    make(api)
    other, own = Api("operator", "o", apps=["hello"]), Api("operator", "p", apps=["any"])
    assert (other.all("schedules/"), len(own.all("schedules/"))) == ([], 1)
    assert own.patch("schedules/s/", {"enabled": False})["enabled"] is False
    other.refused(404, "POST", "schedules/s/run/")
    assert "workflow" in other.faults("POST", "schedules/", {"name": "t", "cron": "@daily", "workflow": CALL})


def test_a_job_s_params_get_a_warning_for_the_due_time(api, runs):
    made = make(api, workflow=None, job={"app": "any", "params": {"day": "{{scheduled_date}}"}})
    assert "MULLIGAN_SCHEDULED_AT" in made["warnings"][0]


@pytest.mark.parametrize(("work", "noun"), [({}, "run"), ({"workflow": None, "job": {"app": "any"}}, "job")])
def test_by_hand_it_runs_once_for_a_key_and_cancels_only_if_asked(rig, api, runs, work, noun):
    before = make(api, cron="@daily", overlap="replace", **work)
    first = api.post("schedules/s/run/", {"at": "2029-06-01T10:00+02:00"}, Idempotency_Key="k")
    assert api.get(f"{noun}s/{first[noun]}/")["scheduled_at"] == first["scheduled_at"] == "2029-06-01T08:00:00Z"
    again = api.send("POST", "schedules/s/run/", {"at": "2029-06-01T10:00+02:00"}, Idempotency_Key="k")
    assert (again.status_code, again.json()) == (200, first)
    assert "another body" in api.refused(409, "POST", "schedules/s/run/", Idempotency_Key="k")
    assert f"{noun} {first[noun]} is not finished" in api.refused(409, "POST", "schedules/s/run/")

    beside = api.post("schedules/s/run/", {"overlap": "allow"})
    api.post(f"{noun}s/{beside[noun]}/cancel/")
    assert f"{noun} {first[noun]} is not finished" in api.refused(409, "POST", "schedules/s/run/")
    last = api.post("schedules/s/run/", {"overlap": "replace"})
    assert api.get(f"{noun}s/{first[noun]}/")["reason"]["message"] == "Cancelled by admin."
    after = api.get("schedules/s/")
    assert (after["next_at"], after[f"last_{noun}"]) == (before["next_at"], last[noun])
    assert [entry["action"] for entry in api.all("audit/")].count("schedule.run") == 3


@pytest.mark.parametrize(
    ("at", "in_utc"),
    [
        (None, "2030-01-01T00:00:00Z"),
        ("2029-07-04", "2029-07-05T03:30:00Z"),
        ("2029-07-07", "2029-07-07T04:00:00Z"),  # a Saturday
        ("2029-12-31", "2029-12-31T05:00:00Z"),  # not yet due
        ("2029-07-04 08:00", "2029-07-04T12:00:00Z"),
        ("2029-07-04t08:00:00.5z", "2029-07-04T08:00:00Z"),
    ],
)
def test_a_past_time_is_read_in_the_schedule_s_zone_also_while_it_is_paused(api, runs, at, in_utc):
    make(api, cron="30 23 * * MON-FRI", timezone="America/New_York", enabled=False)
    run = api.get(f"runs/{api.post('schedules/s/run/', {'at': at})['run']}/")
    assert (run["scheduled_at"], run["params"]["day"]) == (in_utc, (at or "2029-12-31")[:10])
    assert api.get("schedules/s/")["next_at"] is None


@pytest.mark.parametrize("at", ["2030-01-02", "yesterday", "", "0001-01-01T00:00+14:00", "01/02/2029", 5, []])
def test_what_is_no_past_time_is_refused(api, runs, at):
    make(api)
    assert list(api.faults("POST", "schedules/s/run/", {"at": at})) == ["at"]


def test_the_pages_make_it_and_run_it_once_for_a_double_click(api, runs, sign_in):
    browser = sign_in("operator")
    form = {"name": "s", "cron": "@daily", "overlap": "skip", "starts": "workflow:flow"}
    assert "params.dya" in browser.post("/schedules/new/", form | {"params.dya": "x"}).context["form"].errors
    browser.post("/schedules/new/", form | {"params.day": "{{scheduled_date}}"})
    assert browser.get("/schedules/s/edit/").context["form"]["starts"].value() == "workflow:flow"
    asked = {"at": "2029-03-01", "key": browser.get("/schedules/s/run/").context["form"]["key"].value()}
    assert [browser.post("/schedules/s/run/", asked).status_code for _ in range(2)] == [302, 302]
    assert [run["params"]["day"] for run in api.all("runs/")] == ["2029-03-01"]
    assert "is not finished" in browser.post("/schedules/s/run/", {}).text
    assert "operator-person ran it by hand" in browser.get("/schedules/").text
    assert Schedule.objects.get().last_at == datetime(2030, 1, 1, tzinfo=UTC)
