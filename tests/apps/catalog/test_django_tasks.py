import pytest

from tests.support.client import Api

TASK = {"task": "shop.tasks.send", "queue": "mail.bulk", "default_queue": "mail", "description": "Sends it."}


def test_a_submitter_makes_a_task_s_app_and_queue_once_and_never_changes_them(api):
    site = Api("submitter")
    place = site.post("django-tasks/", TASK)
    assert place == {"app": "shop.tasks.send", "queue": "mail.bulk"}
    audited = api.all("audit/")
    assert site.post("django-tasks/", TASK | {"default_queue": "other", "description": "Another."}) == place
    assert api.all("audit/") == audited
    app = api.get("apps/shop.tasks.send/")
    assert (app["django_task"], app["queue"], app["description"]) == ("shop.tasks.send", "mail", "Sends it.")
    assert site.state(site.submit(**place, params={"args": [[1]]})) == "pending"


def test_a_task_never_gets_an_app_that_runs_something_else(api):
    api.post("apps/", {"name": "shop.tasks.send", "command": ["true"]})
    assert Api("submitter").post("django-tasks/", TASK)["app"] == "shop.tasks.send.django"


def test_a_token_that_is_held_to_apps_makes_only_those(api):
    held, before = Api("submitter", apps=["shop.tasks.other"]), (api.all("apps/"), api.all("queues/"))
    assert "it is held to shop.tasks.other" in held.refused(403, "POST", "django-tasks/", TASK)
    assert (api.all("apps/"), api.all("queues/")) == before
    assert held.post("django-tasks/", {"task": "shop.tasks.other"}) == {"app": "shop.tasks.other", "queue": "default"}


@pytest.mark.parametrize("fields", [{"task": "send"}, {"task": "a.b:c"}, {"task": None}, {"queue": ""}, {"env": {}}])
def test_bad_input_is_named(api, fields):
    assert api.faults("POST", "django-tasks/", TASK | fields).keys() == fields.keys()
