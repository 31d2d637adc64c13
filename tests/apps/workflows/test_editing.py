import pytest

from tests.support.client import Api
from tests.support.runs import NIGHTLY, step

DAY = {"day": {"type": "string"}}


@pytest.fixture(autouse=True)
def apps(api):
    api.post("apps/", {"name": "any", "function": "tasks:work"})
    api.post("apps/", {"name": "typed", "command": ["true"], "parameters": {"n": {"type": "integer"}}})


@pytest.fixture
def nightly(api, apps):
    return api.post("workflows/", {"name": "nightly", "parameters": DAY, "steps": NIGHTLY})


def test_a_workflow_reads_back_as_given_and_can_be_sent_again(api, nightly):
    assert (nightly["steps"], nightly["apps"], nightly["warnings"]) == (NIGHTLY, ["any"], [])
    assert api.patch("workflows/nightly/", nightly) == api.get("workflows/nightly/") == nightly
    api.refused(409, "POST", "workflows/", nightly)
    api.patch("apps/any/", {"archived": True})
    assert api.all("workflows/")[0]["warnings"] == ["App any is archived, so its steps will fail."]


@pytest.mark.parametrize(
    ("steps", "field", "told"),
    [
        ([], "steps", "from 1 to 1,000"),
        ([step(f"s{n}") for n in range(1001)], "steps", "There are 1,001 steps."),
        ([step(f"s{n}", *(f"s{p}" for p in range(n))) for n in range(150)], "steps", "11,175 links"),
        ([step("a", params={"x": "x" * 2**21})], "steps", "The limit is 2 MiB."),
        ([{"app": "any"}], "steps.0", "A step needs a name."),
        (["a"], "steps.0", "not an object"),
        ([step("a.b")], "steps.0.name", "is not a step name"),
        ([step("a"), step("a")], "steps.1.name", "named a too"),
        ([{"name": "a"}], "steps.0.app", "required"),
        ([step("a", app="ayn")], "steps.0.app", 'Did you mean "any"?'),
        ([step("a", "b"), step("b", params={"x": "{{steps.a.result}}"})], "steps.0", "a follows b follows a"),
        ([step("a", "a")], "steps.0.after.0", "cannot follow itself"),
        ([step("load"), step("b", "laod")], "steps.1.after.0", 'Did you mean "load"?'),
        ([step("a"), step("b", "a:fail")], "steps.1.after.0.on", 'Did you mean "failure"?'),
        ([step("a"), step("b", "a", "a:any")], "steps.1.after.1", "listed twice"),
        ([step("a", params={"x": "{{steps.b.result}}"})], "steps.0.params.x", 'There is no step "b".'),
        ([step("a", params={"x": ["{{params.dya}}"]})], "steps.0.params.x.0", 'no parameter "dya".'),
        ([step("a", params={"x": "{{day}}"})], "steps.0.params.x", "refers to nothing"),
        ([step("a", params={"x": "{{params.day + 1}}"})], "steps.0.params.x", "no expressions"),
        ([step("a", params={"x": "{{item}}"})], "steps.0.params.x", "Give the step `each`."),
        ([step("a", each=[1], priority="{{item}}")], "steps.0.priority", "only in params"),
        ([step("a", each="files")], "steps.0.each", "is not a list"),
        ([step("a", each=[1], array={"size": 2})], "steps.0.array.size", "leave this out"),
        ([step("a", each=[1], group={"size": 2})], "steps.0.group", "only one of the two"),
        ([step("a", each=[1]), step("b", each="{{steps.a.result}}")], "steps.1.each", "Give steps.a.results."),
        ([step("a"), step("b", each="{{steps.a.results}}")], "steps.1.each", "Give steps.a.result."),
        ([step("a", queue="{{params.day}}")], "steps.0.queue", "cannot come from a reference"),
        ([step("a", policy={"retry.reput": "{{params.day}}"})], "steps.0.policy.retry.reput", "cannot come from"),
        ([step("a", driver="{{params.day}}")], "steps.0.driver", "cannot come from a reference"),
        ([step("a", queue="nowhere")], "steps.0.queue", "There is no queue"),
        ([step("a", policy={"retry.repot": 1})], "steps.0.policy.retry.repot", "no such policy key"),
        ([step("a", policy={"retry": {"local": 1}})], "steps.0.policy.retry", "as in retry.local"),
        ([step("a", app="typed", params={"n": "1,000"})], "steps.0.params.n", "Use no comma"),
        ([step("a", app="typed")], "steps.0.params.n", "is required"),
        ([step("a", app="typed", params={"n": "x"})], "steps.0.params.n", "is not a number"),
        ([step("a", app="typed", params={"n": 1, "m": "{{params.day}}"})], "steps.0.params.m", "no such parameter"),
        ([step("a", app="typed", each=[1])], "steps.0.params.n", "is required"),
        ([step("a"), step("b", depends_on=["a"])], "steps.1.depends_on.0", "give `after`"),
        ([step("a", afterr=[])], "steps.0.afterr", 'Did you mean "after"?'),
        ([step("a", params={"x": "\0"})], "steps.0.params.x", "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_refused_at_its_field(api, steps, field, told):
    faults = api.faults("POST", "workflows/", {"name": "w", "parameters": DAY, "steps": steps})
    assert list(faults) == [field]
    assert told in faults[field]


@pytest.mark.parametrize(
    "fields",
    [
        {"after": "a"},
        {"after": ["a"], "params": "{{steps.a.result}}"},
        {"each": "{{steps.a.result}}", "params": "{{item}}", "array": {"max_running": "{{steps.a.result.most}}"}},
        {"array": {"items": "{{steps.a.result}}"}, "params": {}},
        {"group": {"size": "{{steps.a.result}}"}},
        {"not_before": "{{run.scheduled_at}}", "requires": {"memory": "{{steps.a.result.memory}}"}},
        {"driver": {"app": "typed", "params": {"n": "{{steps.a.result}}"}}},
    ],
)
def test_a_reference_stands_for_a_value_of_any_type(api, fields):
    steps = [step("a"), step("b", app="typed", params={"n": "{{steps.a.result}}"}) | fields]
    assert api.post("workflows/", {"name": "w", "steps": steps})["apps"] == ["any", "typed"]


def test_a_parameter_that_a_step_uses_cannot_be_taken_away(api, nightly):
    assert list(api.faults("PATCH", "workflows/nightly/", {"parameters": {}})) == ["steps.0.params.day"]


def test_a_runs_params_are_checked(api, nightly):
    assert set(api.faults("POST", "workflows/nightly/runs/", {"params": {"dya": ""}})) == {"params.dya", "params.day"}


def test_a_key_starts_one_run(api, nightly):
    body, key = {"params": {"day": "mon"}}, {"Idempotency-Key": "k"}
    first, second = (api.send("POST", "workflows/nightly/runs/", body, **key) for _ in range(2))
    assert (first.status_code, second.status_code, first.json()["id"]) == (201, 200, second.json()["id"])
    assert "another body" in api.refused(409, "POST", "workflows/nightly/runs/", {"params": {"day": "tue"}}, **key)
    assert len(api.all("workflows/nightly/runs/")) == len(api.all("runs/?workflow=nightly&state=running,failed")) == 1
    assert api.all("runs/?state=failed") == []


def test_a_submitter_steers_only_their_own_runs(api, nightly):
    submitter, body = Api("submitter"), {"params": {"day": ""}}
    own, other = (each.post("workflows/nightly/runs/", body)["id"] for each in (submitter, api))
    assert submitter.post(f"runs/{own}/cancel/")["state"] == "cancelled"
    submitter.refused(403, "POST", f"runs/{other}/cancel/")


def test_a_token_that_is_held_to_apps_sees_no_workflow_with_another(api, nightly):
    api.post("workflows/", {"name": "mixed", "steps": [step("a"), step("b", app="hello")]})
    hidden, shown = api.post("workflows/mixed/runs/"), api.post("workflows/nightly/runs/", {"params": {"day": ""}})
    held = Api("operator", apps=["any"])
    assert [each["name"] for each in held.all("workflows/")] == ["nightly"]
    assert [each["id"] for each in held.all("runs/")] == [shown["id"]]
    held.refused(404, "POST", "workflows/mixed/runs/")
    held.refused(404, "POST", f"runs/{hidden['id']}/cancel/")
    held.refused(403, "PATCH", "workflows/nightly/", {"steps": [step("a", app="hello")]})


def test_a_queue_that_a_step_names_cannot_be_deleted(api):
    api.queue("etl")
    api.post("workflows/", {"name": "w", "steps": [step("a", queue="etl")]})
    assert "step a of workflow w names it" in api.refused(409, "DELETE", "queues/etl/")
