import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from msgspec.structs import replace

from apps.audit.models import Entry
from apps.catalog.models import App, Definition
from apps.jobs.models import Job, TaskMessage
from apps.workers.models import TaskList
from controlplane.wire import messages
from controlplane.wire.messages import VERSION, Update
from controlplane.wire.projects import Declare, DeclaredTask, Take
from tests.support.projects import ADD, BROKER, delivery, job_from, join_celery, take


def declare(worker, *tasks, queue="celery", runs="celery"):
    return worker.ask(Declare(runs, {task: DeclaredTask(queue, f"About {task}.") for task in tasks}, [queue]))


def task_apps(api):
    return {app["name"]: app["celery_task"] or app["django_task"] for app in api.all("apps/") if not app["command"]}


def test_a_message_becomes_a_job_and_is_assigned_with_its_envelope(rig, api):
    worker = join_celery(rig)
    job = job_from(worker, "one", shadow="Add up", priority=3)
    [assignment] = worker.holds.values()
    assert (assignment.argv, assignment.function.target, assignment.function.envelope) == ([], ADD, "envelope of 'one'")
    shown = api.job(job)
    assert [shown[field] for field in ("app", "queue", "name", "priority", "owner")] == [
        ADD,
        "celery",
        "Add up",
        3,
        None,
    ]
    assert api.events(job)[0]["message"] == f"Worker w took it from queue celery of {BROKER}."
    assert Job.objects.get(id=job).is_unsettled


def test_a_retry_gets_the_latest_envelope(rig, api):
    worker = join_celery(rig)
    job = job_from(worker, eta=rig.now.timestamp() + 5)
    assert api.reason(job)[0] == "not_before"
    TaskMessage.objects.update(retry_envelope=b"second")
    rig.advance(5.1)
    assert [assignment.function.envelope for assignment in worker.holds.values()] == ["second"]


def test_declared_tasks_get_apps_and_queues_once(rig, api):
    worker = join_celery(rig)
    assert not declare(worker, ADD, "odd name!", "celery.chord_unlock", "a\0b", queue="mail box").refusal
    assert sorted(task_apps(api).values()) == ["odd name!", ADD]
    app = api.get(f"apps/{ADD}/")
    assert (app["description"], list(app["parameters"])) == (f"About {ADD}.", ["args", "kwargs"])
    assert api.get(f"queues/{app['queue']}/")["name"].startswith("mail_box_")

    api.patch(f"apps/{ADD}/", {"description": "Ours.", "queue": "default"})
    declare(worker, ADD, queue="mail box")
    assert [api.get(f"apps/{ADD}/")[field] for field in ("description", "queue")] == ["Ours.", "default"]
    made = Entry.objects.filter(user="worker w").values_list("action", flat=True)
    assert sorted(made) == ["app.register", "app.register", "queue.make"]


def test_a_task_never_takes_over_another_app(rig, api):
    worker = join_celery(rig)
    for name in ("backup", "backup.celery"):
        api.post("apps/", {"name": name, "command": ["true"]})
    for _ in range(2):
        declare(worker, "backup", "adhoc", ADD), declare(worker, ADD, runs="django")
    assert task_apps(api) == {"backup.celery-2": "backup", "adhoc.celery": "adhoc", ADD: ADD, f"{ADD}.django": ADD}
    assert api.job(job_from(worker, task="backup"))["app"] == "backup.celery-2"


def test_a_task_can_be_submitted_with_arguments(rig, api):
    worker = join_celery(rig)
    declare(worker, ADD)
    rig.submit(app=ADD, params={"args": [1, [2, None]]})
    [assignment] = worker.holds.values()
    assert (assignment.function.arguments, assignment.function.envelope) == (
        '{"args": [1, [2, null]], "kwargs": {}}',
        "",
    )


