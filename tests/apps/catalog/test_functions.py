import json

import msgspec
import pytest

from apps.catalog.models import App
from controlplane.core.scheduling.fleet import Offer
from tests.support.client import Api

RESIZE = {"name": "resize", "function": "imaging.jobs:resize", "python": ".venv/bin/python", "cwd": "/srv/imaging"}
ANYTHING = {"a b": None, "Ünï": [1, 2.5, {"x": "{{index}}"}], "index": "-rf", "": True, "big": 10**30}


@pytest.fixture
def resize(api):
    return api.post("apps/", RESIZE)


@pytest.fixture
def worker(rig):
    return rig.join("new", slots=4, runs=("function",))


def arguments(worker):
    return [json.loads(assignment.function.arguments) for assignment in worker.holds.values()]


def test_a_function_app_reads_back_and_can_be_sent_again(api, resize):
    assert resize.items() >= (RESIZE | {"command": [], "warnings": []}).items()
    assert api.patch("apps/resize/", resize) == resize


@pytest.mark.parametrize(
    ("given", "field", "said"),
    [
        ({}, "command", "or a function"),
        ({"command": []}, "command", "or a function"),
        ({"command": ["true"], "function": "a:f"}, "function", "not both"),
        ({"command": ["true"], "python": "python3"}, "python", "Only a function"),
        ({"function": "a.b.c"}, "function", 'Give "a.b:c".'),
        ({"function": "a/b.py:f"}, "function", 'Give "a.b:f".'),
        ({"function": "b.py:f"}, "function", 'Give "b:f".'),
        ({"function": "./a/b.py::f"}, "function", 'Give "a.b:f".'),
        ({"function": "/srv/b.py:f"}, "function", "names a file"),
        ({"function": "b.py"}, "function", 'Give "package.module:name"'),
        ({"function": "a:f(x=1.5)"}, "function", 'params. Give "a:f".'),
        ({"function": "my-jobs:f"}, "function", "not the name of a function"),
        ({"function": "a:{{which}}"}, "function", "not the name of a function"),
        ({"function": ""}, "function", "not the name of a function"),
        ({"function": ["a:f"]}, "function", "not text"),
        ({"function": "a:f", "python": "uv run python"}, "python", "name alone"),
        ({"function": "a:f", "python": "/usr/bin/python3 -u"}, "python", "name alone"),
        ({"function": "a:f", "python": "3.12"}, "python", "python3.12"),
        ({"function": "a:f", "python": "{{python}}"}, "python", "placeholder"),
    ],
)
def test_a_mistake_in_what_runs_gets_one_error_with_the_fix(api, given, field, said):
    faults = api.faults("POST", "apps/", {"name": "x"} | given)
    assert list(faults) == [field]
    assert said in faults[field]


def test_a_method_and_a_path_with_spaces_are_accepted(api):
    given = {"function": "a.b:Model.predict", "python": "/srv/my env/bin/python"}
    assert api.post("apps/", {"name": "x"} | given).items() >= given.items()


def test_a_patch_turns_one_kind_into_the_other(api, resize):
    assert "command" in api.faults("PATCH", "apps/resize/", {"function": None})
    program = api.patch("apps/resize/", {"command": ["true"]})
    assert (program["command"], program["function"], program["python"]) == (["true"], None, None)
    assert "python" in api.faults("PATCH", "apps/resize/", {"python": "python3"})
    function = api.patch("apps/resize/", {"function": "a:f"})
    assert (function["command"], function["function"], function["cwd"]) == ([], "a:f", "/srv/imaging")


def test_a_worker_is_told_the_call_apart_from_what_its_process_keeps(rig, api, resize, worker):
    api.patch("apps/resize/", {"env": {"MODE": "fast"}})
    job = rig.submit(app="resize", params=ANYTHING)
    [assignment] = worker.holds.values()
    call = assignment.function
    assert (assignment.argv, assignment.env, assignment.cwd) == ([], {"MODE": "fast"}, "/srv/imaging")
    assert (call.app, call.target, call.python) == ("resize", "imaging.jobs:resize", ".venv/bin/python")
    assert arguments(worker) == [ANYTHING]
    assert assignment.terms.idle_timeout == 300
    assert call.env == {
        "MULLIGAN_JOB_ID": str(job),
        "MULLIGAN_TASK_INDEX": "0",
        "MULLIGAN_ATTEMPT": "1",
        "MULLIGAN_WORKER": "new",
        "MULLIGAN_QUEUE": "default",
        "MULLIGAN_SIZE": "1",
    }


