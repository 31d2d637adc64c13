import pytest

from apps.policies.models import Revision


def effective(api, scope, *keys):
    found = api.get(f"policies/{scope}/")["effective"]
    return [found[key]["value"] for key in keys]


def test_a_job_inherits_each_key_from_its_nearest_scope(api):
    api.queue("etl.nightly")
    api.set_policy("global", {"retry.local": 1, "retry.reput": 1, "backoff.base": "1.5s"})
    api.set_policy("queue:etl", {"retry.reput": 2, "retry.lost": 2})
    api.set_policy("app:hello", {"retry.lost": 4, "backoff.max": "2 min"})
    job = api.submit(queue="etl.nightly", policy={"backoff.max": None})
    found = api.get(f"policies/job:{job}/")["effective"]
    assert {key: (found[key]["value"], found[key]["source"]) for key in found if found[key]["source"] != "default"} == {
        "retry.local": (1, "global"),
        "backoff.base": (1.5, "global"),
        "retry.reput": (2, "queue:etl"),
        "retry.lost": (4, "app:hello"),
        "backoff.max": (None, f"job:{job}"),
    }


def test_scheduling_backoff_is_inherited_key_by_key(api):
    keys = ("scheduling_backoff.enabled", "scheduling_backoff.interval", "scheduling_backoff.missed_threshold")
    for name in ("a.a1", "a.a2", "b.b1", "b.b2"):
        api.queue(name)
    api.set_policy("queue:a.a1", dict(zip(keys, (True, "10s", 50), strict=True)))
    api.set_policy("queue:b.b2", {keys[0]: True})
    assert effective(api, "queue:a.a1", *keys) == [True, 10, 50]
    assert effective(api, "queue:b.b2", *keys) == [True, 3, 3]
    assert not any(effective(api, f"queue:{name}", keys[0])[0] for name in ("a", "a.a2", "b.b1", "default"))

    api.set_policy("global", dict(zip(keys, (True, "5s", 5), strict=True)))
    api.set_policy("queue:a.a1", {keys[0]: False})
    assert effective(api, "queue:a.a1", keys[0]) == [False]
    assert all(effective(api, f"queue:{name}", *keys) == [True, 5, 5] for name in ("a.a2", "b.b1", "b.b2", "default"))


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("scheduling_backoff.interval", 0, "0 is too short. Give a duration above 0, such as 3s, or turn scheduling"),
        ("scheduling_backoff.missed_threshold", 0, "0 is too small. Give 1 or more."),
        ("retry.local", -1, "-1 is too small"),
        ("retry.local", 1.5, "not a whole number"),
        ("retry.local", True, "true is not a number"),
        ("retry.local", None, "unset the key to inherit"),
        ("backoff.factor", float("nan"), "NaN is not a finite number"),
        ("backoff.jitter", "ful", 'Did you mean "full"?'),
        ("retry.reput_queues", ["nope"], 'There is no queue "nope"'),
        ("retry.locl", 1, 'Did you mean "retry.local"?'),
    ],
)
def test_a_bad_value_is_named_and_the_good_ones_beside_it_are_not_stored(api, key, value, said):
    faults = api.faults("PATCH", "policies/global/", {"values": {key: value, "retry.lost": 1}})
    assert said in faults[f"values.{key}"]
    assert (api.get("policies/global/")["values"], Revision.objects.count()) == ({}, 0)


def test_a_lock_refuses_new_writes_by_name_and_silences_old_ones(api):
    api.queue("a.b")
    api.set_policy("queue:a.b", {"retry.local": 7})
    api.set_policy("queue:a", {"retry.local": 2}, locked=["retry.local"])
    assert effective(api, "queue:a.b", "retry.local") == [2]
    write = {"retry.local": 3}
    assert (
        "queue:a locks it at 2" in api.faults("PATCH", "policies/queue:a.b/", {"values": write})["values.retry.local"]
    )
    job = {"app": "hello", "queue": "a.b", "policy": write}
    assert "queue:a locks it" in api.faults("POST", "jobs/", job)["policy.retry.local"]
    assert "has no effect" in api.set_policy("queue:a.b", {"retry.lost": 1})["warnings"][0]

    api.patch("policies/queue:a/", {"locked": []})
    assert effective(api, "queue:a.b", "retry.local") == [7]


def test_every_change_is_a_revision_and_can_be_rolled_back(api):
    api.set_policy("global", {"retry.local": 1}, comment="flaky disks")
    api.set_policy("global", {"retry.local": 1})
    api.patch("policies/global/", {"values": {"backoff.base": "1m"}, "unset": ["retry.local"]})
    assert api.post("policies/global/rollback/", {"revision": 1})["values"] == {"retry.local": 1}
    third, second, first = api.all("policies/global/revisions/")
    assert (first["author"], first["comment"], first["before"]["values"]) == ("admin", "flaky disks", {})
    assert second["changes"] == ["retry.local: 1 → inherited", "backoff.base: inherited → 1m"]
    assert (third["revision"], third["after"]) == (3, first["after"])
    assert "the latest is 3" in api.faults("POST", "policies/global/rollback/", {"revision": 9})["revision"]


def test_a_job_s_policy_starts_as_submitted_and_rolls_back_to_that(api):
    job = api.submit(policy={"retry.local": 1})
    api.set_policy(f"job:{job}", {"retry.reput": 2})
    assert api.job(job)["policy"] == {"retry.local": 1, "retry.reput": 2}
    api.post(f"policies/job:{job}/rollback/", {"revision": 0})
    assert api.job(job)["policy"] == {"retry.local": 1}


def test_if_match_refuses_a_write_over_someone_else_s(api):
    tag = api.send("GET", "policies/global/")["ETag"]
    api.patch("policies/global/", {"values": {"retry.local": 1}}, If_Match=tag)
    said = api.refused(412, "PATCH", "policies/global/", {"values": {"retry.local": 2}}, If_Match=tag)
    assert "is at revision 1, not 0" in said
