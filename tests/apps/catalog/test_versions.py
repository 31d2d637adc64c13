from controlplane.wire.projects import Declare, DeclaredTask
from tests.support.client import Api
from tests.support.projects import ADD, join_celery


def versions(api, app="hello"):
    return api.all(f"apps/{app}/versions/")


def test_each_change_is_a_version_with_its_author_and_what_changed(api):
    Api(user="bo").patch("apps/hello/", {"command": ["echo", "hi"], "env": {"A": "1", "B": ""}})
    api.post("configuration/", {"apps": [{"name": "hello", "command": ["echo", "hi"], "env": {"B": ""}}]})
    api.patch("apps/hello/", {"rate_limit": "1/s", "requires": {"labels": {"zone": "a"}}})
    listed = versions(api)
    assert [(each["number"], each["author"]) for each in listed] == [
        (4, "admin"),
        (3, "admin"),
        (2, "bo"),
        (1, "admin"),
    ]
    assert [[tuple(change.values()) for change in each["changes"]] for each in listed[:3]] == [
        [("requires.labels.zone", None, "a"), ("rate_limit", None, "1/s")],
        [("env.A", "1", None)],
        [("command", ["echo", "hello"], ["echo", "hi"]), ("env.A", None, "1"), ("env.B", None, "")],
    ]
    assert api.all("apps/hello/versions/?page_size=1") == listed[:1]
    assert api.get("apps/hello/versions/2/") == listed[2]
    assert "Its latest is 4." in api.refused(404, "GET", "apps/hello/versions/5/")


def test_what_changes_nothing_makes_no_version(api):
    api.patch("apps/hello/", api.get("apps/hello/"))
    api.post("configuration/", api.get("configuration/"))
    api.post("configuration/?dry_run=true", {"apps": [{"name": "hello", "command": ["true"]}]})
    api.post("apps/hello/versions/1/restore/")
    api.call("DELETE", "apps/hello/")
    assert [each["number"] for each in versions(api)] == [api.get("apps/hello/")["version"]] == [1]


def test_a_restore_makes_a_new_version_and_takes_an_admin(api):
    first = api.get("apps/hello/")
    api.patch("apps/hello/", {"function": "a.b:c", "python": "python3", "rate_limit": "1/s"})
    assert "admin role" in Api("operator").refused(403, "POST", "apps/hello/versions/1/restore/")
    restored = api.post("apps/hello/versions/1/restore/")
    assert restored == first | {"version": 3, "updated_at": restored["updated_at"]}
    assert (versions(api)[0]["restored_from"], api.all("audit/")[0]["action"]) == (1, "app.restore")
    assert api.post("apps/hello/versions/2/restore/")["function"] == "a.b:c"


def test_a_version_whose_queue_is_gone_is_not_restored(api):
    api.queue("old")
    api.patch("apps/hello/", {"queue": "old"}), api.patch("apps/hello/", {"queue": "default"})
    api.call("DELETE", "queues/old/")
    assert list(api.faults("POST", "apps/hello/versions/2/restore/")) == ["queue"]


def test_a_token_sees_the_versions_only_of_its_apps(api):
    api.post("apps/", {"name": "other", "command": ["true"]})
    held = Api(user="held", apps=["other"])
    held.refused(404, "GET", "apps/hello/versions/"), held.refused(404, "GET", "apps/hello/versions/1/")
    held.refused(403, "POST", "apps/hello/versions/1/restore/")


def test_a_project_s_declarations_are_versions(rig, api):
    worker = join_celery(rig)
    for rate in (None, "10/m", "10/m"):
        worker.ask(Declare("celery", {ADD: DeclaredTask("celery", rate_limit=rate)}, ["celery"]))
    assert [(each["author"], each["definition"]["rate_limit"]) for each in versions(api, ADD)] == [
        ("worker w", "10/m"),
        ("worker w", None),
    ]
    api.post("django-tasks/", {"task": "shop.tasks.mail"})
    assert [each["number"] for each in versions(api, "shop.tasks.mail")] == [1]


def test_a_new_rate_limit_keeps_an_app_s_processes(rig, api):
    api.patch("apps/hello/", {"function": "a.b:c"})
    worker = rig.join("w", slots=9, runs=("function",))
    for change in ({}, {"rate_limit": "100/s"}, {"rate_limit": None}, {"env": {"A": "1"}}):
        api.patch("apps/hello/", change), rig.submit()
    first, *others = [each.function.version for each in worker.holds.values()]
    assert [version > first for version in others] == [False, False, True]