def test_an_earlier_job_keeps_its_function_but_names_the_present_version(rig, api, resize):
    rig.submit(app="resize")
    api.patch("apps/resize/", {"function": "imaging.jobs:shrink"})
    [assignment] = rig.join("new", runs=("function",)).holds.values()
    assert assignment.function.target == "imaging.jobs:resize"
    assert assignment.function.version == App.objects.get(name="resize").definition_id


def test_members_get_their_rank_for_the_life_of_the_process(rig, resize, worker):
    rig.submit(app="resize", params={"lr": 0.1}, group={"items": [{"shard": [0]}, {"shard": [1], "lr": None}]})
    first, second = worker.holds.values()
    assert arguments(worker) == [{"lr": 0.1, "shard": [0]}, {"lr": None, "shard": [1]}]
    assert set(first.env) == {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}
    assert (second.env["RANK"], second.function.env["MULLIGAN_GENERATION"]) == (
        "1",
        first.function.env["MULLIGAN_GENERATION"],
    )


def test_a_driver_adds_any_items_and_has_its_own_apps_version(rig, api, resize, worker):
    api.post("apps/", {"name": "scan", "function": "imaging.jobs:scan"})
    rig.submit(app="resize", array={"open": True}, driver={"app": "scan", "params": {"where": {"a": 1}}})
    [driver] = worker.holds.values()
    assert (driver.function.app, driver.function.version) == ("scan", App.objects.get(name="scan").definition_id)
    worker.ready()
    assert worker.add([ANYTHING, {"Input File": 1}]).count == 2
    assert "cannot be stored" in worker.add([{"a": ["\0"]}]).refusal
    assert arguments(worker) == [{"where": {"a": 1}}, ANYTHING, {"Input File": 1}]


def test_a_task_takes_64_kib_with_what_it_shares(api, resize):
    half = "x" * 40_000
    assert "64 KiB" in api.faults("POST", "jobs/", {"app": "resize", "params": {"a": half, "b": half}})["params"]
    items = [{"a": half}, {"b": half}]
    faults = api.faults("POST", "jobs/", {"app": "resize", "params": {"a": half}, "array": {"items": items}})
    assert [field.rpartition(".")[2] for field in faults] == ["1"]


def test_declared_parameters_are_checked_but_may_begin_with_a_dash(rig, api, resize, worker):
    api.patch("apps/resize/", {"parameters": {"source": {}, "width": {"type": "integer", "default": 800}}})
    faults = api.faults("POST", "jobs/", {"app": "resize", "params": {"width": "wide", "sorce": "a"}})
    assert set(faults) == {"params.source", "params.sorce", "params.width"}
    rig.submit(app="resize", params={"source": "-a.png"})
    assert arguments(worker) == [{"source": "-a.png", "width": 800}]


def test_an_undeclared_parameter_fills_no_placeholder_and_hides_no_built_in(rig, api, resize, worker):
    app = api.patch("apps/resize/", {"env": {"PYTHONPATH": "{{lib}}", "N": "{{index}}"}, "cwd": "/srv/{{lib}}"})
    rig.submit(app="resize", params={"lib": "elsewhere", "index": "elsewhere"})
    [assignment] = worker.holds.values()
    assert (assignment.env, assignment.cwd) == ({"PYTHONPATH": "{{lib}}", "N": "0"}, "/srv/{{lib}}")
    assert app["warnings"] == [
        "env.PYTHONPATH: {{lib}} is not filled in, because only a parameter that the app declares is. "
        "Choose from: attempt, index, job_id, size.",
        "cwd: {{lib}} is not filled in, because only a parameter that the app declares is. "
        "Choose from: attempt, index, job_id, size.",
        "env.N: Each value of {{index}} gets its own process and import. Read it from current_task() instead.",
    ]


