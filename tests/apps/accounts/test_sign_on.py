import socket
from dataclasses import replace

import pytest
from django.test import Client

from apps.accounts.models import Team, User
from apps.accounts.services import oidc, server
from controlplane import config
from tests.support.provider import Provider
from tests.support.servers import free_port

SIGNED_ON = "apps.accounts.services.sign_on.SignedOn"


@pytest.fixture(scope="module")
def provider():
    with Provider("http://testserver/login/sso/callback/") as made:
        yield made


@pytest.fixture(autouse=True)
def turned_on(settings, provider, db):
    settings.SIGN_ON = config.SignOn(provider.url, provider.client_id, provider.client_secret)
    settings.AUTHENTICATION_BACKENDS = [*settings.AUTHENTICATION_BACKENDS, SIGNED_ON]


@pytest.fixture
def come_back(provider):
    """The address to which the provider sends this browser."""

    def visit(browser, subject, start="/login/sso/", **claims):
        provider.set_claims(subject, **claims)
        answer = provider.http.post(browser.get(start)["Location"], data={"sub": subject})
        assert answer.is_redirect, answer.text
        return answer.headers["Location"]

    return visit


@pytest.fixture
def sign_on(come_back):
    def as_subject(subject, **claims):
        browser = Client()
        browser.answer = browser.get(come_back(browser, subject, **claims))
        return browser

    return as_subject


def who(browser):
    page = browser.get("/account/")
    return page.context["user"].username if page.status_code == 200 else None


def test_a_new_user_is_a_member_whose_teams_follow_the_claim(api, sign_on):
    Team.objects.bulk_create(Team(name=name) for name in ("ml", "etl", "by-hand"))
    assert who(sign_on("1", preferred_username="ana", email="ana@example.com", groups=["/ml", "other", 7])) == "ana"
    ana = api.patch("users/ana/", {"teams": ["by-hand"]})
    assert (ana["role"], ana["sign_on_teams"], ana["has_password"]) == ("member", ["ml"], False)

    assert who(sign_on("1", preferred_username="renamed", groups="etl")) == "ana"
    entry = api.all("audit/")[0]
    assert (entry["before"], entry["after"]) == ({"sign_on_teams": ["ml"]}, {"sign_on_teams": ["etl"]})
    sign_on("1")
    assert [api.get("users/ana/")[field] for field in ("teams", "sign_on_teams")] == [["by-hand"], []]


@pytest.mark.parametrize(
    ("claim", "claims"), [("realm.roles", {"realm": {"roles": ["ml"]}}), ("https://a.b/c", {"https://a.b/c": ["ml"]})]
)
def test_the_claim_may_be_nested_or_named_by_a_url(settings, sign_on, claim, claims):
    settings.SIGN_ON = replace(settings.SIGN_ON, teams_claim=claim)
    Team.objects.create(name="ml")
    sign_on("1", **claims)
    assert User.objects.get().sign_on_team_names == ["ml"]


def test_a_name_or_an_address_takes_over_no_account_until_an_admin_links_it(api, sign_on):
    api.post("users/", {"name": "kim", "role": "admin", "email": "kim@example.com"})
    stranger = sign_on("1", preferred_username="Kim", email="kim@example.com")
    assert (who(stranger), api.get("users/Kim-2/")["role"]) == ("Kim-2", "member")
    assert "linked to Kim-2" in api.refused(409, "PATCH", "users/kim/", {"subject": "1"})
    api.patch("users/Kim-2/", {"subject": ""})
    api.patch("users/kim/", {"subject": "1"})
    kim = sign_on("1")
    assert (who(stranger), who(kim), api.get("users/kim/")["role"]) == (None, "kim", "admin")
    api.patch("users/kim/", {"subject": "2"})
    assert who(kim) is None


@pytest.mark.parametrize(("claimed", "name"), [("admin", "admin-2"), ("<b>Zoë K/</b>", "b-Zoë-K-b"), ("..", "user")])
def test_a_claimed_name_is_made_safe(sign_on, claimed, name):
    assert who(sign_on("1", preferred_username=claimed)) == name


def test_the_same_subject_at_another_issuer_is_someone_else(api, sign_on):
    User.objects.create_user("kim", role="admin", issuer="https://earlier.example.com", subject="1")
    api.patch("users/kim/", api.get("users/kim/"))
    assert who(sign_on("1", preferred_username="kim")) == "kim-2"


