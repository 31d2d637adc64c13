import json
from urllib.parse import parse_qs, urlsplit

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from apps.jobs.models import Attempt, Job, Task
from apps.suggestions.queries import examiner, sample
from apps.suggestions.queries.volumes import Volumes
from controlplane.core.suggestions import sampling
from controlplane.core.suggestions.placement import Workload
from tests.support import past
from tests.support.client import Api


def suggested(api, query=""):
    while (found := api.get(f"suggestions/{query}"))["unexamined"]:
        pass
    return found["results"]


def placed(api, query=""):
    return [(each["scope"], each["kind"]) for each in suggested(api, query)]


def member(api, name, queue, role="operator"):
    api.post("users/", {"name": name, "role": "member"})
    api.post("teams/", {"name": name, "members": [name], "grants": [{"queue": queue, "role": role}]})
    return Api("member", user=name)


@pytest.mark.parametrize(
    ("workload", "size", "says", "change"),
    [
        pytest.param(past.BAD_INPUT, 600, "Retries of this cause never succeeded (0 of ", None, marks=pytest.mark.slow),
        (past.FLAKY, 400, "A second re-put would probably save about ", {"retry.reput": 2}),
        (past.THROTTLED, 500, "raise backoff.base from 8 s to ", {"backoff.base": 20}),
        (past.HANGS, 600, "99% of successes end within ", {"attempt.timeout": 120}),
        (past.BROKEN_WORKER, 300, "Retries on the same worker never succeeded", {"retry.local": 0}),
    ],
)
def test_each_kind_gives_its_evidence_and_goes_away_once_applied(api, ran, workload, size, says, change):
    jobs = ran(workload, size)
    [found] = suggested(api)
    assert (found["kind"], found["scope"]) == (past.BY_NAME[workload].right, "app:hello")
    assert says in found["summary"]
    assert found["uncertainty"]
    assert found["evidence"][0]["jobs"]
    assert {job for fact in found["evidence"] for job in fact["jobs"]} <= set(jobs)
    query = parse_qs(urlsplit(found["editor"]).query)
    assert query["why"] == [found["change"]["comment"]]
    if change:
        assert found["change"]["values"] == change
        typed = dict([query["set"][0].split("=")])
    else:
        typed = {"retry.rules": [rule := json.loads(query["rule"][0])]}
        assert (rule["exit_codes"], rule["action"]) == ([2], "fail")
    assert api.set_policy("app:hello", typed)["values"] == found["change"]["values"]
    assert suggested(api) == []


@pytest.mark.slow
def test_a_cause_that_the_real_scheduler_retries_in_vain_then_fails_at_once(rig, api):
    api.set_policy("global", {"retry.local": 1, "backoff.base": 0, "quarantine.enabled": False})
    worker = rig.join("a", slots=4)
    for occasion in range(13):
        assert suggested(api) == [] or occasion > 11
        rig.jump(1500)
        *bad, good = [rig.submit() for _ in range(4)]
        worker.finish(good)
        for _ in range(2):
            rig.jump(2)
            for job in bad:
                worker.fail_saying(f"no such customer: {job}\n", job, exit_code=3, duration=2)
    rig.advance(6)
    [found] = suggested(api)
    assert "(0 of 39)" in found["summary"]
    api.patch(f"policies/{found['scope']}/", found["change"])
    same, other = rig.submit(), rig.submit()
    worker.fail_saying("no such customer: 7\n", same, exit_code=3)
    worker.fail_saying("timed out\n", other, exit_code=3)
    assert [api.get(f"jobs/{job}/")["state"] for job in (same, other)] == ["failed", "running"]
    assert suggested(api) == []


def test_little_history_gives_nothing_and_more_is_noticed_at_once(api, ran):
    ran(past.FLAKY, 80)
    assert api.get("suggestions/") == {"results": [], "dismissed": [], "examined": 1, "unexamined": 0}
    ran(past.FLAKY, 400)
    assert placed(api) == [("app:hello", "one_more_retry")]