@pytest.mark.parametrize(
    ("first", "second", "has_ended", "jobs"),
    [
        ({"tag": "a"}, {"tag": "a"}, True, 1),
        ({"tag": "a"}, {"tag": "b"}, True, 2),
        ({"tag": "a"}, {"tag": "b", "is_redelivered": True}, True, 2),
        ({"tag": "a"}, {"tag": "b"}, False, 1),
        ({}, {"is_redelivered": True}, True, 1),
        ({}, {}, True, 2),
        ({}, {}, False, 1),
        ({"tag": "a"}, {"tag": "a", "digest": "other"}, False, 2),
    ],
)
def test_a_second_delivery_is_a_duplicate_or_a_second_use(rig, first, second, has_ended, jobs):
    worker = join_celery(rig)
    take(worker, delivery("one", **first))
    if has_ended:
        worker.finish()
    assert take(join_celery(rig, "other"), delivery("one", **second)).left == []
    assert Job.objects.count() == jobs


def test_duplicates_in_one_batch_and_in_a_repeated_request_make_one_job(rig):
    worker = join_celery(rig)
    take(worker, delivery("one"), delivery("one"), serial=900)
    worker.finish()
    take(worker, delivery("one"), serial=900)
    assert Job.objects.count() == 1


def test_another_broker_may_use_the_same_id(rig):
    ours, theirs = join_celery(rig), join_celery(rig, "other", broker="amqp://broker.test//")
    jobs = [job_from(worker, "one", tag="a") for worker in (theirs, ours)]
    assert [theirs.jobs, ours.jobs] == [jobs[:1], jobs[1:]]


@pytest.mark.parametrize("child_id", ["child", "parent"])
def test_a_child_runs_again_only_for_a_new_job_of_its_parent(rig, child_id):
    worker = join_celery(rig, slots=2)
    child = delivery(child_id, parent_id="parent", digest="child")
    parent = job_from(worker, "parent")
    take(worker, child)
    worker.finish(worker.jobs[-1])
    take(worker, child)
    assert Job.objects.count() == 2
    worker.finish(parent)
    take(worker, delivery("parent"), child)
    assert Job.objects.count() == 4


def test_a_full_queue_takes_what_fits_in_order(rig, api):
    api.post("queues/", {"name": "shop", "max_pending": 3, "state": "paused"})
    worker = join_celery(rig, queues=["shop.mail", "shop.pdf", "free"])
    assert take(worker).room == {"shop.mail": 3, "shop.pdf": 3}
    queues = ["shop.mail", "shop.pdf", "shop.mail", "shop.pdf", "free", "shop.mail"]
    sent = [delivery(str(number), queue=queue) for number, queue in enumerate(queues)]
    answer = take(worker, *sent)
    assert (answer.left, answer.room) == ([3, 5], {"shop.mail": 0, "shop.pdf": 0})
    assert take(worker, *sent).left == [3, 5]
    api.patch("queues/shop/", {"max_pending": 5}), api.patch("queues/free/", {"state": "closed"})
    answer = take(worker, delivery(queue="free"), sent[3])
    assert (answer.left, answer.room) == ([0], {"shop.mail": 1, "shop.pdf": 1, "free": 0})


def test_absurd_fields_are_cut_to_what_can_be_stored(rig, api):
    worker, text = join_celery(rig, slots=9), "é\0" * 5000
    texts = dict.fromkeys(("digest", "tag", "parent_id", "root_id", "shadow", "args_repr", "kwargs_repr"), text)
    sent = [
        delivery(text, **texts | {"envelope": "a\0\\\t\nb"}),
        delivery(priority=2**62, eta=-1e300),
        delivery(priority=-(2**62), expires=1e300),
    ]
    assert take(worker, *sent).left == take(worker, *sent).left == []
    assert [api.job(job)["priority"] for job in worker.jobs] == [10**9, 0, -(10**9)]
    assert worker.holds[2].function.envelope == "a\0\\\t\nb"