@pytest.mark.parametrize(
    "job",
    [
        {"app": "resize"},
        {"app": "resize", "array": {"size": 3}},
        {"app": "resize", "service": {"replicas": 2}},
        {"app": "resize", "group": {"size": 2}},
        {"app": "resize", "group": {"size": 2}, "driver": {"app": "program"}},
        {"app": "program", "array": {"open": True}, "driver": {"app": "resize"}},
    ],
)
def test_a_worker_of_the_first_release_is_sent_no_function_and_the_job_says_why(rig, api, resize, job):
    api.post("apps/", {"name": "program", "command": ["true"]})
    old = rig.join("old", slots=4)
    old.offer = {name: value for name, value in msgspec.to_builtins(Offer("old", 4)).items() if name != "runs"}
    waiting = rig.submit(**job)
    rig.advance(5)
    assert not old.holds
    assert api.job(waiting)["reason"]["message"].endswith(
        "It is a Python function, and old can run only commands. Upgrade Mulligan on that worker, or start a newer one."
    )
    new = rig.join("new", slots=4, runs=("function",))
    assert [*old.holds, *new.holds]
    assert not any(assignment.function for assignment in old.holds.values())


def test_run_takes_a_function_and_always_imports_it_afresh(rig, api, worker):
    body = {"function": "jobs:resize", "python": "/v/bin/python", "cwd": "/home/{{index}}", "params": ANYTHING}
    for _ in range(2):
        api.post("jobs/run/", body)
    rig.run()
    first, second = worker.holds.values()
    assert arguments(worker) == [ANYTHING, ANYTHING]
    assert (first.function.python, first.cwd, first.terms.idle_timeout) == ("/v/bin/python", "/home/{{index}}", 0)
    assert first.function.version < second.function.version
    Api("operator").refused(403, "POST", "jobs/run/", body)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "command"),
        ({"function": "a.f"}, "function"),
        ({"function": "a:f", "command": ["true"]}, "function"),
        ({"command": ["true"], "params": {"argv": ["false"]}}, "params"),
        ({"command": ["true"], "python": "python3"}, "python"),
    ],
)
def test_run_refuses_a_mixture_of_command_and_function(api, body, field):
    assert list(api.faults("POST", "jobs/run/", body)) == [field]


def test_workers_say_what_they_run(rig, api, worker, sign_in):
    rig.join("old")
    assert [each["runs"] for each in api.all("workers/")] == [["command", "function"], ["command"]]
    assert sign_in("viewer").get("/workers/").text.count("commands only") == 1


def test_a_schedule_passes_any_object_and_tells_true_from_one(rig, api, resize, worker):
    job = {"app": "resize", "params": ANYTHING | {"n": 1}}
    api.post("schedules/", {"name": "often", "cron": "* * * * *", "job": job})
    api.patch("schedules/often/", {"job": job | {"params": ANYTHING | {"n": True}}})
    rig.advance(61)
    assert arguments(worker)[0] == ANYTHING | {"n": True}
    assert arguments(worker)[0]["n"] is True


@pytest.mark.parametrize("value", [None, "-rf", "", -5, True, [1, "a b"], {"é": {"x": "{{index}}"}}])
def test_a_program_gets_an_object_as_one_argument_of_json(rig, api, worker, value):
    app = {"command": ["show", "{{it}}", "--it={{it}}"], "parameters": {"it": {"type": "object"}}}
    api.post("apps/", app | {"name": "show", "env": {"IT": "{{it}}", "PYTHONPATH": "{{it}}"}, "cwd": "/{{it}}"})
    job = rig.submit(app="show", params={"it": value})
    [assignment], text = worker.holds.values(), json.dumps(value, ensure_ascii=False)
    assert assignment.argv == ["show", text, f"--it={text}"]
    assert (assignment.env["IT"], assignment.env["MULLIGAN_PARAM_IT"]) == (text, text)
    assert (assignment.env["PYTHONPATH"], assignment.cwd) == ("{{it}}", "/{{it}}")
    assert api.job(job)["params"] == {"it": value}


@pytest.mark.parametrize("command", [["{{it}}"], ["sh", "-c", "echo {{it}}"]])
def test_an_object_cannot_choose_what_runs(api, command):
    app = {"name": "x", "command": command, "parameters": {"it": {"type": "object", "default": None}}}
    [fault] = api.faults("POST", "apps/", app).values()
    assert "free text" in fault
