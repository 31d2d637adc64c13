import asyncio
import socket
import threading

import pytest
from django.utils import timezone

from apps.common.addresses import check_address, read_url
from apps.webhooks.services import answers, sending
from apps.webhooks.services import deliveries as store
from apps.webhooks.services.apprise.sender import AppriseSender
from controlplane.core.parsing.errors import BadValue
from tests.support.receiver import dripping, receiving
from tests.support.servers import free_port
from tests.support.waiting import until


@pytest.fixture
def hook(api):
    port = free_port()
    return api.post("webhooks/", {"url": f"http://localhost:{port}/in"}) | {"port": port}


def deliveries(api, hook):
    return api.all(f"webhooks/{hook['id']}/deliveries/")[::-1]


def told(api, hook):
    return [delivery["payload"]["type"] for delivery in deliveries(api, hook)]


def send(hook):
    """Whether the receiver was tried, and seemed to be up."""

    async def tries(webhook, batch):
        return [tried async for tried in sending.send_batch(webhook, batch, AppriseSender())]

    answer = None
    for webhook in store.webhooks_with_due(timezone.now()).filter(id=hook["id"]):
        for delivery, answer in asyncio.run(tries(webhook, store.due(webhook, timezone.now()))):
            store.record(webhook, delivery, answer, timezone.now())
    return answer and not answer.is_down


def ping(api, hook, url=None):
    """The entry that its try leaves in the log."""
    api.patch(f"webhooks/{hook['id']}/", {"url": url or hook["url"]})
    api.post(f"webhooks/{hook['id']}/ping/"), send(hook)
    return deliveries(api, hook)[0]["log"][-1]


def test_ends_limits_breakers_and_lost_workers_are_told(rig, api, hook):
    worker = rig.join("w")
    rig.submit(), worker.finish()
    api.set_policy("global", {"breaker.enabled": True, "breaker.min_attempts": 1})
    rig.submit({"limits.process_failures": 1}), worker.fail()
    api.post(f"jobs/{api.submit()}/cancel/")
    worker.is_beating = False
    rig.advance(40)
    assert told(api, hook) == [
        *("job.succeeded", "job.limit_reached", "job.failed", "breaker.opened", "job.cancelled", "worker.lost")
    ]


def test_a_quarantine_is_told_and_only_chosen_events_are(rig, api, hook):
    api.patch(f"webhooks/{hook['id']}/", {"events": ["worker.quarantined"]})
    bad, good = rig.join("bad"), rig.join("good")
    api.submit_many(20), rig.run()
    for _ in range(5):
        bad.fail(), good.finish()
    assert [delivery["payload"]["data"]["worker"] for delivery in deliveries(api, hook)] == ["bad"]


@pytest.mark.parametrize("status", [400, 307])
def test_an_event_that_is_refused_or_redirected_holds_up_no_other(api, hook, status):
    api.post(f"webhooks/{hook['id']}/ping/"), api.post(f"jobs/{api.submit()}/cancel/")
    with receiving(hook["port"], hook["secret"], lambda event: status if event["type"] == "ping" else 200) as events:
        assert send(hook)
    assert [event["type"] for event in events] == ["ping", "job.cancelled"]
    assert [(d["state"], d["log"][0]["status"]) for d in deliveries(api, hook)] == [
        ("pending", status),
        ("delivered", 200),
    ]


def test_a_receiver_that_is_down_gets_one_try_and_deliveries_are_given_up_and_pruned(api, hook, clock):
    api.post(f"webhooks/{hook['id']}/ping/"), api.post(f"webhooks/{hook['id']}/ping/")
    assert not send(hook)
    clock.shift(4 * 86400), store.tidy(timezone.now())
    assert [(d["state"], d["tries"]) for d in deliveries(api, hook)] == [("failed", 1), ("failed", 0)]
    clock.shift(4 * 86400), store.tidy(timezone.now())
    assert deliveries(api, hook) == []


@pytest.mark.parametrize("address", ["169.254.0.9", "fe80::1%lo", "::ffff:169.254.0.9", "fd00:ec2::254"])
def test_link_local_addresses_are_refused(address):
    check_address("10.0.0.1")
    with pytest.raises(BadValue, match="link-local"):
        check_address(address)


@pytest.mark.parametrize(
    "url",
    [
        "http://169.254.0.9/",
        "http://2851995657/",
        "https://[fe80::1]/",
        "file:///x",
        "http://",
        "http://a:99999",
        "http://a..b/",
    ],
)
def test_a_url_is_checked_without_a_connection(url):
    with pytest.raises(BadValue):
        read_url(url)


def test_the_secret_is_shown_once(api, hook):
    assert hook["secret"] not in str([api.all("webhooks/"), api.all("audit/")])


