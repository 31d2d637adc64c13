"""The policy page and the admin site, which share one form."""

import pytest

from apps.policies.models import Policy


@pytest.fixture(params=["page", "admin"])
def url(request, api):
    row = Policy.objects.get(scope="queue:default")
    return "/policies/queue:default/" if request.param == "page" else f"/admin/policies/policy/{row.pk}/change/"


def test_a_save_is_live_and_audited(rig, api, sign_in, url):
    api.set_policy("queue:default", {"retry.local": 1, "backoff.base": "1h"})
    worker = rig.join("w")
    job = rig.submit()
    worker.fail()
    browser = sign_in("operator")
    assert 'value="1h"' in browser.get(url).text
    typed = {"retry.local": "1", "backoff.base": " 0 S ", "lock:retry.local": "on", "comment": "mended", "based_on": 1}
    assert browser.post(url, typed).status_code == 302
    rig.run()
    latest = api.all("policies/queue:default/revisions/")[0]
    assert (latest["author"], latest["comment"]) == ("operator-person", "mended")
    assert latest["changes"] == ["retry.local: locked", "backoff.base: 1h → 0s"]
    assert worker.jobs == [job]


def test_a_bad_value_is_explained_and_what_was_typed_stays(api, sign_in, url):
    page = sign_in("operator").post(url, {"retry.local": "-1", "backoff.base": "7 min", "based_on": 0}).text
    assert "is too small" in page
    assert 'value="7 min"' in page
    assert api.get("policies/queue:default/")["revision"] == 0


def test_a_save_over_someone_else_s_is_held_back(api, sign_in, url):
    api.set_policy("queue:default", {"retry.reput": 4})
    page = sign_in("operator").post(url, {"retry.local": "2", "based_on": 0}).text
    assert "omeone else" in page
    assert api.get("policies/queue:default/")["values"] == {"retry.reput": 4}


@pytest.mark.parametrize("role", ["viewer", "submitter"])
def test_lesser_roles_cannot_save(api, sign_in, url, role):
    sign_in(role).post(url, {"retry.local": "2", "based_on": 0})
    assert api.get("policies/queue:default/")["revision"] == 0


def test_saving_an_untouched_form_changes_nothing(api, sign_in, url):
    odd = {"backoff.base": 0.0015, "backoff.max": None, "attempt.log_limit": 1001, "retry.reput_queues": []}
    api.set_policy("queue:default", odd | {"scheduling_backoff.enabled": False}, locked=["backoff.max"])
    browser = sign_in("operator")
    context = browser.get(url).context
    form = context["adminform"].form if "admin" in url else context["form"]
    assert browser.post(url, {field.name: field.value() or "" for field in form} | {"based_on": 1}).status_code == 302
    assert api.get("policies/queue:default/")["revision"] == 1


@pytest.mark.parametrize(
    ("role", "statuses"),
    [("submitter", [302] * 5), ("operator", [200, 200, 302, 302, 302]), ("admin", [200, 200, 302, 302, 302])],
)
def test_the_admin_site_follows_the_roles(api, sign_in, role, statuses):
    api.set_policy("global", {"retry.local": 1})
    pages = ("policies/policy", "policies/revision", "accounts/user", "accounts/user/add", "accounts/token")
    assert [sign_in(role).get(f"/admin/{page}/").status_code for page in pages] == statuses
