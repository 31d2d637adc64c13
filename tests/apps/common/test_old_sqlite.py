import sqlite3

import pytest
from django.db import connection

from apps.common import database
from apps.jobs.models import Job, Task
from apps.jobs.sql import bulk, rows

pytestmark = [pytest.mark.django_db, pytest.mark.skipif(database.on_postgresql(), reason="it is about SQLite")]


@pytest.fixture(autouse=True)
def as_on_rhel_9(db, monkeypatch):
    """3.34 has no RETURNING, and the usual limit on variables, which Debian raises."""
    monkeypatch.setattr(connection.features, "can_return_columns_from_insert", False)
    usual = connection.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)
    yield
    connection.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, usual)


def test_new_rows_get_their_own_ids(api):
    job = api.submit()
    Task.objects.create(job_id=job, index=1).delete()  # its id is not used again
    made = [rows.new(Task, job_id=job, index=index) for index in range(1, 200)]
    bulk.insert(made)
    assert {task.pk: task.index for task in made} == dict(Task.objects.filter(index__gt=0).values_list("id", "index"))


def test_a_list_may_be_longer_than_the_limit_on_variables(api):
    job, many = Job.objects.get(id=api.submit()), range(40_000)
    names = [*map(str, many), job.queue]
    assert Job.objects.get(id__in=[*many, job.pk], queue__in=names) == job
    assert Task.objects.get(job__in=[*many, job]).job == job
    assert not Job.objects.exclude(queue__in=names).exists()
