from datetime import timedelta

import pytest

from apps.accounts.models import Token, User
from apps.accounts.services import server, tokens
from controlplane.core.parsing.errors import Invalid
from tests.support.client import Api


def test_only_a_hash_of_the_token_is_stored(api):
    assert api.token not in str(list(Token.objects.values()))
    assert api.send("GET", "jobs/", Authorization=f"Bearer {Token.objects.get().digest}").status_code == 401


def test_a_token_expires(clock, db):
    api = Api(expires="90d")
    clock.shift(timedelta(days=89))
    assert api.all("jobs/") == []
    clock.shift(timedelta(days=1))
    assert "expired" in api.refused(401, "GET", "jobs/")


def test_a_deactivated_user_s_tokens_stop_working(api):
    User.objects.update(is_active=False)
    assert "unknown or revoked" in api.refused(401, "GET", "jobs/")


def test_demoting_a_user_demotes_their_tokens(api):
    user = User.objects.get()
    user.role = "viewer"
    user.save()
    assert "you have viewer" in api.refused(403, "POST", "jobs/", {"app": "hello"})


def test_a_user_who_exists_only_for_tokens_gets_the_role_that_they_need(api):
    reader = Api("viewer", user="ci")
    assert Api("operator", user="ci").queue("new")["name"] == "new"
    assert "you have viewer" in reader.refused(403, "POST", "jobs/", {"app": "hello"})


def test_a_person_gets_no_token_above_their_role(db):
    server.reset_password("kim", "viewer")
    with pytest.raises(Invalid, match="never has more than its user, who lacks operator"):
        tokens.create_token("kim", "operator")


def test_a_token_that_is_held_to_apps_reaches_no_others(rig, api):
    api.post("apps/", {"name": "other", "command": ["true"]})
    rig.join("w")
    foreign = rig.submit(app="other")
    held = Api("operator", apps=["hello"])
    own = held.submit()
    assert [job["id"] for job in held.all("jobs/")] == [own]
    assert [app["name"] for app in held.all("apps/")] == ["hello"]
    assert "held to hello" in held.refused(403, "POST", "jobs/", {"app": "other"})
    assert "held to hello" in held.refused(403, "PATCH", "policies/global/", {"values": {"retry.local": 1}})
    held.refused(403, "GET", f"policies/job:{foreign}/")
    held.refused(404, "POST", f"jobs/{foreign}/cancel/")
    held.refused(404, "GET", f"attempts/{api.attempts(foreign)[0]['id']}/log/")


def test_every_bad_option_is_named(db):
    with pytest.raises(Invalid) as refusal:
        tokens.create_token("a b", "root", ["x/y"], "soon")
    assert [fault.field for fault in refusal.value.errors] == ["--user", "--role", "--apps", "--expires"]


def test_the_first_admin_gets_a_password_once(client, db):
    password = server.ensure_first_admin()
    assert client.post("/login/", {"username": "admin", "password": password}).status_code == 302
    assert server.ensure_first_admin() is None


def test_a_token_has_a_name_and_a_last_use_that_is_written_now_and_then(clock, db):
    api = Api(name="deploys")
    for minutes, noted in ((0, "00:00"), (4, "00:00"), (2, "00:06")):
        clock.shift(timedelta(minutes=minutes))
        assert [(token["name"], token["last_used_at"][11:16]) for token in api.all("tokens/")] == [("deploys", noted)]


def test_a_token_revokes_only_its_user_s_tokens_and_none_above_itself(api):
    Api("operator", user="kim")
    reader = Api("viewer", user="kim")
    higher, own = (token["id"] for token in reader.all("tokens/"))
    reader.refused(404, "DELETE", f"tokens/{api.all('tokens/')[0]['id']}/")
    reader.refused(403, "DELETE", f"tokens/{higher}/")
    reader.call("DELETE", f"tokens/{own}/")
    reader.refused(401, "GET", "tokens/")
