from apps.catalog.models import App, Definition

RESIZE = {
    "name": "resize",
    "command": ["convert", "{{source}}", "-resize", "{{width}}", "out/{{index}}.png"],
    "parameters": {"source": {"type": "string"}, "width": {"type": "integer", "default": 800, "min": 1}},
    "queue": "default",
    "env": {"MODE": "fast"},
    "pass_env": [],
    "cwd": None,
    "ready": "spawn",
    "requires": {"labels": {"gpu": "a100"}, "cpus": 1, "memory": "2GiB", "gpus": 1},
}


def test_an_app_reads_back_as_it_was_given_and_can_be_sent_again(api):
    api.post("apps/", RESIZE)
    stored = api.get("apps/resize/")
    assert stored.items() >= (RESIZE | {"requires": RESIZE["requires"] | {"memory": 2**31}}).items()
    assert api.patch("apps/resize/", stored) == stored


def test_a_worker_is_told_all_that_the_program_should_see(rig, api):
    api.post("apps/", RESIZE)
    worker = rig.join("w", labels={"gpu": "a100"}, cpus=1, memory=2**31, gpus=("7",))
    job = rig.submit(app="resize", params={"source": "a b.png"}, policy={"attempt.timeout": "1m"})
    [assignment] = worker.holds.values()
    assert assignment.argv == ["convert", "a b.png", "-resize", "800", "out/0.png"]
    assert (assignment.gpus, assignment.terms.timeout) == (["7"], 60)
    assert {name: value for name, value in assignment.env.items() if not name.endswith("_THREADS")} == {
        "MODE": "fast",
        "MULLIGAN_JOB_ID": str(job),
        "MULLIGAN_TASK_INDEX": "0",
        "MULLIGAN_ATTEMPT": "1",
        "MULLIGAN_WORKER": "w",
        "MULLIGAN_QUEUE": "default",
        "MULLIGAN_SIZE": "1",
        "MULLIGAN_PARAM_SOURCE": "a b.png",
        "MULLIGAN_PARAM_WIDTH": "800",
    }


def test_every_fault_is_listed_and_nothing_is_stored(api):
    bad = {
        "name": "a b",
        "command": "echo hello",
        "parameters": {"n": {"type": "integer", "default": 0, "min": 1}, "c": {"type": "choice"}, "s": {"typ": 1}},
        "queue": "defualt",
        "env": {"MULLIGAN_X": "1", "A": "\x00"},
        "requires": {"memory": "lots", "cpu": 1},
        "comand": [],
    }
    faults = api.faults("POST", "apps/", bad)
    assert set(faults) == {
        *("name", "command", "parameters.n.default", "parameters.c.choices", "parameters.s.typ", "queue"),
        *("env.MULLIGAN_X", "env.A", "requires.memory", "requires.cpu", "comand"),
    }
    assert '["echo", "hello"]' in faults["command"]
    assert 'Did you mean "default"?' in faults["queue"]
    assert App.objects.count() == 1


def test_a_change_is_checked_together_with_what_stays(api):
    api.post("apps/", {"name": "n", "command": ["sh", "-c", "seq {{n}}"], "parameters": {"n": {"type": "integer"}}})
    assert "shell script" in api.faults("PATCH", "apps/n/", {"parameters": {"n": {"type": "string"}}})["command.2"]


def test_a_job_keeps_the_definition_that_it_was_submitted_with(rig, api):
    rig.submit()
    api.patch("apps/hello/", {"command": ["echo", "goodbye"]})
    rig.submit()
    assert [held.argv[1] for held in rig.join("w", slots=2).holds.values()] == ["hello", "goodbye"]


def test_an_archived_app_takes_no_jobs_until_it_is_brought_back(api):
    api.call("DELETE", "apps/hello/")
    assert "archived" in api.faults("POST", "jobs/", {"app": "hello"})["app"]
    api.patch("apps/hello/", {"archived": False})
    assert api.submit()


def test_a_name_is_registered_once(api):
    assert "exists already" in api.refused(409, "POST", "apps/", {"name": "hello", "command": ["true"]})


