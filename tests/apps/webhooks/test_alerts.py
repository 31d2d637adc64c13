"""Which events become messages, and what they say. Nothing is sent here."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.webhooks.models import Condition, Delivery, MessageGroup, PendingEvent
from apps.webhooks.services import deliveries
from controlplane.core.alerts.events import EVENTS
from tests.support.runs import Runs, step

MAIL = "mailto://127.0.0.1:9?from=mulligan@example.com&to=ops@example.com"


class Address:
    def __init__(self, api, url=MAIL, **fields):
        self.api, self.id, self._seen = api, api.post("notifications/", {"url": url, **fields})["id"], 0

    def news(self):
        """The deliveries since the last call."""
        found = self.api.all(f"notifications/{self.id}/deliveries/")[::-1]
        news, self._seen = found[self._seen :], len(found)
        return news

    def titles(self):
        return [each["message"]["title"] for each in self.news()]

    def types(self):
        return [each["payload"]["type"] for each in self.news()]


def hook(api, **fields):
    return Address(api, "http://127.0.0.1:9/", **fields)


def fail_all(rig, worker):
    while worker.holds:
        worker.send(*(worker.report(job, "exit", exit_code=7) for job in worker.jobs)), rig.run()


def test_a_message_says_what_failed_and_why_once_the_log_has_arrived(rig, api):
    mail, worker = Address(api), rig.join("w")
    job, line = rig.submit(name="nightly\r\nBcc: x", tags=["gold"]), b"OSError: disk 7 is full\n"
    number = worker.number()
    worker.fail(stderr_size=len(line))
    assert mail.news() == []
    worker.ship(number, 0, line, "stderr"), rig.jump(2)
    [delivery] = mail.news()
    message = delivery["message"]
    assert (message["title"], message["path"]) == (f"Job {job} of hello failed", f"/jobs/{job}/")
    assert message["body"].splitlines() == [
        api.job(job)["reason"]["message"],
        "Error: OSError: disk 7 is full",
        "This cause is new.",
        "Name: nightly Bcc: x; Queue: default; Tags: gold",
    ]


def test_a_message_quotes_its_own_job_s_error_and_not_that_of_a_later_one(rig, api):
    mail, worker = Address(api), rig.join("w", slots=2)
    jobs = rig.submit(), rig.submit()
    for job in jobs:
        worker.ship(worker.number(job), 0, b"No file part-%d.csv" % job, "stderr")
    worker.send(*(worker.report(job, "exit", exit_code=1, stderr_size=len(f"No file part-{job}.csv")) for job in jobs))
    rig.run()
    [told] = mail.news()
    assert f"Error: No file part-{told['payload']['data']['id']}.csv" in told["message"]["body"]


@pytest.mark.slow
def test_a_thousand_failures_of_one_cause_are_a_message_and_a_count_across_a_restart(rig, api):
    mail, machine = Address(api, events=["job.failed", "cause.new"]), hook(api, events=["job.failed"])
    worker = rig.join("w", slots=250)
    for _ in range(2):
        api.submit_many(500), rig.run(), fail_all(rig, worker), rig.restart_scheduler()
    [first] = mail.news()
    assert "This cause is new." in first["message"]["body"]
    rig.submit(), worker.fail_saying("another cause")
    assert len(mail.news()) == 1
    rig.jump(599)
    assert mail.news() == []
    rig.jump(1)
    [count] = mail.news()
    assert count["message"]["title"] == "999 more failed jobs of hello, with the same cause"
    assert count["message"]["path"] == f"/jobs/?q=cause:{first['payload']['data']['cause']['id']}"
    assert Delivery.objects.filter(webhook=machine.id).count() == 1001
    rig.jump(3600)
    assert (mail.news(), MessageGroup.objects.count(), PendingEvent.objects.count()) == ([], 0, 0)


def test_a_limit_is_one_message_and_runs_are_grouped_and_filtered_by_their_jobs(rig, api):
    runs = Runs(rig)
    mail = Address(api, events=["job.failed", "job.limit_reached"])
    ours, theirs = (Address(api, events=["run.failed"], apps=[app]) for app in ("any", "hello"))
    rig.submit({"limits.process_failures": 1, "retry.local": 5}), runs.worker.fail()
    assert mail.types() == ["job.failed"]
    first = runs.start([step("load")])
    runs.fail("load")
    runs.id = api.post("workflows/flow/runs/")["id"]
    rig.run(), runs.fail("load"), rig.jump(600)
    one, count = (each["message"] for each in ours.news())
    assert (one["title"], one["path"]) == (f"Run {first} of workflow flow failed", f"/runs/{first}/")
    assert one["body"].startswith("Step load failed.")
    assert (count["title"], theirs.news()) == ("1 more failed run of flow, with the same cause", [])


def test_filters_all_apply_and_a_queue_stands_for_those_below_it(rig, api):
    api.queue("ml.train"), api.queue("mlx"), api.post("apps/", {"name": "other", "command": ["true"]})
    filters = [{}, {"queues": ["ml"]}, {"apps": ["other"]}, {"tags": ["a", "b"]}, {"queues": ["ml"], "tags": ["b"]}]
    hooks = [hook(api, events=["job.cancelled"], **each) for each in filters]
    kinds = [{"queue": "ml.train"}, {"queue": "mlx", "tags": ["b"]}, {"app": "other", "queue": "ml", "tags": ["b"]}]
    jobs = [api.post(f"jobs/{api.submit(**each)}/cancel/")["id"] for each in kinds]
    heard = [[jobs.index(each["payload"]["data"]["id"]) for each in address.news()] for address in hooks]
    assert heard == [[0, 1, 2], [0, 2], [2], [1, 2], [2]]


def test_a_delayed_queue_is_told_for_its_oldest_job_and_follows_edits(rig, api):
    api.queue("etl.eu")
    mail = Address(api, queues=["etl"])
    oldest = rig.submit(queue="etl.eu")
    rig.submit(not_before="2031-01-01T00:00:00Z", queue="etl"), rig.jump(100)
    rig.submit(queue="etl.eu", priority=5)  # it is next in line
    api.set_policy("queue:etl", {"alerts.max_wait": "90s"}), rig.jump(5), rig.restart_scheduler(), rig.jump(5)
    [told] = mail.news()
    assert told["message"]["title"] == "Jobs wait too long in queue etl.eu"
    assert told["message"]["body"].startswith(f"Job {oldest} has waited 105 s, and alerts.max_wait is 90 s. ")
    assert [each["event"] for each in api.all("notifications/conditions/")] == ["queue.delayed"]
    api.set_policy("queue:etl", {"alerts.max_wait": "1h"}), rig.jump(5)
    assert (mail.titles(), Condition.objects.count()) == (["Queue etl.eu is no longer delayed"], 0)


def test_a_job_that_runs_too_long_is_told_once_and_a_service_is_not(rig, api):
    mail, worker = Address(api), rig.join("w", slots=3)
    api.set_policy("global", {"alerts.max_runtime": "20s"})
    slow = rig.submit()
    for job in (slow, rig.submit({"alerts.max_runtime": None}), rig.submit(service={"replicas": 1})):
        worker.ready(job)
    rig.advance(20)
    assert mail.news() == []
    rig.advance(30)
    assert mail.titles() == [f"Job {slow} of hello is running too long"]
    worker.finish(slow), rig.jump(5)
    assert mail.news()[0]["message"]["body"].startswith("It succeeded. The alert lasted 25 s.")
    assert len({*Delivery.objects.values_list("incident", flat=True)}) == 1


def test_many_conditions_at_once_are_counted_and_every_incident_is_resolved(rig, api):
    mail, worker = Address(api), rig.join("w", slots=40)
    api.submit_many(40, policy={"alerts.max_runtime": 1}), rig.run()
    for job in worker.jobs:
        worker.ready(job)
    rig.jump(5), rig.jump(600)
    assert mail.titles()[11:] == ["29 more long-running jobs"]
    worker.send(*map(worker.report, worker.jobs)), rig.jump(5)
    assert len(ends := mail.titles()) == 11
    assert "Every counted long-running job is over" in ends
    levels = {each.incident: each.message.level for each in Delivery.objects.order_by("id")}
    assert list(levels.values()) == ["success"] * 11


def test_a_condition_that_comes_and_goes_is_counted_and_its_end_never_overtakes_it(rig, api):
    mail, worker = Address(api), rig.join("w")
    for _ in range(3):
        worker.is_beating = False
        rig.advance(40)
        worker.is_beating = True
        rig.advance(20)
    assert mail.titles() == ["Worker w is lost", "Worker w is no longer lost"]
    rig.advance(480)
    assert mail.titles() == ["Worker w is lost: 2 more times, now over"]
    first = Delivery.objects.earliest("id")
    assert deliveries.due(first.webhook, rig.now) == [first]


def test_quarantines_breakers_and_new_causes_say_when_they_are_over(rig, api):
    mail = Address(api, events=["worker.quarantined", "breaker.opened", "cause.new"], queues=["default"])
    bad, good = rig.join("bad"), rig.join("good")
    api.submit_many(20), rig.run()
    for _ in range(5):
        bad.fail(), good.finish()
    api.set_policy("global", {"breaker.enabled": True, "breaker.min_attempts": 1}), rig.run(), good.fail()
    rig.jump(3)
    assert mail.types() == ["worker.quarantined", "breaker.opened", "cause.new"]
    api.post("workers/bad/unquarantine/"), api.post("queues/default/close-breaker/"), rig.jump(5)
    assert sorted(each["message"]["body"].partition(" The alert lasted")[0] for each in mail.news()) == [
        "Its jobs start as usual again.",
        f"Released by {api.all('audit/')[0]['user']}.",
    ]
    rig.jump(3600)
    assert mail.types() == ["cause.quiet"]


def test_a_schedule_tells_of_skipped_and_refused_runs_and_of_their_end(rig, api):
    api.queue("etl")
    machine, mail = hook(api, queues=["etl"]), Address(api)
    api.post("schedules/", {"name": "often", "cron": "* * * * *", "job": {"app": "hello", "queue": "etl"}})
    rig.jump(60), rig.jump(60), rig.jump(60)
    [job] = api.all("jobs/")
    api.post(f"jobs/{job['id']}/cancel/"), rig.jump(60)
    assert machine.types() == ["schedule.skipped", "schedule.skipped", "schedule.recovered"]
    assert mail.titles() == ["Schedule often skipped a run", "Schedule often no longer misses runs"]
    api.patch("schedules/often/", {"overlap": "allow"}), api.patch("queues/etl/", {"state": "closed"}), rig.jump(60)
    assert "closed" in mail.news()[0]["message"]["body"]
    api.send("DELETE", "schedules/often/"), rig.jump(5)
    assert machine.types() == ["schedule.refused", "schedule.recovered"]


def test_a_webhook_of_the_older_route_gets_what_it_always_did(rig, api):
    old, worker = api.post("webhooks/", {"url": "http://127.0.0.1:9/in?x=1"}), rig.join("w")
    rig.submit(), worker.fail()
    worker.is_beating = False
    rig.advance(40), worker.beat(), rig.jump(5)
    payloads = [each["payload"] for each in api.all(f"webhooks/{old['id']}/deliveries/")]
    assert [(each["type"], sorted(each)) for each in payloads] == [
        (event, ["data", "timestamp", "type"]) for event in ("worker.lost", "job.failed")
    ]
    assert sorted(payloads[1]["data"]) == ["app", "counts", "id", "kind", "name", "queue", "reason", "state", "tags"]
    assert api.get(f"webhooks/{old['id']}/")["url"] == old["url"]


def test_checking_conditions_takes_no_more_queries_with_more_jobs(rig, api):
    Address(api, events=list(EVENTS)), api.set_policy("global", {"alerts.max_wait": 1, "alerts.max_runtime": 1})
    counts = []
    for jobs in (1, 300):
        api.submit_many(jobs), rig.jump(5), rig.jump(5)
        with CaptureQueriesContext(connection) as queries:
            rig.jump(5)
        counts.append(len(queries))
    assert counts[1] <= counts[0]


@pytest.mark.parametrize(
    "url",
    [
        "https://ann:s3cretA@example.com/s3cretB?token=s3cretC",
        "mailtos://ann:s3cretA@smtp.example.com?to=ops@example.com",
        "pagerduty://s3cretA@s3cretB",
        "https://hooks.slack.com/services/Ts3cretA/Bs3cretB/s3cretC",
        "jsons://example.com/s3cretA?+Authorization=s3cretB",
    ],
)
def test_an_address_is_shown_once(api, sign_in, caplog, url):
    made = api.post("notifications/", {"url": url})
    path, browser = f"notifications/{made['id']}/", sign_in("admin")
    assert (made["url"], made["kind"]) == (url, "webhook" if "ann" in url and "https" in url else "apprise")
    shown = [api.patch(path, api.get(path)), api.patch(path, {"url": url + "x" * (made["service"] != "E-Mail")})]
    shown += [api.patch(f"webhooks/{each['id']}/", each) for each in api.all("webhooks/")]
    shown += [api.post(f"{path}test/"), api.get("configuration/"), caplog.text]
    shown += [api.all(listed) for listed in ("notifications/", "audit/", f"{path}deliveries/")]
    shown += [browser.get(page).text for page in ("/", "/audit/", "/notifications/", f"/{path}", f"/{path}edit/")]
    assert "s3cret" not in json.dumps(shown).lower()
    assert "whsec_" not in json.dumps(shown)
    assert Delivery.objects.get().webhook.url.startswith(url)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        *(({"url": f"{scheme}://"}, "acts on the server itself") for scheme in ("dbus", "SYSLOG", "windows", "vapid")),
        ({"url": "slack://Ts3cret/B1/C1?blocks=yes&TEMPLATE=notes.json"}, "reads a file"),
        ({"url": "https://hooks.slack.com/services/Ts3cret/B1/C1?template=notes.json"}, "reads a file"),
        ({"url": "fcm://s3cret/device?%6Beyfile=notes.json"}, "reads a file"),
        ({"url": f"{MAIL}&pgppub=notes.asc"}, "reads a file"),
        ({"url": "json://169.254.0.9/s3cret"}, "link-local"),
        ({"url": "mailto://ann:s3cret@example.com?smtp=169.254.0.9"}, "link-local"),
        ({"url": "slak://s3cret"}, "Did you mean"),
        ({"url": "slack://s3cret"}, "cannot use this slack:// address"),
        ({"url": "s3cret"}, "not an address"),
        ({"url": ["s3cret"]}, "Give a string"),
        ({"url": MAIL, "queues": ["defualt"]}, "There is no queue"),
        ({"url": MAIL, "events": []}, "at least one"),
        ({"url": MAIL, "group_for": 0}, "from 1s to 24h"),
    ],
)
def test_a_bad_notification_is_refused_without_a_connection_or_its_secret(api, caplog, fields, problem):
    answer = api.send("POST", "notifications/", fields)
    assert (answer.status_code, problem in answer.text) == (400, True), answer.text
    assert "s3cret" not in answer.text + caplog.text


def test_the_form_makes_and_edits_without_changing_what_it_does_not_show(api, sign_in):
    browser = sign_in("admin")
    made = browser.post(
        "/notifications/new/", {"url": "http://127.0.0.1:9/a", "events": ["worker.lost"], "tags": "a b"}
    )
    assert "whsec_" in made.text
    old = api.post("webhooks/", {"url": "http://127.0.0.1:9/b", "events": ["worker.lost"]})
    browser.post(f"/notifications/{old['id']}/edit/", {"name": "Old", "events": ["worker.lost", "queue.delayed"]})
    assert [(each["name"], each["events"], each["tags"]) for each in api.all("notifications/")] == [
        ("", ["worker.lost", "worker.recovered"], ["a b"]),
        ("Old", ["queue.delayed", "worker.lost", "queue.recovered"], []),
    ]
    assert api.get(f"webhooks/{old['id']}/")["url"] == old["url"]
