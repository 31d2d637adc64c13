"""Sending through Apprise, to receivers on loopback."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest
from aiosmtpd.smtp import AuthResult
from apprise.plugins import pagerduty

from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.services.apprise import addresses, markup, sender
from controlplane.core.alerts.messages import describe
from tests.support.mail import mail_server, service
from tests.support.receiver import dripping
from tests.support.servers import free_port
from tests.support.waiting import until

NAME = "é\r\nBcc: x@example.com <b>@here</b> <!channel> [go](//example.com) *x*"
FAILED = {"id": 7, "app": "hello", "name": NAME, "reason": {"code": "failed", "message": "It exited with 1."}}
MAIL = "?from=mulligan@example.com&to=ops@example.com"


def send_all(*urls):
    """Each URL's result, in the order in which they finish."""

    async def tries():
        apprise, results = sender.AppriseSender(), {}

        async def send(url):
            results[url] = await apprise.send(
                Webhook(url=url), Delivery(payload={"type": "job.failed", "data": FAILED})
            )

        await asyncio.gather(*map(send, urls))
        await apprise.close()
        return results

    return asyncio.run(tries())


@pytest.mark.slow
def test_mail_and_https_arrive_with_text_as_text_and_a_slow_receiver_delays_neither(
    private_tls, tmp_path, monkeypatch, settings
):
    settings.PUBLIC_URL = "https://jobs.example.com"
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem")), monkeypatch.setattr(sender, "TIMEOUT", 4)
    monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{free_port()}"), monkeypatch.setenv("no_proxy", "")
    with (
        mail_server(tls_context=private_tls, require_starttls=True) as (smtp, mails),
        service(tls=private_tls) as (https, bodies),
        dripping(slow := free_port()) as callers,
    ):
        mail = f"mailtos://localhost:{smtp}{MAIL}"
        results = send_all(f"json://127.0.0.1:{slow}", mail, f"{mail}&format=html", f"jsons://localhost:{https}")
        until(lambda: not callers, "the connection to be closed")
    assert [result[:2] for result in results.values()] == [(200, "")] * 3 + [(None, "There was no answer within 4 s.")]
    assert [(each["Subject"], each["To"], each["Bcc"]) for each in mails] == [
        ("Job 7 of hello failed", "ops@example.com", None)
    ] * 2
    plain, rich = sorted(mails, key=lambda each: each.is_multipart())
    lines = ["It exited with 1.", f"Name: {' '.join(NAME.split())}", "https://jobs.example.com/jobs/7/"]
    assert plain.get_content().splitlines() == bodies[0]["message"].splitlines() == lines
    page = rich.get_body(["html"]).get_content()
    assert ("&lt;b&gt;" in page, "<b>" in page, 'href="https://jobs.example.com/jobs/7/"' in page) == (
        True,
        False,
        True,
    )


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
def test_a_failure_says_why_and_holds_no_secret(private_tls):
    refusing = {"authenticator": lambda *_: AuthResult(success=False, handled=False), "auth_require_tls": False}
    with (
        mail_server(**refusing) as (login, _),
        mail_server("554 s3cret is spam") as (spam, _),
        service(tls=private_tls) as (untrusted, _),
        service(429, {"Retry-After": "120"}) as (busy, _),
        service() as (elsewhere, followed),
        service(307, {"Location": f"http://127.0.0.1:{elsewhere}/"}) as (moved, _),
    ):
        expected = {
            f"mailto://ann:s3cret@127.0.0.1:{login}{MAIL}": "refused the user name or password, with code 535",
            f"mailto://127.0.0.1:{spam}{MAIL}": "refused the message, with code 554",
            f"mailtos://127.0.0.1:{spam}{MAIL}": "does not offer the encryption",
            f"jsons://localhost:{untrusted}/s3cret": "certificate is not trusted",
            f"json://127.0.0.1:{free_port()}/s3cret": "Connection refused",
            f"json://127.0.0.1:{busy}/s3cret": "status=429, error='The service refused the message.', retry_after=120",
            f"json://127.0.0.1:{moved}/s3cret?redirect=yes": "Redirects are not followed",
        }
        results = send_all(*expected)
    assert {url: result for url, result in results.items() if expected[url] not in str(result)} == {}
    assert (followed, "s3cret" in str(list(results.values()))) == ([], False)


def test_every_connection_is_checked_whatever_name_leads_to_it():
    """Loopback stands in for a refused address, so that nothing but our own receivers could be reached."""
    script = """if True:
        import ipaddress, json, sys
        from apps.common import addresses
        from apps.webhooks.services.apprise import process
        addresses._METADATA += tuple(map(ipaddress.ip_address, ("127.0.0.1", "::1")))
        message = {"incident": "", "title": "a", "body": "b", "link": "c", "level": "info"}
        print(json.dumps([process._try(message | {"url": url}).error for url in sys.argv[1:]]))
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        urls = [f"json://localhost:{port}", f"mailto://localhost:{port}{MAIL}"]
        errors = json.loads(subprocess.check_output([sys.executable, "-c", script, *urls]))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "to which nothing is sent" in errors[0]


def notify(plugin, event="job.failed", data=FAILED):
    message = describe(event, data)
    content = markup.render(plugin, message.title, message.body, "https://jobs.example.com/jobs/7/")
    assert plugin.notify(**content, notify_type=message.level)


def test_the_end_of_a_condition_resolves_its_pagerduty_incident(monkeypatch):
    lost, url = {"worker": "w", "host": "h"}, "pagerduty://key@token"
    monkeypatch.setenv("no_proxy", "*")
    with service(202) as (port, bodies):
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://127.0.0.1:{port}/")
        notify(addresses.load(url, "abc"), "worker.lost", lost)
        notify(addresses.load(url, "abc"), "worker.recovered", lost | {"ending": "It is back.", "lasted": 5})
    assert [(each["event_action"], each["dedup_key"]) for each in bodies] == [
        ("trigger", "mulligan-abc"),
        ("resolve", "mulligan-abc"),
    ]
    assert bodies[0]["payload"]["summary"].startswith("Worker w is lost")


@pytest.mark.parametrize(
    ("url", "is_markdown"),
    [
        ("slack://T1/B1/C1", False),
        ("slack://T1/B1/C1?blocks=yes", False),
        ("workflow://localhost:{port}/flow/signature", True),
        ("mmost://127.0.0.1:{port}/token", True),
        ("discord://1234/token", True),
    ],
)
def test_a_name_is_no_mention_or_link_in_a_chat(monkeypatch, private_tls, tmp_path, url, is_markdown):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "cert.pem"))
    monkeypatch.setenv("no_proxy", "*")
    with service(tls=private_tls if url.startswith("workflow") else None) as (port, bodies):
        plugin = addresses.load(url.format(port=port))
        plugin.webhook_url = plugin.notify_url = f"http://127.0.0.1:{port}"  # in place of Slack's and Discord's
        notify(plugin)
    sent = json.dumps(bodies, ensure_ascii=False)
    assert [mark for mark in ("@here", "<!channel", "<b>", *["[go]", "*x*"] * is_markdown) if mark in sent] == []
    assert "https://jobs.example.com/jobs/7/" in sent