def test_an_ad_hoc_command_runs_as_given_and_opens_no_door_for_others(rig, api):
    worker = rig.join("w")
    api.post("jobs/run/", {"command": ["sh", "-c", "echo {{index}}"], "cwd": "/tmp"})
    rig.run()
    assert [(held.argv, held.cwd) for held in worker.holds.values()] == [(["sh", "-c", "echo {{index}}"], "/tmp")]
    assert "app" in api.faults("POST", "jobs/", {"app": "adhoc", "params": {"argv": ["id"]}})
    assert "name" in api.faults("PATCH", "apps/adhoc/", {"archived": False})


def test_placeholders_are_filled_beside_the_command_and_unknown_ones_stay(rig, api):
    env = {"OUT": "{{job_id}}/{{source}}", "THEIRS": "{{anything}}", "PATH": "/bin:{{source}}"}
    fields = {"env": env, "cwd": "/srv/{{width}}", "ready": {"output": "read {{source}}"}, "requires": {}}
    api.post("apps/", RESIZE | fields)
    worker = rig.join("w")
    job = rig.submit(app="resize", params={"source": "a.png"})
    [assignment] = worker.holds.values()
    assert assignment.env.items() >= (env | {"OUT": f"{job}/a.png"}).items()
    assert (assignment.cwd, assignment.ready) == ("/srv/800", {"output": r"read a\.png"})


def test_the_folder_of_a_run_is_no_template(rig, api):
    worker = rig.join("w")
    api.post("jobs/run/", {"command": ["true"], "cwd": "/srv/{{index}}"})
    rig.run()
    assert [assignment.cwd for assignment in worker.holds.values()] == ["/srv/{{index}}"]


def test_a_token_may_come_from_a_worker_but_not_from_env(api):
    app = {"name": "caller", "command": ["true"]}
    faults = api.faults("POST", "apps/", app | {"env": {"MULLIGAN_TOKEN": "x"}, "pass_env": ["MULLIGAN_REDIS_URL"]})
    assert ("pass_env" in faults["env.MULLIGAN_TOKEN"], "reserved" in faults["pass_env.0"]) == (True, True)


def test_an_app_warns_of_what_stays_as_it_is_written(api, sign_in):
    app = RESIZE | {"env": {"LD_PRELOAD": "{{source}}", "PATH": "/opt:$PATH"}, "requires": {}}
    placeholder, variable = api.post("apps/", app)["warnings"]
    assert placeholder.startswith("env.LD_PRELOAD: {{source}} is not filled in")
    assert variable.startswith("env.PATH: No shell reads it")
    assert api.post("configuration/", {"apps": [app]})["warnings"][0] == f"app:resize: {placeholder}"
    assert placeholder in sign_in("viewer").get("/apps/resize/edit/").text


def test_a_job_warns_of_a_placeholder_in_what_its_submitter_wrote(api):
    api.post("apps/", RESIZE | {"requires": {}})
    job = {"app": "resize", "name": "{{job_id}}", "tags": ["{{theirs}}"], "params": {"source": "{{index}}.png"}}
    name, source = api.post("jobs/", job)["warnings"]
    assert name.startswith("name: {{job_id}} is not filled in")
    assert source.startswith("params.source: {{index}} is not filled in")
    schedule = api.post("schedules/", {"name": "s", "cron": "@daily", "job": job})
    assert schedule["warnings"] == [f"job: {name}", f"job: {source}"]


def test_a_definition_stored_before_a_field_existed_opens_and_runs_with_its_default(rig, api):
    before = api.post("apps/", {"name": "old", "command": ["true"]})
    rig.submit(app="old")
    Definition.objects.filter(pk=App.objects.get(name="old").definition_id).update(spec={"command": ["true"]})
    assert api.get("apps/old/") == before
    worker = rig.join("w")
    rig.run()
    [assignment] = worker.holds.values()
    assert (assignment.argv, assignment.pass_env, assignment.ready) == (["true"], [], "spawn")
    assert api.patch("apps/old/", {"cwd": "/srv"})["cwd"] == "/srv"