def test_a_deactivated_user_stays_out(api, sign_on):
    browser = sign_on("1", preferred_username="ana")
    api.patch("users/ana/", {"active": False})
    again = sign_on("1")
    assert (who(browser), who(again)) == (None, None)
    assert "ana, is deactivated" in again.answer.text


@pytest.mark.parametrize(
    "claims",
    [{"aud": "another"}, {"azp": "another"}, {"iss": "https://another.example.com"}, {"exp": 1}, {"nonce": "x"}],
)
def test_a_token_that_is_not_meant_for_this_sign_in_is_refused(sign_on, claims):
    browser = sign_on("1", **claims)
    assert (browser.answer.status_code, who(browser), User.objects.count()) == (403, None, 0)
    assert "could not be verified" in browser.answer.text


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(client, come_back):
    callback = come_back(client, "1", "/login/sso/?next=/jobs/")
    assert Client().get(callback).status_code == 403
    assert client.get(callback)["Location"] == "/jobs/"
    assert client.get(callback).status_code == 403
    assert client.get(come_back(client, "1", "/login/sso/?next=https://example.com/"))["Location"] == "/"


def test_behind_a_proxy_the_provider_is_given_the_public_address(client, settings):
    settings.SECURE_PROXY_SSL_HEADER, settings.ALLOWED_HOSTS = ("HTTP_X_FORWARDED_PROTO", "https"), ["m.example.com"]
    sent = client.get("/login/sso/", headers={"Host": "m.example.com", "X-Forwarded-Proto": "https"})["Location"]
    assert "redirect_uri=https%3A%2F%2Fm.example.com%2Flogin%2Fsso%2Fcallback%2F" in sent
    assert "code_challenge_method=S256" in sent


def test_a_provider_that_fails_gives_a_page_that_says_so(client, settings, provider, sign_on, monkeypatch):
    settings.SIGN_ON = replace(settings.SIGN_ON, client_secret="wrong")
    assert "check the issuer, the client id and the secret" in sign_on("1").answer.text
    monkeypatch.setattr(oidc, "_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            settings.SIGN_ON = replace(settings.SIGN_ON, issuer=f"http://127.0.0.1:{port}")
            page = client.get("/login/sso/")
            assert (page.status_code, "cannot be reached" in page.text) == (503, True)
    assert client.get("/login/").status_code == 200


def test_with_passwords_off_none_works_and_the_last_linked_admin_stays(api, client, settings, sign_on):
    password = server.reset_password("kim", "admin")
    client.post("/login/", {"username": "kim", "password": password})
    settings.PASSWORDS, settings.AUTHENTICATION_BACKENDS = False, [settings.AUTHENTICATION_BACKENDS[0], SIGNED_ON]
    assert who(client) is None
    for path in ("/login/", "/admin/login/"):
        assert 'type="password"' not in client.get(path).text
        assert client.post(path, {"username": "kim", "password": password}).status_code == 403
    assert "turned off" in api.refused(409, "POST", "users/kim/reset-password/")
    assert api.post("users/", {"name": "lee"})["password"] is None
    assert server.ensure_first_admin() is None

    ana = sign_on("1", preferred_username="ana")
    server.set_role("ana", "admin")
    assert [ana.get(path).status_code for path in ("/users/", "/admin/")] == [200, 200]
    assert "last admin who can sign in" in api.refused(409, "PATCH", "users/ana/", {"subject": ""})


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        ({"PASSWORDS": "false"}, "nobody could sign in"),
        (
            {"PASSWORDS": "false", "OIDC_ISSUER": "https://a", "OIDC_CLIENT_ID": "b"},
            "needs MULLIGAN_OIDC_CLIENT_SECRET",
        ),
        ({"PASSWORDS": "0", "OIDC_ISSUER": "http://a", "OIDC_CLIENT_ID": "b", "OIDC_CLIENT_SECRET": "c"}, "https://"),
    ],
)
def test_bad_settings_are_named(monkeypatch, given, fault):
    for name, value in given.items():
        monkeypatch.setenv(f"MULLIGAN_{name}", value)
    with pytest.raises(config.ConfigError, match=fault):
        config.passwords()
