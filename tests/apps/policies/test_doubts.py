"""Amounts that were most likely meant in another unit are kept, with a warning wherever they can be given."""

import pytest

SMALL = {"memory": "8"}
SAID = "requires.memory is 8 bytes"


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("history.retention", 30, "give 30d"),
        ("history.retention", "730", "give 730d"),
        ("history.retention", 360, "for 6 months, give 180d"),
        ("attempt.log_limit", 100, "100MiB"),
        ("attempt.log_limit", 0, "give null"),
        ("scheduling_backoff.interval", 3000, "give 3000ms"),
        ("attempt.timeout", 60000, "give 60000ms"),
        ("retry.rules", [{"action": "retry_free", "delay": 500}], "give 500ms"),
    ],
)
def test_a_policy_keeps_the_value_and_warns(api, key, value, advice):
    change = {"values": {key: value}}
    assert advice in api.post("policies/global/preview/", change)["warnings"][0]
    saved = api.patch("policies/global/", change)
    assert advice in saved["warnings"][0]
    assert str(saved["values"][key]) == str(value)
    assert advice in api.post("jobs/", {"app": "hello", "policy": {key: value}})["warnings"][0]
    assert api.post("jobs/", {"app": "hello"})["warnings"] == []


def test_ordinary_amounts_get_no_warning(api):
    policy = {"history.retention": "30m", "attempt.timeout": "5h", "backoff.base": 30, "attempt.log_limit": "1kB"}
    job = {"app": "hello", "policy": policy | {"backoff.max": None}, "requires": {"memory": "1M", "cpus": 128}}
    assert api.post("jobs/", job)["warnings"] == []


def test_what_is_ambiguous_is_refused(api):
    job = {"app": "hello", "policy": {"history.retention": "1M"}, "requires": {"cpus": "500m"}}
    faults = api.faults("POST", "jobs/", job)
    assert faults["policy.history.retention"].endswith("Give 1m or 30d.")
    assert faults["requires.cpus"].endswith("Give 0.5.")
    assert "10/min" in api.faults("PATCH", "queues/default/", {"rate_limit": "10/M"})["rate_limit"]


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("jobs/", {"app": "hello", "requires": SMALL}, SAID),
        ("jobs/", {"app": "hello", "requires": {"cpus": 500}}, "not MHz"),
        (
            "jobs/",
            {"app": "hello", "array": {"size": 1}, "driver": {"app": "hello", "requires": SMALL}},
            f"driver.{SAID}",
        ),
        ("jobs/run/", {"command": ["true"], "requires": SMALL}, SAID),
        ("apps/", {"name": "a", "command": ["true"], "requires": SMALL}, SAID),
        ("schedules/", {"name": "s", "cron": "@daily", "job": {"app": "hello", "requires": SMALL}}, f"job: {SAID}"),
        ("schedules/", {"name": "s", "cron": "@daily", "job": {"app": "hello"}, "timezone": "Etc/GMT+2"}, "is UTC-2"),
        ("schedules/", {"name": "s", "cron": "@daily", "job": {"app": "hello"}, "timezone": "est"}, "no summer time"),
        ("configuration/", {"apps": [{"name": "a", "command": ["true"], "requires": SMALL}]}, f"app:a: {SAID}"),
        ("configuration/?dry_run=true", {"policies": {"global": {"values": {"history.retention": 30}}}}, "give 30d"),
    ],
)
def test_each_answer_has_the_warning(api, path, body, said):
    [warning] = api.post(path, body)["warnings"]
    assert said in warning


def test_an_app_s_warning_reaches_its_jobs_and_can_be_sent_back(api, sign_in):
    app = api.patch("apps/hello/", {"requires": SMALL})
    assert api.patch("apps/hello/", app) == app
    assert api.post("configuration/", {"apps": [app]})["changes"] == []
    assert SAID in sign_in("viewer").get(f"/jobs/{api.submit()}/").text
    form = {"name": "b", "command": "true", "queue": "default", "ready": "spawn"} | SMALL
    assert SAID in sign_in("admin").post("/apps/new/", form, follow=True).text


def test_a_bulk_call_gives_each_warning_once_also_when_it_is_repeated(api):
    amounts = [0, 8, 8, *range(100, 201)]
    body = {"jobs": [{"app": "hello", "requires": {"memory": amount}} for amount in amounts]}
    first, again = (api.post("jobs/bulk/", body, Idempotency_Key="key")["warnings"] for _ in range(2))
    assert first[0].startswith(f"jobs.1 and 1 more: {SAID}")
    assert (first[100:], again) == (["... and 2 more."], first)
