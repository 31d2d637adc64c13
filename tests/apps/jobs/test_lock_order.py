"""Whatever adds waiting jobs to a queue with max_pending locks the queue first, and then any jobs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from apps.jobs.models import Job
from apps.queues.models import Queue
from tests.support.waiting import until

pytestmark = [
    pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one lock"),
    pytest.mark.django_db(transaction=True, serialized_rollback=True),
]


def is_anyone_waiting():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
        return cursor.fetchone()[0]


def post_apart(api, path, body):
    try:
        return api.post(path, body)
    finally:
        connection.close()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("jobs/{cancelled}/retry/", {}),
        ("jobs/actions/", {"action": "retry", "filter": {"state": "cancelled"}}),
        ("schedules/s/run/", {"overlap": "replace"}),
    ],
)
def test_a_request_that_waits_for_a_queue_holds_no_job(api, path, body):
    api.queue("small", max_pending=10)
    api.queue("small.below")
    api.post("schedules/", {"name": "s", "cron": "@yearly", "job": {"app": "hello", "queue": "small.below"}})
    api.post("schedules/s/run/")
    api.post(f"jobs/{(cancelled := api.submit(queue='small.below'))}/cancel/")
    with ThreadPoolExecutor() as pool:
        with transaction.atomic():
            Queue.objects.select_for_update().get(name="small")
            request = pool.submit(post_apart, api, path.format(cancelled=cancelled), body)
            until(is_anyone_waiting)
            free = len(Job.objects.select_for_update(skip_locked=True, no_key=True))
        request.result()
    assert free == 2


def test_apply_locks_queues_by_name_whatever_their_order_in_the_file(api):
    for name in "ab":
        api.queue(name, max_pending=10)
    with ThreadPoolExecutor() as pool:
        with transaction.atomic():
            Queue.objects.select_for_update().get(name="a")
            request = pool.submit(post_apart, api, "configuration/", {"queues": [{"name": "b"}, {"name": "a"}]})
            until(is_anyone_waiting)
            is_free = Queue.objects.select_for_update(skip_locked=True).filter(name="b").exists()
        request.result()
    assert is_free
