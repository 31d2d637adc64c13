import json
from itertools import chain

from tests.support.cluster import Job, mulligan

LATER = ("--not-before", "2999-01-01")


def submitted(cluster, *arguments, **options):
    done = mulligan(cluster.env, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return Job(cluster, int(done.stdout)), done.stderr


def test_flags_set_what_a_job_needs_and_waits_for(cluster):
    first, _ = submitted(cluster, "run", "--detach", *LATER, "--name", "first", "--memory", "1GiB", "--", "true")
    needs = ("--cpus", "0.5", "--memory", "8GiB", "--gpus", "1", "--label", "gpu=a100")
    second, _ = submitted(cluster, "submit", "script", "script=true", *needs, "--depends-on", f"{first.id}:any")
    shown, parent = second.read(), first.read()
    assert shown["requires"] == {"cpus": 0.5, "memory": 2**33, "gpus": 1, "labels": {"gpu": "a100"}}
    assert shown["depends_on"] == [{"job": first.id, "on": "any"}]
    assert (parent["name"], parent["state"], parent["requires"]) == ("first", "pending", {"memory": 2**30})
    mulligan(cluster.env, "cancel", second.id, first.id)
    refused = mulligan(cluster.env, "submit", "script", "script=true", "--depends-on", "afterok:1")
    assert (refused.returncode, "17:any" in refused.stderr) == (2, True)


def test_flags_make_a_group_and_a_service(cluster):
    group, _ = submitted(cluster, "submit", "script", "script=true", *LATER, "--group", "--size", "2")
    service, _ = submitted(cluster, "submit", "script", "script=true", *LATER, "--replicas", "3")
    assert (group.read()["group"]["size"], service.read()["service"]) == (2, {"replicas": 3})


def test_a_plain_list_reaches_programs_and_their_variables(cluster):
    app = {
        "name": "listed",
        "command": [
            "sh",
            "-c",
            'echo "\\"$SAID $1 $MULLIGAN_PARAM_RATE\\"" > "$MULLIGAN_RESULT_FILE"',
            "sh",
            "{{rate}}",
        ],
        "parameters": {"who": {}, "rate": {"type": "number", "default": 0.00002}},
        "env": {"SAID": "{{index}} {{who}}"},
    }
    cluster.api.post("apps/", app)
    (people := cluster.folder / "people.txt").write_text("Doe, Jane\nAl B\n")
    job, said = submitted(cluster, "submit", "listed", "--each", people, "--wait")
    results = [task["result"] for task in cluster.api.all(f"{job.path}tasks/")]
    assert results == ["0 Doe, Jane 0.00002 0.00002", "1 Al B 0.00002 0.00002"]
    assert "each line is a value of who" in said


def test_a_driver_reads_files_for_its_array_s_parameters(cluster):
    parameters = {"file": {}, "mode": {}, "rate": {"type": "number", "default": 1}}
    cluster.api.post("apps/", {"name": "driven", "command": ["true"], "parameters": parameters})
    script = (
        "printf 'Photos\\nid;File;rate;notes\\n1;a;2,5;x\\n1;a;2,5;y\\n' | mulligan task add --each - --key-from id"
        " && echo 'b, c' | mulligan task add --each -"
    )
    driver = ("--open", "--driver", "script", "--driver-param", f"script={script}", "--driver-requires", "cpus=0.1")
    job, _ = submitted(cluster, "submit", "driven", "mode=m", *driver, "--tolerated-failures", "1%", "--wait")
    assert [task["params"] for task in cluster.api.all(f"{job.path}tasks/")] == [
        {"file": "a", "mode": "m", "rate": 2.5},
        {"file": "b, c", "mode": "m", "rate": 1},
    ]
    assert b'no such parameter: "notes".' in job.log("stderr", attempt=0)


def test_a_job_is_told_how_to_get_a_token_and_can_then_call_the_api(cluster):
    app = {"name": "caller", "command": ["mulligan", "queues", "--json"], "env": {"MULLIGAN_URL": cluster.url}}
    cluster.api.post("apps/", app)
    (without := cluster.post({"app": "caller", "policy": {"retry.local": 0, "retry.reput": 0}})).wait("failed")
    assert b"--pass-env MULLIGAN_TOKEN" in without.log("stderr")

    cluster.api.post("queues/", {"name": "trusted"})
    cluster.api.patch("apps/caller/", {"pass_env": ["MULLIGAN_TOKEN"], "queue": "trusted"})
    flags = ["--queues", "trusted", "--pass-env", "MULLIGAN_TOKEN"]
    cluster.start_workers({"MULLIGAN_TOKEN": cluster.seed.token}, trusted=flags)
    (job := cluster.post({"app": "caller"})).wait("succeeded")
    cluster.shut_down("trusted")
    assert "trusted" in [queue["name"] for queue in json.loads(job.log())]


def test_likely_slips_are_noted_and_change_nothing(cluster):
    slips = {
        "--queue is given 2 times": ["--queue", "a", "--queue", "b"],
        "For several labels": ["--label", "gpu=a100,zone=eu"],
        "is one tag": ["--tag", "a,b"],
        "Only --retries counts": ["--retries", "0", "--policy", "retry.local=5"],
        "put --policy before it": ["attempt.timeout=5s"],
        "begins with a space": ["who = me"],
        "only in an app's key": ["--concurrency-key", "c-{{who}}"],
    }
    job, said = submitted(cluster, "run", "-d", *LATER, "json:dumps", *chain(*slips.values()))
    assert [note for note in slips if note not in said] == []
    shown = job.read()
    assert (shown["queue"], shown["tags"], shown["policy"]) == ("b", ["a,b"], {"retry.local": 0})
    assert len(submitted(cluster, "run", "-d", "--tag", "a", "--tag", "b", "--", "true")[1].splitlines()) == 1
    cluster.api.post(f"{job.path}cancel/")


def test_a_refusal_says_what_to_type(cluster):
    (job := cluster.submit("true", array={"size": 2})).wait()
    for said, words in {
        "There is no task 7. The job has 2": ["logs", job.id, "--task", 7, "-f"],
        "mulligan policy global retry.local=1": ["policy", "retry.local=1", "--dry-run"],
        'such as ["a", "b"]': ["submit", "script", "script=true", "arguments=a,b"],
    }.items():
        refused = mulligan(cluster.env, *words)
        assert (refused.returncode, said in refused.stderr) == (2, True), refused.stderr
    listed = mulligan(cluster.env, "results", job.id, "--state", "succeeded", "--state", "failed").stdout
    assert len(listed.splitlines()) == 2
