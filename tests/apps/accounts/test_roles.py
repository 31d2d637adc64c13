import pytest
from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.test import Client
from django.urls import resolve
from django.utils import timezone

from apps.accounts.models import Role, Token, User
from apps.audit.models import Entry
from apps.dashboard.urls import urlpatterns
from apps.queues.models import Breaker
from apps.workers.models import Quarantine, Worker
from tests.support.client import Api

# Every route that writes, with the least role that may use it and a body that it would accept.
WRITES = {
    ("POST", "apps/"): ("admin", {"name": "new", "command": ["true"]}),
    ("PATCH", "apps/{name}/"): ("admin", {"description": "x"}),
    ("DELETE", "apps/{name}/"): ("admin", None),
    ("POST", "apps/{name}/versions/{number}/restore/"): ("admin", None),
    ("POST", "django-tasks/"): ("submitter", {"task": "shop.tasks.new"}),
    ("POST", "jobs/"): ("submitter", {"app": "hello"}),
    ("POST", "jobs/bulk/"): ("submitter", {"jobs": [{"app": "hello"}]}),
    ("POST", "jobs/run/"): ("admin", {"command": ["true"]}),
    ("PATCH", "jobs/{id}/"): ("operator", {"priority": 1}),
    ("POST", "jobs/{id}/cancel/"): ("operator", None),
    ("POST", "jobs/{id}/retry/"): ("operator", None),
    ("POST", "jobs/{id}/run-now/"): ("operator", None),
    ("POST", "jobs/{id}/use-latest/"): ("operator", None),
    ("PATCH", "policies/{scope}/"): ("operator", {"values": {"retry.local": 1}}),
    ("POST", "policies/{scope}/rollback/"): ("operator", {"revision": 0}),
    ("POST", "policies/{scope}/preview/"): ("viewer", {"values": {"retry.local": 1}}),
    ("POST", "jobs/actions/preview/"): ("submitter", {"action": "cancel", "filter": {}}),
    ("POST", "jobs/actions/"): ("submitter", {"action": "cancel", "filter": {}}),
    ("POST", "failures/{id}/retry/"): ("submitter", None),
    ("POST", "queues/{name}/close-breaker/"): ("operator", None),
    ("POST", "workers/{name}/unquarantine/"): ("operator", None),
    ("POST", "configuration/"): ("operator", {"queues": [{"name": "new"}]}),
    ("POST", "celery/hand-back/"): ("admin", {"broker": "memory://"}),
    ("POST", "schedules/"): ("operator", {"name": "new", "cron": "@daily", "job": {"app": "hello"}}),
    ("PATCH", "schedules/{name}/"): ("operator", {"enabled": False}),
    ("POST", "schedules/{name}/run/"): ("operator", None),
    ("DELETE", "schedules/{name}/"): ("operator", None),
    ("POST", "workflows/"): ("operator", {"name": "new", "steps": [{"name": "a", "app": "hello"}]}),
    ("PATCH", "workflows/{name}/"): ("operator", {"description": "x"}),
    ("DELETE", "workflows/{name}/"): ("operator", None),
    ("POST", "workflows/{name}/runs/"): ("submitter", None),
    ("POST", "runs/{id}/cancel/"): ("operator", None),
    ("POST", "runs/{id}/retry/"): ("operator", None),
    ("POST", "webhooks/"): ("admin", {"url": "http://127.0.0.1:9/"}),
    ("PATCH", "webhooks/{id}/"): ("admin", {"enabled": False}),
    ("DELETE", "webhooks/{id}/"): ("admin", None),
    ("POST", "webhooks/{id}/ping/"): ("admin", None),
    ("POST", "notifications/"): ("admin", {"url": "http://127.0.0.1:9/"}),
    ("PATCH", "notifications/{id}/"): ("admin", {"enabled": False}),
    ("DELETE", "notifications/{id}/"): ("admin", None),
    ("POST", "notifications/{id}/test/"): ("admin", None),
    ("POST", "suggestions/dismiss/"): ("operator", {"scope": "app:hello", "kind": "set_timeout"}),
    ("POST", "suggestions/restore/"): ("operator", {"scope": "app:hello", "kind": "longer_backoff"}),
    ("POST", "teams/"): ("admin", {"name": "new"}),
    ("PATCH", "teams/{name}/"): ("admin", {"members": ["ana"]}),
    ("DELETE", "teams/{name}/"): ("admin", None),
    ("POST", "queues/"): ("operator", {"name": "new"}),
    ("PATCH", "queues/{name}/"): ("operator", {"state": "paused"}),
    ("DELETE", "queues/{name}/"): ("operator", None),
    ("POST", "users/"): ("admin", {"name": "new"}),
    ("PATCH", "users/{name}/"): ("admin", {"role": "viewer"}),
    ("DELETE", "users/{name}/"): ("admin", None),
    ("POST", "users/{name}/reset-password/"): ("admin", None),
    ("POST", "users/{name}/password/"): ("viewer", {"current_password": "the old one", "password": "the new one"}),
    ("DELETE", "tokens/{id}/"): ("admin", None),
    ("POST", "workers/{name}/drain/"): ("operator", None),
    ("POST", "workers/{name}/resume/"): ("operator", None),
    ("DELETE", "workers/{name}/"): ("operator", None),
}
# A submission is its own record, and a preview changes nothing.
UNAUDITED = ("jobs/", "jobs/bulk/", "workflows/{name}/runs/", "policies/{scope}/preview/", "jobs/actions/preview/")
# Every page, with the least role that may GET it and the least that may POST to it.
PAGES = {
    **dict.fromkeys(["/", "/jobs/", "/jobs/{job}/", "/failures/", "/retries/", "/retries.csv"], ("viewer", None)),
    **dict.fromkeys(["/queues/hello/", "/apps/hello/"], ("viewer", None)),
    **dict.fromkeys(["/usage/", "/usage.csv"], ("viewer", None)),
    **dict.fromkeys(["/apps/", "/schedules/", "/audit/", "/queues/", "/workers/", "/policies/"], ("viewer", None)),
    **dict.fromkeys(["/queues/new/", "/queues/hello/edit/"], ("operator", "operator")),
    **dict.fromkeys(["/schedules/new/", "/schedules/hello/edit/", "/schedules/hello/run/"], ("operator", "operator")),
    **{f"/jobs/{{job}}/{verb}/": (None, "operator") for verb in ("cancel", "retry", "run-now", "rescale")},
    **{f"/queues/hello/{verb}/": (None, "operator") for verb in ("pause", "resume", "close-breaker")},
    **{f"/workers/hello/{verb}/": (None, "operator") for verb in ("drain", "resume", "unquarantine", "remove")},
    "/jobs/{job}/result.json": ("viewer", None),
    "/jobs/actions/": (None, "submitter"),
    "/failures/{cause}/retry/": (None, "submitter"),
    **dict.fromkeys(["/failures/{cause}/jobs/", "/failures/{cause}/latest/"], ("viewer", None)),
    "/apps/new/": ("admin", "admin"),
    "/apps/hello/edit/": ("viewer", "admin"),
    "/apps/hello/versions/": ("viewer", None),
    "/apps/hello/versions/1/restore/": ("admin", "admin"),
    "/jobs/{job}/use-latest/": (None, "operator"),
    "/apps/hello/submit/": ("submitter", "submitter"),
    "/schedules/hello/switch/": (None, "operator"),
    "/account/": ("viewer", "viewer"),
    "/users/": ("admin", None),
    **dict.fromkeys(["/users/new/", "/users/hello/edit/"], ("admin", "admin")),
    "/users/hello/act/": (None, "admin"),
    **dict.fromkeys(["/workflows/", "/workflows/hello/runs/", "/runs/{run}/"], ("viewer", None)),
    **dict.fromkeys(["/runs/{run}/cancel/", "/runs/{run}/retry/"], (None, "operator")),
    "/workflows/new/": ("operator", "operator"),
    "/workflows/hello/edit/": ("viewer", "operator"),
    "/workflows/hello/start/": ("submitter", "submitter"),
    **dict.fromkeys(["/notifications/", "/notifications/{hook}/"], ("admin", None)),
    **dict.fromkeys(["/notifications/new/", "/notifications/{hook}/edit/"], ("admin", "admin")),
    **{f"/notifications/{{hook}}/{verb}/": (None, "admin") for verb in ("test", "switch")},
    **dict.fromkeys(["/suggestions/", "/suggestions/card/"], ("viewer", None)),
    **dict.fromkeys(["/suggestions/dismiss/", "/suggestions/restore/"], (None, "operator")),
    "/teams/": ("viewer", None),
    **dict.fromkeys(["/teams/new/", "/teams/hello/edit/"], ("admin", "admin")),
    "/tokens/": ("viewer", "viewer"),
    **dict.fromkeys(["/tokens/{token}/revoke/", "/apps/hello/archive/"], ("admin", "admin")),
    **dict.fromkeys(["/teams/hello/delete/", "/notifications/{hook}/delete/"], ("admin", "admin")),
    **{f"/{kind}/hello/delete/": ("operator", "operator") for kind in ("queues", "schedules", "workflows")},
    "/apps/hello/unarchive/": (None, "admin"),
    "/policies/global/": ("viewer", "operator"),
    "/policies/global/effect/": (None, "viewer"),
    "/policies/global/try-rule/": ("viewer", None),
    "/policies/global/rollback/": (None, "operator"),
}


