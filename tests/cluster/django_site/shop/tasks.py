import os
import signal
import time

from asgiref.sync import sync_to_async
from django.db import connection

import mulligan
from shop import ledger
from shop.api import task

connection.ensure_connection()  # as a careless import does
connection.connection.execute("CREATE TEMP TABLE of_the_import (x)")


class OutOfStock(Exception):
    pass


@task
def echo(*args, **kwargs):
    """Gives back what it gets."""
    return args, kwargs


@task(queue_name="mail", priority=7, takes_context=True)
def describe(context):
    result = context.task_result
    times = [moment.isoformat() for moment in (result.enqueued_at, result.task.run_after) if moment]
    return [result.id, result.status, result.task.queue_name, result.task.priority, *times]


@task(takes_context=True)
def flaky(context, failures):
    if context.attempt <= failures:
        raise (KeyError, OutOfStock)[context.attempt - 1](f"attempt {context.attempt}")
    return context.attempt, [error.exception_class.__name__ for error in context.task_result.errors]


@task
def misbehave(how):
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "exit":
        raise SystemExit(0)
    if how == "fail":
        raise mulligan.Fail("Never.")
    return {"object": object(), "nan": float("nan"), "large": "x" * 2**21, "nul": "\0"}[how]


@task
def note(subject, what, until=None):
    ledger.write(subject, what)
    while until and not ledger.read(until):
        time.sleep(0.02)


@task
def temporary_tables():
    with connection.cursor() as cursor:
        found = cursor.execute("SELECT name FROM sqlite_temp_master").fetchall()
        cursor.execute("CREATE TEMP TABLE of_a_task (x)")
    return found


@task
async def größe(text):
    return len(text), await sync_to_async(temporary_tables.call)()


@task
def enqueue_another():
    return echo.enqueue("inner").id


def not_a_task():
    ledger.write("not_a_task")