def test_a_lock_or_a_narrower_scope_decides_where_a_change_would_count(api, ran):
    ran(past.FLAKY, 400)
    api.patch("policies/queue:etl/", {"locked": ["retry.reput"]})
    assert placed(api) == [("queue:etl", "one_more_retry")]
    api.patch("policies/global/", {"values": {"retry.reput": 1}, "locked": ["retry.reput"]})
    assert placed(api) == []


@pytest.mark.slow
def test_jobs_that_set_the_key_themselves_are_not_advised_on_it_but_may_get_a_rule(api, ran):
    ran(past.FLAKY, 400, sets_policy=False, own_policy={"retry.reput": 1})
    ran(past.BAD_INPUT, 900, "load", "load", sets_policy=False, own_policy={"retry.local": 3})
    assert placed(api) == [("app:load", "fail_at_once")]
    retrying = {"retry.rules": [{"exit_codes": [2], "action": "retry_local"}]}
    api.patch("policies/global/", {"values": retrying, "locked": ["retry.rules"]})
    assert placed(api) == []


def test_history_from_under_another_policy_does_not_count(api, ran):
    ran(past.FLAKY, 400)
    assert placed(api)
    api.set_policy("global", {"backoff.base": "5m"})
    assert placed(api) == []


def test_a_shared_scope_is_used_only_if_the_others_in_it_would_not_suffer(api, ran):
    ran(past.HANGS, 600)
    ran(past.HEALTHY, 40, "other", sets_policy=False)
    assert placed(api) == [("queue:etl", "set_timeout")]
    ran(past.LONG_TAIL, 40, "etl", "slow", sets_policy=False)
    [found] = suggested(api)
    assert (found["scope"], found["also_reaches"]) == ("app:hello", [{"queue": "other", "app": "hello"}])
    ran(past.LONG_TAIL, 40, "third", sets_policy=False)
    assert placed(api) == []


def test_no_timeout_is_suggested_where_it_would_stop_a_service(rig, api, ran):
    ran(past.HANGS, 600)
    assert placed(api)
    rig.join("a")
    rig.submit(queue="etl", service={"replicas": 1})
    assert placed(api) == []


def test_a_member_gets_only_advice_from_their_own_jobs_on_a_scope_that_they_may_edit(api, ran):
    ours, _ = ran(past.FLAKY, 400, "ours"), ran(past.HANGS, 600, "theirs")
    [found] = suggested(ana := member(api, "ana", "ours"))
    assert (found["scope"], found["may_edit"], found["also_reaches"]) == ("queue:ours", True, [])
    assert {job for fact in found["evidence"] for job in fact["jobs"]} <= set(ours)
    nothing = {"results": [], "dismissed": [], "examined": 0, "unexamined": 0}
    for queue in ("theirs", "absent"):
        assert ana.get(f"suggestions/?queue={queue}") == nothing | {"warnings": [f'There is no queue "{queue}".']}
    assert [each["may_edit"] for each in suggested(member(api, "ben", "theirs", "viewer"))] == [False]
    assert len(suggested(api)) == 2
    assert placed(api, "?queue=theirs") == [("queue:theirs", "set_timeout")]
    assert placed(api, "?app=absent") == []


def test_evidence_names_no_job_that_was_deleted(api, ran):
    ran(past.FLAKY, 400)
    first, *others = suggested(api)[0]["evidence"][0]["jobs"]
    Job.objects.filter(id=first).delete()
    assert suggested(api)[0]["evidence"][0]["jobs"] == others