@pytest.mark.parametrize(
    ("fields", "app", "told"),
    [
        ({"unreadable": "Its headers are no object."}, ADD, "Its headers are no object."),
        ({"celery_id": "", "task": ""}, "celery.unreadable", "It names no task."),
        ({"task": "x" * 1001}, "celery.unreadable", "Its task name is unusable: 1,001 characters are too many."),
        ({"eta": 1e300}, ADD, "Its eta is after the year 8999."),
        ({"envelope": ""}, ADD, "It is empty."),
    ],
)
def test_an_unreadable_message_fails_and_blocks_no_other(rig, api, fields, app, told):
    worker = join_celery(rig, slots=3)
    assert take(worker, delivery(), delivery(**fields), delivery()).left == []
    first, bad, last = Job.objects.order_by("id")
    assert worker.jobs == [first.pk, last.pk]
    assert (bad.app_id, bad.state, bad.end_code, bad.is_unsettled) == (app, "failed", "unreadable", True)
    assert bad.end_message.startswith(f"Its message cannot be read. {told}")
    assert "cannot be read" in api.refused(409, "POST", f"jobs/{bad.pk}/retry/")


def test_a_message_for_an_archived_app_fails_and_can_be_retried(rig, api):
    worker = join_celery(rig)
    declare(worker, ADD), api.patch(f"apps/{ADD}/", {"archived": True})
    job = job_from(worker)
    assert (api.state(job), api.reason(job)[0], worker.jobs) == ("failed", "archived", [])
    api.post(f"jobs/{job}/retry/"), rig.run()
    assert worker.jobs == [job]


def test_a_delivery_that_raises_stays_in_the_broker_alone(rig, api):
    worker = join_celery(rig, slots=3)
    App.objects.create(name="spoiled", definition=Definition.objects.create(spec={"command": 5}))
    assert take(worker, delivery(), delivery(task="spoiled"), delivery()).left == [1]
    assert len(worker.jobs) == 2


def test_the_statements_of_a_take_do_not_grow_with_its_size(rig, api):
    worker, counts = join_celery(rig, tasks=()), []
    for size in (1, 5, 200):
        with CaptureQueriesContext(connection) as queries:
            take(worker, *(delivery(parent_id="parent", expires=rig.now.timestamp() + 99) for _ in range(size)))
        counts.append(len(queries))
    assert counts[2] <= counts[1]


def test_a_flood_is_taken_over_several_passes_with_dispatch_between(rig, api):
    flooding, other = join_celery(rig, tasks=()), rig.join("programs")
    for serial in range(900, 903):
        request = Take(BROKER, [], [delivery() for _ in range(500)])
        rig.channel.send(messages.encode(Update(VERSION, "w", flooding.incarnation, requests={serial: request})))
    job = api.submit()
    rig.one_pass()
    assert (other.jobs, TaskMessage.objects.count()) == ([job], 1000)
    rig.run()
    assert {serial for orders in flooding.orders for serial in orders.answers} == {900, 901, 902}


def test_a_task_starts_once_a_reloaded_worker_declares_it(rig, api):
    worker = join_celery(rig, slots=2)
    new, known = job_from(worker, task="shop.tasks.new"), job_from(worker)
    rig.advance(120)
    assert worker.jobs == [known]
    worker.offer = replace(worker.offer, tasks=frozenset([ADD, "shop.tasks.new"]))
    rig.jump(1)
    assert worker.jobs == [known, new]
    rig.advance(60)
    assert [row.names for row in TaskList.objects.all()] == [[ADD, "shop.tasks.new"]]


def test_a_pass_does_not_read_the_workers_tasks(rig):
    worker = join_celery(rig, slots=2)
    job_from(worker)
    with CaptureQueriesContext(connection) as queries:
        job_from(worker), rig.jump(1)
    assert len(worker.jobs) == 2
    assert not [query for query in queries if "tasklist" in query["sql"]]