@pytest.fixture
def routes(rig, api, client):
    """Every route in the schema, with a path that names something real."""
    api.queue("hello")
    api.post("teams/", {"name": "hello"})
    worker = rig.join("hello")
    failed, running = rig.submit(), rig.submit()
    worker.fail()
    api.patch("apps/hello/", {"description": "Version 2."})
    api.set_policy("global", {"retry.lost": 1})
    times = dict.fromkeys(("opened_at", "tripped_at", "until"), timezone.now())
    Breaker.objects.create(queue_id="hello", **times)
    times = dict.fromkeys(("began_at", "held_at", "until"), timezone.now())
    Quarantine.objects.create(worker=Worker.objects.get(), app="hello", queue="hello", state="held", **times)
    api.post("schedules/", {"name": "hello", "cron": "@daily", "job": {"app": "hello"}})
    api.post("workflows/", {"name": "hello", "steps": [{"name": "a", "app": "hello"}]})
    run = api.post("workflows/hello/runs/")["id"]
    api.post(f"runs/{run}/cancel/")
    api.post("users/", {"name": "hello"})
    api.post("suggestions/dismiss/", {"scope": "app:hello", "kind": "longer_backoff"})
    Worker.objects.update(presence="lost")  # so that it can be removed
    rows = {
        "tokens/": Token.objects.get().pk,
        "runs/{": run,
        "webhooks/": api.post("webhooks/", {"url": "http://127.0.0.1:9/"})["id"],
        "notifications/": api.all("webhooks/")[0]["id"],
        "attempts/{": api.attempts(running)[0]["id"],
        "failures/": api.all("failures/")[0]["id"],
        "actions/": api.post("jobs/actions/", {"action": "cancel", "filter": {"tag": "none"}})["id"],
        "retry": failed,
        "use-latest": api.submit(),
    }
    found = []
    for path, methods in client.get("/api/schema/?format=json").json()["paths"].items():
        route = path.removeprefix("/api/v1/")
        row = next((row for part, row in rows.items() if part in route), running)
        found += [
            (method.upper(), route, route.format(id=row, name="hello", scope="global", number=1)) for method in methods
        ]
    assert {(method, route) for method, route, _ in found if method != "GET"} == set(WRITES)
    return found