def test_a_dismissed_suggestion_is_back_after_30_days_or_when_restored(api, ran, clock):
    ran(past.FLAKY, 400)
    topic = {name: suggested(api)[0][name] for name in ("scope", "kind", "cause")}
    assert api.post("suggestions/dismiss/", topic) == {"by": "admin", "until": "2030-01-31T00:00:00Z"}
    found = api.get("suggestions/")
    assert (found["results"], found["dismissed"][0]["dismissal"]["by"]) == ([], "admin")
    api.post("suggestions/restore/", topic)
    assert placed(api)
    clock.shift(-30 * 86400)
    api.post("suggestions/dismiss/", topic)
    clock.shift(30 * 86400)
    assert placed(api)


@pytest.mark.parametrize(
    ("topic", "status", "says"),
    [
        ({"scope": "app:hello", "kind": "set_timeot"}, 400, "set_timeout"),
        ({"scope": "global", "kind": "set_timeout"}, 400, "queue:NAME or app:NAME"),
        ({"scope": "app:hello", "kind": "fail_at_once"}, 400, "Give a cause"),
        ({"scope": "app:absent", "kind": "set_timeout"}, 404, "absent"),
    ],
)
def test_a_bad_dismissal_is_refused_with_its_cause(api, topic, status, says):
    answer = api.send("POST", "suggestions/dismiss/", topic)
    assert (answer.status_code, says in answer.text) == (status, True)


def test_a_request_without_time_goes_on_where_the_last_one_stopped(api, ran, monkeypatch):
    monkeypatch.setattr(examiner, "SPARE_TIME", 0)
    for name in ("a", "b", "c"):
        ran(past.HEALTHY, 80, name, name)
    assert [api.get("suggestions/")["unexamined"] for _ in range(3)] == [2, 1, 0]
    with CaptureQueriesContext(connection) as asked:
        api.get("suggestions/")
    assert not [query for query in asked if "jobs_attempt" in query["sql"]]


@pytest.mark.slow
def test_a_long_history_is_sampled_evenly_and_its_saving_is_scaled_up(api, ran, rig):
    ran(past.BAD_INPUT, 2500)
    history = sample.read_sample(Workload("etl", "hello"), Volumes(rig.now)).history
    assert len(history.runs) < 1.2 * sampling.RUNS_READ
    assert history.count_occasions(task.failed_at for task in history.tasks) >= 60
    [found] = suggested(api)
    retries = Attempt.objects.filter(exit_code=2, number__gt=1).count()
    assert found["is_sampled"]
    assert found["figures"]["retries"] / history.task_share == pytest.approx(retries, rel=0.15)


def test_the_pages_show_the_evidence_as_text_and_only_the_controls_of_the_role(ran, sign_in):
    ran(past.BAD_INPUT, 600)
    for path in ("/suggestions/", "/suggestions/card/", "/suggestions/card/?scope=queue:etl"):
        page = sign_in("operator").get(path).text
        assert "bad &lt;b&gt;row" in page
        assert "Open in the editor" in page
        assert "Open in the editor" not in sign_in("viewer").get(path).text
    for scope in ("queue:default", "job:1", "app:no such"):
        assert sign_in("viewer").get("/suggestions/card/", {"scope": scope}).text.strip() == ""
    for queue, says in (("no such", "queue: "), ("etk", "Did you mean")):
        page = sign_in("viewer").get("/suggestions/", {"queue": queue}).text
        assert (says in page, "Nothing to suggest" in page) == (True, False)


@pytest.mark.slow
def test_an_array_s_tasks_are_sampled_from_end_to_end(api, ran, rig):
    jobs = ran(past.HEALTHY, 1500)
    first = Job.objects.get(id=jobs[0])
    Task.objects.filter(job__in=jobs).update(index=F("job") - first.pk, job=first)
    Attempt.objects.update(job=first)
    Job.objects.filter(id__in=jobs[1:]).delete()
    Job.objects.update(kind="array", size=len(jobs))
    history = sample.read_sample(Workload("etl", "hello"), Volumes(rig.now)).history
    assert len(history.runs) == pytest.approx(Attempt.objects.count() / 2, rel=0.05)
    assert max(run.started for run in history.runs) - min(run.started for run in history.runs) > 5 * 86400
