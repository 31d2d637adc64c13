"""Every route and page, as each kind of actor, beside a team whose every name and text holds a marker."""

import json
import re
from difflib import unified_diff
from string import Template

import pytest
from django.db import transaction
from django.urls import resolve

from apps.accounts.models import Role, User
from apps.dashboard.urls import urlpatterns
from tests.apps.teams import routes
from tests.support.client import Api
from tests.support.teams import browser_of, fill, member, names_of, share

MARKER, UNUSED = "walrus", "marmot"
_RANDOM = re.compile(r'(name="(?:csrfmiddlewaretoken|key|confirmed|wanted)" value=|nonce=|"selection":)"[^"]*"')
_NEW_ID = re.compile(r'^{"id":[0-9]+')  # PostgreSQL does not take one back in a rollback

pytestmark = pytest.mark.slow


@pytest.fixture
def ours(rig):
    share(rig)
    return fill(rig, "ours")


def callers(api):
    """Tokens, each with the role that it has on queue ours. None has any on the other team's."""
    found = [(role, member(api, role, ours=role)) for role in ("viewer", "submitter", "operator")]
    api.patch("teams/operator/", {"members": ["operator", "admin"]})
    found[-1] = ("operator", Api("member", user="admin"))  # all that it has comes from the team
    return [*found, ("member", member(api, "stranger"))]


def send(caller, ask, names):
    """The status, and all that the answer says. Whatever it has changed is undone."""
    path, body = (Template(text).substitute(names) for text in (ask.path, json.dumps(ask.body or {})))
    with transaction.atomic():
        if isinstance(caller, Api):
            answer = caller.send(ask.method, path, None if ask.method == "GET" else body.encode())
        elif ask.method == "GET":
            answer = caller.get(path, follow=True)
        else:
            answer = caller.post(path, json.loads(body), follow=True)
        text = answer.getvalue().decode()
        transaction.set_rollback(True)
    return answer.status_code, _RANDOM.sub("", _NEW_ID.sub("", text) if ask.method == "POST" else text)


def difference(one, other):
    lines = unified_diff(*(f"{status}\n{text}".replace(",", ",\n").splitlines() for status, text in (one, other)), n=0)
    return " ".join(" ".join(list(lines)[2:12]).split())[:500]


def faults_of(caller, role, ask, ours, theirs):
    status, text = send(caller, ask, ours)
    is_allowed = Role.values.index(role) >= Role.values.index(ask.role)
    if status not in ((200, 201, 204) if is_allowed else (400, 403, 404)):
        yield f"it gives {status} on its own queue: {text[:200]}"
    if leak := re.search(f".{{0,60}}{MARKER}.{{0,60}}", text):
        yield f"it shows {leak[0]}"
    if role in ("viewer", "operator") and (fields := Template(f"{ask.path} {ask.body}").get_identifiers()):
        absent = names_of(UNUSED)
        hidden, (status, text) = send(caller, ask, theirs), send(caller, ask, absent)
        for field in fields:  # the two answers may differ only where they repeat the request
            text = text.replace(str(absent[field]), str(theirs[field]))
        if hidden != (status, text):
            yield f"what is hidden differs from what is absent: {difference(hidden, (status, text))}"
        if hidden[0] < 400 and ask.role != routes.ANYONE and ask not in routes.FILTERED_ROUTES + routes.FILTERED_PAGES:
            yield f"it gives {hidden[0]} on the other team's queue"


def walk(everyone, asks, ours, theirs):
    faults = [
        f"{ask.method} {ask.path}, as {role}: {fault}"
        for role, caller in everyone
        for ask in asks
        for fault in faults_of(caller, role, ask, ours, theirs)
    ]
    assert not faults, "\n".join(faults)


def test_every_route_and_page_is_walked(client, db):
    def view_of(method, path):
        return method, resolve(Template(path).substitute(names_of("x")).partition("?")[0]).route

    listed = {view_of(ask.method, f"/api/v1/{ask.path}") for ask in routes.ROUTES}
    paths = client.get("/api/schema/?format=json").json()["paths"]
    assert listed == {view_of(verb.upper(), re.sub("{.*?}", "1", path)) for path in paths for verb in paths[path]}
    pages = {view_of("", ask.path)[1] for ask in routes.PAGES}
    assert {str(page.pattern) for page in urlpatterns if page.name not in routes.PUBLIC_PAGES} <= pages


def test_a_route_does_what_a_grant_allows_and_treats_another_team_s_things_as_absent(rig, ours):
    theirs = fill(rig, MARKER)
    walk(callers(rig.api), routes.ROUTES, ours, theirs)


def test_a_page_does_what_a_grant_allows_and_treats_another_team_s_things_as_absent(rig, ours):
    theirs = fill(rig, MARKER)
    callers(rig.api)
    browsers = [(role, browser_of(role)) for role in ("viewer", "submitter", "operator")]
    walk([*browsers, ("member", browser_of("stranger"))], routes.PAGES, ours, theirs)
    assert {browser.get("/admin/policies/policy/").status_code for _, browser in browsers} == {302}


def test_nothing_that_a_member_reads_changes_with_another_team_s_work(rig, ours):
    def everything():
        asked = [(token, ask) for ask in routes.ROUTES if ask.method == "GET" or "preview" in ask.path]
        asked += [(browser, ask) for ask in routes.PAGES if ask.method == "GET" and "tokens" not in ask.path]
        return [(ask, send(caller, ask, ours)) for caller, ask in asked]

    token, browser = member(rig.api, "ana", ours="operator"), browser_of("ana")
    before = everything()
    fill(rig, MARKER)
    pairs = zip(before, everything(), strict=True)
    changes = [f"{ask.path}: {difference(was, now)}" for (ask, was), (_, now) in pairs if was != now]
    assert not changes, "\n".join(changes)


def test_the_markers_reach_those_who_may_see_them(rig, ours):
    """Or the tests above would show nothing."""
    theirs = fill(rig, MARKER)
    User.objects.create(username="vic", role="viewer")
    for caller, asks in ((Api("viewer", user="vic"), routes.ROUTES), (browser_of("vic"), routes.PAGES)):
        for ask in asks:
            if ask.method == "GET" and ask.role == routes.VIEWER and "$" in ask.path:
                assert send(caller, ask, theirs)[0] == 200, ask
    browser = browser_of("vic")
    for page in ("", "apps/", "audit/", "failures/", "jobs/", "metrics", "queues/", "retries.csv", "workers/"):
        assert MARKER.encode() in browser.get(f"/{page}").getvalue(), page
    assert len(rig.api.all("failures/")) == 4  # two are shared