@pytest.mark.parametrize("role", Role.above(Role.MEMBER))
def test_each_role_may_do_just_what_it_should(routes, role):
    caller = Api(role, user="someone-else")
    User.objects.filter(username="someone-else").update(password=make_password("the old one"))
    for method, route, path in routes:
        least, body = WRITES.get(
            (method, route), ("admin" if route.startswith(("webhooks", "notifications", "users")) else "viewer", None)
        )
        path = path.replace("users/hello/password", "users/someone-else/password")
        with transaction.atomic():
            status = caller.send(method, path, body).status_code
            is_audited = Entry.objects.filter(user="someone-else").exists()
            transaction.set_rollback(True)
        allowed = Role.values.index(role) >= Role.values.index(least)
        assert status in ((200, 201, 204) if allowed else (404,) if "tokens" in route else (403,)), (method, route)
        assert is_audited == (allowed and method != "GET" and route not in UNAUDITED), (method, route)


def test_every_change_is_recorded_with_a_before_and_an_after_and_its_queue(routes, api):
    User.objects.filter(username="admin").update(password=make_password("the old one"))
    for method, route, path in routes:
        if method == "GET" or route in UNAUDITED:
            continue
        with transaction.atomic():
            Entry.objects.all().delete()
            api.call(method, path.replace("users/hello/password", "users/admin/password"), WRITES[method, route][1])
            entries = list(Entry.objects.all())
            transaction.set_rollback(True)
        changes_nothing_here = route.endswith(("/run-now/", "/use-latest/", "/resume/", "runs/{id}/cancel/"))
        assert entries, (method, route)
        for entry in entries:
            assert entry.before != entry.after or (changes_nothing_here and entry.before == {}), (method, route)
            if route.startswith(("failures", "jobs", "queues", "runs", "schedules", "workflows")):
                assert entry.queue, (method, route)


