import csv
import io
from importlib import import_module

import pytest
from django.apps import apps

from apps.jobs.models import Job
from apps.usage.models import Usage
from controlplane.wire.messages import Started
from tests.support.client import Api

FIGURES = ("attempts", "failed_attempts", "run_seconds", "cpu_seconds", "lost_seconds")


def usage(api, query):
    return [tuple(row.values()) for row in api.get(f"usage/?{query}")["results"]]


def run_for(rig, worker, seconds):
    worker.send(Started(worker.ticket(worker.number())))
    rig.run(), rig.jump(seconds)


@pytest.fixture
def used(rig, api, settings):
    """From midnight: ana's job fails after 90 minutes and succeeds after 30 more. Then the admin's takes 10."""
    settings.WORKER_TIMEOUT = 10**5
    worker = rig.join("w")
    api.queue("ml.a"), api.post("apps/", {"name": "other", "command": ["true"]})
    Api("submitter", "@ana").submit(queue="ml.a", policy={"retry.local": 1, "backoff.base": 0}), rig.run()
    run_for(rig, worker, 5400), worker.fail(duration=5400, cpu_seconds=900)
    run_for(rig, worker, 1800), worker.finish(duration=1800, cpu_seconds=100)
    rig.submit(app="other"), run_for(rig, worker, 600), worker.finish(duration=600)
    rig.jump(10)
    return worker


def test_time_is_added_up_by_queue_app_and_user_and_shared_among_hours(api, used):
    ana, admin = (2, 1, 7200, 1000, 5400), (1, 0, 600, 0, 0)
    assert usage(api, "") == [(*ana, "ml.a", "hello", "@ana"), (*admin, "default", "other", "admin")]
    assert api.get("usage/")["total"] == dict(zip(FIGURES, (3, 1, 7800, 1000, 5400), strict=True))
    assert usage(api, "by=user&queue=ml") == usage(api, "by=user&user=@ana") == [(*ana, "@ana")]
    assert usage(api, "by=app&since=2030-01-01&until=2030-01-01T00:20") == [(0, 0, 3600, 600, 3600, "hello")]
    assert usage(Api("viewer", apps=["other"]), "by=app") == [(*admin, "other")]


def test_it_outlives_the_jobs_and_counts_what_still_runs(rig, api, used, clock):
    before = usage(api, "by=app")
    api.set_policy("global", {"history.retention": "1h"})
    rig.jump(100 * 86400), rig.jump(100)
    assert (Job.objects.count(), Usage.objects.filter(span=3600).count()) == (0, 0)
    assert usage(api, "by=app&since=2030-01-01T01:30") == before
    rig.submit(service={"replicas": 1}), run_for(rig, used, 60)
    assert usage(api, "by=app&window=1d") == [(0, 0, 60, 0, 0, "hello")]
    used.fail(duration=60), rig.jump(10)
    assert usage(api, "by=app&window=1d") == [(1, 1, 60, 0, 0, "hello")]


def test_an_upgrade_counts_the_attempts_that_are_stored(api, used):
    recorded = usage(api, "")
    Usage.objects.all().delete()
    import_module("apps.usage.migrations.0002_stored_attempts").count_stored(apps, None)
    assert usage(api, "") == recorded


def test_the_page_and_the_csv(api, sign_in, used):
    browser = sign_in("viewer")
    assert "2.2 h" in browser.get("/usage/").text
    text = browser.get("/usage.csv?by=user").text
    assert text == api.send("GET", "usage/csv/?by=user").text
    header, first, _ = csv.reader(io.StringIO(text.removeprefix("\ufeff")))
    assert (header[2:], first[2:]) == (["user", *FIGURES], ["'@ana", "2", "1", "7200.0", "1000.0", "5400.0"])
    assert "is not a time" in browser.get("/usage/?since=x").text


@pytest.mark.parametrize("query", ["by=worker", "window=0", "since=2999-01-01", "window=1d&since=2020-01-01", "usr=a"])
def test_a_bad_question_is_refused(api, query):
    assert list(api.faults("GET", f"usage/?{query}")) == [query.partition("=")[0]]