@pytest.mark.parametrize(("what", "scheme"), [("headers", "http"), ("interim answers", "http"), ("handshake", "https")])
@pytest.mark.slow
def test_a_receiver_that_drips_is_cut_off(api, hook, monkeypatch, what, scheme):
    monkeypatch.setattr(sending, "TIMEOUT", 1)
    with dripping(hook["port"], what) as callers:
        entry = ping(api, hook, f"{scheme}://127.0.0.1:{hook['port']}/")
        assert (entry["status"], entry["error"]) == (None, "There was no answer within 1 s.")
        until(lambda: not callers, "the connection to be closed")


def test_the_body_of_an_answer_is_not_waited_for(api, hook):
    with dripping(hook["port"], "body"):
        assert ping(api, hook)["status"] == 200


@pytest.mark.parametrize("location", ["http://[", "https://xn--/", "//a:b", "https:x", "mailto:x", "/\xff"])
def test_a_redirect_to_nonsense_is_recorded_as_a_redirect(api, hook, location):
    with receiving(hook["port"], hook["secret"], lambda _: 302, {"Location": location}):
        entry = ping(api, hook)
    assert (entry["status"], entry["error"]) == (302, "Redirects are not followed.")


def test_a_name_that_resolves_slowly_is_cut_off(api, hook, monkeypatch):
    released, real = threading.Event(), socket.getaddrinfo
    api.post(f"webhooks/{hook['id']}/ping/")
    monkeypatch.setattr(sending, "TIMEOUT", 0.2)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: released.wait(60) and real(*args, **kwargs))
    send(hook), released.set()
    assert "no answer within" in deliveries(api, hook)[0]["log"][0]["error"]


@pytest.mark.parametrize(
    ("asked", "wait"),
    [
        ("120", 120),
        ("Tue, 01 Jan 2030 00:05:00 GMT", 300),
        ("Tue Jan  1 00:05:00 2030", 300),
        ("9" * 5000, 3600),
        ("Fri, 01 Jan 2100 00:00:00 GMT", 3600),
        *((odd, 0) for odd in ("Mon, 01 Jan 2001 00:00:00 GMT", "-5", "nan", "soon", "")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_is_read(clock, asked, wait):
    assert answers.read_retry_after(asked, timezone.now()) == wait


def test_retry_after_holds_back_later_events_too_but_not_a_ping(clock, api, hook):
    with receiving(hook["port"], hook["secret"], lambda _: 429, {"Retry-After": "120"}) as events:
        ping(api, hook), api.post(f"jobs/{api.submit()}/cancel/")
        assert api.get(f"webhooks/{hook['id']}/")["retry_after"] == "2030-01-01T00:02:00Z"
        clock.shift(119), send(hook)
        assert len(events) == 1
        clock.shift(1), send(hook)
        assert len(events) == 2
        ping(api, hook)
        assert len(events) == 3


def test_the_front_page_tells_of_a_410_until_an_admin_has_seen_to_it(rig, api, hook, sign_in):
    rig.join("w")
    browser = sign_in("viewer")
    with receiving(hook["port"], hook["secret"], lambda _: 410):
        ping(api, hook)
    [concern] = browser.get("/").context["concerns"]
    assert f"Webhook {hook['id']} is off, and new events are not kept. Its receiver answered 410" in concern.message
    api.patch(f"webhooks/{hook['id']}/", {"enabled": False})
    assert browser.get("/").context["concerns"] == []


def test_410_turns_a_webhook_off_until_an_admin_turns_it_on(clock, api, hook):
    path = f"webhooks/{hook['id']}/"
    api.post(f"{path}ping/")
    with receiving(hook["port"], hook["secret"], lambda _: 410) as events:
        ping(api, hook), clock.shift(60), send(hook)
    assert (len(events), (gone := api.get(path))["enabled"]) == (1, False)
    assert "410 Gone" in gone["disabled_reason"]
    assert api.all("audit/")[0]["details"] == gone["disabled_reason"]
    assert api.patch(path, gone | {"enabled": True})["disabled_reason"] == ""
    with receiving(hook["port"], hook["secret"]):
        assert send(hook)
    assert [delivery["state"] for delivery in deliveries(api, hook)] == ["delivered"] * 2


@pytest.mark.parametrize(
    ("variable", "path", "host", "status"),
    [
        ("SSL_CERT_FILE", "cert.pem", "localhost", 204),
        ("SSL_CERT_DIR", "trusted", "localhost", 204),
        ("SSL_CERT_FILE", "missing.pem", "localhost", None),
        ("SSL_CERT_FILE", "cert.pem", "127.0.0.1", None),
    ],
)
def test_a_private_authority_is_trusted_for_its_names_and_no_proxy_is_used(
    api, hook, private_tls, monkeypatch, tmp_path, variable, path, host, status
):
    monkeypatch.setenv(variable, str(tmp_path / path))
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}"), monkeypatch.setenv("no_proxy", "")
    with receiving(hook["port"], hook["secret"], tls=private_tls):
        entry = ping(api, hook, f"https://{host}:{hook['port']}/")
    assert (entry["status"], "CERTIFICATE_VERIFY_FAILED" in entry["error"]) == (status, status is None)