@pytest.mark.parametrize("role", [None, *Role.above(Role.MEMBER)])
def test_each_role_gets_just_the_pages_that_it_should(routes, api, client, sign_in, role):
    ids = {"job": api.all("jobs/")[0]["id"], "cause": api.all("failures/")[0]["id"], "token": Token.objects.get().pk}
    ids["run"] = api.all("runs/")[0]["id"]
    ids["hook"] = api.all("webhooks/")[0]["id"]
    pages = {path.format(**ids): least for path, least in PAGES.items()}
    public = {None, "login", "logout", "sign-on", "sign-on-callback"}
    assert {resolve(path).url_name for path in pages} | public == {pattern.name for pattern in urlpatterns}
    browser = sign_in(role) if role else client
    for path, leasts in pages.items():
        for method, least in zip(("get", "post"), leasts, strict=True):
            with transaction.atomic():
                answer = getattr(browser, method)(
                    path, {"job": ids["job"], "action": "cancel"} if method == "post" else {}
                )
                transaction.set_rollback(True)
            if least is None:
                assert answer.status_code == 405, (method, path)
            elif role is None:
                assert answer["Location"].startswith("/login/"), (method, path)
            else:
                allowed = role not in Role.values[: Role.values.index(least)]
                assert answer.status_code in ((200, 302) if allowed else (403, 404)), (method, path)


def test_nothing_is_open_without_a_token(routes, client):
    assert {client.generic(method, f"/api/v1/{path}").status_code for method, _, path in routes} == {401}


def test_a_submitter_cancels_and_retries_their_own_jobs(api):
    submitter = Api("submitter")
    job = submitter.submit()
    assert submitter.post(f"jobs/{job}/cancel/")["state"] == "cancelled"
    assert submitter.post(f"jobs/{job}/retry/")["state"] == "pending"


def test_a_browser_login_works_for_the_api_but_not_from_another_site(api):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(User.objects.get())
    assert browser.get("/api/v1/jobs/").status_code == 200
    for content_type in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data; boundary=x"):
        for body in ('{"app": "hello"}', "[]"):
            browser.cookies["csrftoken"] = "x" * 32
            assert browser.generic("POST", "/api/v1/jobs/", body, content_type).status_code == 403
