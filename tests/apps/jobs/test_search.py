"""What the search box finds, on the page and over REST alike."""

from importlib import import_module
from urllib.parse import urlencode

import pytest
from django.apps import apps as registry

from apps.jobs.models import Attempt
from tests.support.client import Api
from tests.support.projects import job_from, join_celery
from tests.support.teams import browser_of, member

REPUT = {"retry.reput": 1, "retry.reput_queues": ["spare"], "backoff.base": 0}


def found(api, **query):
    """Oldest first."""
    ids = [job["id"] for job in api.all(f"jobs/?{urlencode(query)}")]
    return ids[::-1]


def test_words_are_found_in_names_owners_and_the_values_of_parameters(api, sign_in):
    api.post("apps/", {"name": "any", "function": "tasks:work"})
    daily, like_a_filter = api.submit(name="etl:daily"), api.submit(name="run:late")
    hers = Api("submitter", user="marta").submit()
    params = {"day": "Monday", "deep": {"city": "Zürich", "rows": 4711}, "path": 'C:\\x "y"', "share": "50%"}
    given = api.submit(app="any", params=params)
    cases = {"etl:daily": [daily], "ETL:DAILY app:hello": [daily], '"run:late"': [like_a_filter], "marta": [hers]}
    cases |= {
        "owner:marta": [hers],
        "owner: marta": [hers],
        "owner:mart": [],
        "day=monday": [given],
        "city=monday": [],
        "city": [],
        "a(b[": [],
        "day=": [given],
    }
    cases |= {text: [given] for text in ("monday", "Zürich", "4711", "rows=4711", "C:\\x", "%", "onda", "50%")}
    browser = sign_in("viewer")
    for text, expected in cases.items():
        assert found(api, q=text) == expected, text
        assert [job.pk for job, _ in browser.get("/jobs/", {"q": text}).context["rows"]] == expected, text


@pytest.mark.parametrize(
    "secret",
    [
        {"password": "hunter2"},
        {"DB_Password": 'a"b\\" hunter2'},
        {"accessToken": "hunter2"},
        {"my secret": "hunter2"},
        {"api-key": ["x", {"y": "hunter2"}]},
        {"deep": {"client_secret": "hunter2"}},
        {"env": {"A": "hunter2"}},
        {"argv": ["--token", "hunter2"]},
        {"argv": ["https://example.com/?api_key=hunter2"]},
    ],
)
def test_a_secret_parameter_is_not_searched(api, secret):
    api.post("apps/", {"name": "any", "function": "tasks:work"})
    job = api.submit(app="any", params={"a": "open"} | secret)
    assert found(api, q="open") == [job]
    assert [found(api, q=text) for text in ("hunter2", "unte", "=hunter2", "password=hunter2")] == [[]] * 4


def test_a_celery_task_s_arguments_are_searched_but_not_its_secrets(rig, api):
    job = job_from(join_celery(rig), args_repr="('lyon',)", kwargs_repr="{'token': 'hunter2', 'day': 'monday'}")
    assert [found(api, q=text) for text in ("lyon", "day=monday", "hunter2")] == [[job], [job], []]


@pytest.mark.parametrize("most_listed", [1000, 0])
def test_a_job_is_found_by_the_queue_that_it_was_re_put_into(rig, api, monkeypatch, most_listed):
    monkeypatch.setattr("apps.jobs.queries.filters._MOST_REPUTS_LISTED", most_listed)
    api.queue("spare"), api.queue("ml")
    first = rig.join("first", queues=("ml",))
    job, _ = rig.submit(REPUT, queue="ml"), rig.submit(queue="ml")
    first.fail(job)
    assert found(api, queue="spare") == found(api, q="queue:spare") == [job]  # while it waits there
    rig.join("second", queues=("spare",)).finish(job)
    assert found(api, queue="spare") == [job]
    assert "re-put to spare" in browser_of("admin").get("/jobs/?queue=spare").text
    assert found(member(api, "wes", spare="operator"), queue="spare") == []
    assert found(member(api, "ana", ml="viewer"), queue="spare") == [job]

    Attempt.objects.update(reput_to="")
    import_module("apps.jobs.migrations.0018_fill_reputs").fill(registry, None)
    assert list(Attempt.objects.exclude(reput_to="").values_list("job", "reput_to")) == [(job, "spare")]


def test_a_re_put_that_an_edit_takes_back_is_not_found_there(rig, api):
    api.queue("spare")
    worker = rig.join("w", queues=("default",))
    job = rig.submit(REPUT)
    worker.fail()
    api.set_policy(f"job:{job}", {"retry.reput": 0}), rig.run()
    assert (api.state(job), found(api, queue="spare")) == ("failed", [])


def test_an_empty_list_names_what_does_not_exist(api):
    api.queue("nightly")
    for path in ("jobs/?queue=nigthly", "jobs/?q=queue:nigthly", "failures/?queue=nigthly"):
        assert api.get(path)["warnings"] == ['There is no queue "nigthly". Did you mean "nightly"?']
    assert "warnings" not in api.get("jobs/?queue=nightly")
    assert member(api, "ana", default="viewer").get("jobs/?queue=nigthly")["warnings"] == [
        'There is no queue "nigthly".'
    ]
