import uuid

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.core.commands.functions import format_celery_call
from tests.support.projects import ADD, BROKER, delivery, job_from, join_celery, take


def test_a_job_is_found_by_its_celery_id(rig, api, sign_in):
    worker, made = join_celery(rig), str(uuid.uuid4())
    job = job_from(worker, made, parent_id="a,b", args_repr="(1, 2)", kwargs_repr="{'by': 3}")
    chosen, named = job_from(worker, "nightly"), rig.submit(name=f"nightly {uuid.UUID(int=5)}")
    [found] = api.all(f"jobs/?celery_id={made}")
    shown = {"id": made, "parent_id": "a,b", "root_id": None, "args": "(1, 2)", "kwargs": "{'by': 3}"}
    assert found["celery"] == api.job(job)["celery"] == shown
    assert api.job(named)["celery"] is None
    assert [each["id"] for each in api.all("jobs/?celery_parent=a,b")] == [job]

    def search(text):
        page = sign_in("viewer").get("/jobs/", {"q": text}).context
        return [(row.pk, page["arguments"].get(row.pk)) for row, _ in page["rows"]]

    assert search(made) == search(f"celery_id:{made}") == [(job, "(1, 2, by=3)")]
    assert search("nightly") == [(named, None), (chosen, "(...)")]
    assert search(uuid.UUID(int=5)) == [(named, None)]


def test_lists_take_a_fixed_number_of_queries_and_read_no_envelope(rig, api, sign_in):
    worker, browser, counts = join_celery(rig), sign_in("viewer"), []
    for size in (3, 30):
        take(worker, *(delivery() for _ in range(size)))
        with CaptureQueriesContext(connection) as queries:
            api.all("jobs/"), browser.get("/jobs/"), browser.get(f"/jobs/{worker.jobs[0]}/")
        counts.append(len(queries))
        assert not [query for query in queries if "envelope" in query["sql"]]
    assert counts[1] <= counts[0]


def test_a_page_links_the_parent_and_the_first_children(rig, sign_in):
    worker, browser = join_celery(rig), sign_in("viewer")
    parent = job_from(worker, "parent", parent_id="gone", args_repr="('<b>',)", kwargs_repr="{}")
    child = job_from(worker, parent_id="parent")
    take(worker, *(delivery(parent_id="parent") for _ in range(14)))
    page = browser.get(f"/jobs/{parent}/").text
    assert f"{ADD}(&#x27;&lt;b&gt;&#x27;)" in page
    assert "<code>gone</code> has no job here." in page
    assert (page.count('id="child-'), "All 15 children" in page) == (10, True)
    assert f'id="celery-parent" href="/jobs/{parent}/"' in browser.get(f"/jobs/{child}/").text


@pytest.mark.parametrize(
    ("args", "kwargs", "call"),
    [
        ("()", "{}", "f()"),
        ("[1]", "{'a': [1, ...], 'b': 'c'}", "f(1, a=[1, ...], b='c')"),
        ("(1,)", "{'a-b': 1}", "f(1, **{'a-b': 1})"),
        ("()", "{'a': <User: ada>}", "f(**{'a': <User: ada>})"),
        ("()", r"{'a': 'C:\dir'}", r"f(**{'a': 'C:\dir'})"),
        ("<hidden>", "<secret>", "f(<hidden>, <secret>)"),
        ("", "", "f(...)"),
    ],
)
def test_a_call_is_shown_as_python_would_spell_it(args, kwargs, call):
    assert format_celery_call("f", args, kwargs) == call


def test_a_task_that_no_worker_can_take_says_why(rig, api):
    api.set_policy("global", {"scheduling_backoff.enabled": False})
    worker, old = join_celery(rig), rig.join("old")
    unknown, elsewhere = job_from(worker, task="shop.tasks.new"), job_from(worker, queue="mail")
    assert api.reason(unknown) == (
        "no_matching_worker",
        "No worker of queue celery knows the task shop.tasks.new: the code on w does not declare it. "
        "It starts once a worker has code that does.",
    )
    assert api.reason(elsewhere)[1] == f"No Celery worker of {BROKER} serves queue mail. Those online serve celery."
    large = rig.submit(app=ADD, queue="celery", requires={"gpus": 1})
    assert api.reason(large)[1].startswith("Needs 1 GPU; the only worker with its task does not have it.")
    worker.beat(leaving=True), join_celery(rig, "other", ["shop.tasks.new"], broker="amqp://broker.test//")
    assert api.reason(unknown)[1] == f"No Celery worker of {BROKER} is online. Start one with `mulligan celery`."
    assert old.jobs == []


def test_a_projects_worker_runs_no_program(rig, api):
    worker, job = join_celery(rig, queues=["default"]), rig.submit()
    assert worker.jobs == []
    assert api.reason(job)[1] == (
        "Queue default is served only by w, which runs nothing but a project's own tasks. "
        "Start `mulligan worker` for it."
    )


def test_a_worker_is_shown_with_its_project(rig, api, sign_in):
    join_celery(rig, tasks=[ADD, "shop.tasks.mail", "celery.chord"]), rig.join("plain")
    join_celery(rig, "empty", tasks=["celery.chord"], broker="amqp://broker.test//")
    shown = api.get("workers/w/")
    assert (shown["runs"], shown["project"]) == (["celery"], {"kind": "celery", "name": BROKER, "tasks": 2})
    assert api.get("workers/plain/")["project"] is None
    assert "2 tasks of a Celery project" in sign_in("viewer").get("/workers/").text
    assert [check["message"] for check in api.get("status/")["checks"] if check["name"] == "projects"] == [
        "Celery at amqp://broker.test// declares no task. See that its task modules are imported.",
        f"Celery at {BROKER} has 1 worker and 2 tasks, for celery.",
    ]
