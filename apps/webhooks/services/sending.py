"""Trying deliveries. It runs on an event loop, where a deadline can cut off any step, and uses no database."""

import asyncio
import json
import ssl
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import AsyncExitStack
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import httpx
from django.utils import timezone
from django.utils.http import parse_http_date_safe
from standardwebhooks import Webhook as Signer

from apps.common.addresses import resolve
from apps.webhooks.models import Delivery, Webhook
from controlplane import __version__
from controlplane.core.parsing.errors import BadValue

TIMEOUT = 10  # seconds for the whole of a try, from the name's look-up to the answer's last header
_LONGEST_RETRY_AFTER = 3600
_UNTRUSTED = " For a private authority, set SSL_CERT_FILE or SSL_CERT_DIR for the scheduler."


class DeliveryResult(NamedTuple):
    status: int | None
    error: str = ""
    retry_after: float = 0  # seconds

    @property
    def is_delivered(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def is_down(self) -> bool:
        """Whether other deliveries would fare no better."""
        return self.status is None or self.status in (410, 429) or self.status >= 500


async def send_batch(webhook: Webhook, batch: list[Delivery]) -> AsyncIterator[tuple[Delivery, DeliveryResult]]:
    """It ends early if the receiver is down, or so slow that others would wait long for their turn."""
    began = time.monotonic()
    for delivery in batch:
        yield delivery, (answer := await _try(webhook, delivery))
        if answer.is_down or time.monotonic() - began > TIMEOUT:
            return


async def _try(webhook: Webhook, delivery: Delivery) -> DeliveryResult:
    try:
        async with asyncio.timeout(TIMEOUT):
            return await _send(webhook, delivery)
    except TimeoutError:
        return DeliveryResult(None, f"There was no answer within {TIMEOUT} s.")
    except (BadValue, OSError) as error:
        return DeliveryResult(None, str(error))


async def _send(webhook: Webhook, delivery: Delivery) -> DeliveryResult:
    url, body, now = httpx.URL(webhook.url), json.dumps(delivery.payload), timezone.now()
    headers = {
        "Host": url.netloc.decode(),
        "User-Agent": f"mulligan/{__version__}",
        "Content-Type": "application/json",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Signer(webhook.secret).sign(delivery.message_id, now, body),
    }
    for address in await _resolve(url):  # the very ones that were checked: a second look-up could give others
        try:
            return _read(await _post(url.copy_with(host=address), url.raw_host.decode(), headers, body))
        except httpx.HTTPError as error:
            problem = f"{type(error).__name__}: {error}"[:300]
            if "CERTIFICATE_VERIFY_FAILED" in problem:
                return DeliveryResult(None, problem + _UNTRUSTED)
            if not isinstance(error, httpx.ConnectError):
                break
    return DeliveryResult(None, problem)


async def _resolve(url: httpx.URL) -> list[str]:
    """A look-up cannot be interrupted, so each has its own thread. In a pool, slow names would keep others waiting."""
    found: Future[list[str]] = Future()
    found.set_running_or_notify_cancel()

    def look_up() -> None:
        try:
            found.set_result(resolve(url))
        except Exception as error:
            found.set_exception(error)

    threading.Thread(target=look_up, name="look-up", daemon=True).start()
    return await asyncio.wrap_future(found)


async def _post(url: httpx.URL, name: str, headers: dict[str, str], body: str) -> httpx.Response:
    """It follows no redirect and uses no proxy, either of which could lead past the check of the address."""
    async with AsyncExitStack() as stack:

        async def trace(event: str, info: dict[str, Any]) -> None:
            if event == "connection.connect_tcp.complete":  # httpcore leaves it open if TLS's handshake is cancelled
                stack.push_async_callback(info["return_value"].aclose)

        extensions, hooks = {"sni_hostname": name, "trace": trace}, {"response": [_drop_location]}
        async with (
            httpx.AsyncClient(verify=_authorities(), timeout=None, trust_env=False, event_hooks=hooks) as http,
            http.stream("POST", url, content=body, headers=headers, extensions=extensions) as response,
        ):
            return response  # its body is not read


async def _drop_location(response: httpx.Response) -> None:
    """httpx parses it even when it follows no redirect, and raises if it is malformed."""
    response.headers.pop("Location", None)


@cache
def _authorities() -> ssl.SSLContext:
    """Those of certifi, and those of the system, whose paths SSL_CERT_FILE and SSL_CERT_DIR override."""
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    return context


def _read(response: httpx.Response) -> DeliveryResult:
    wait = read_retry_after(response.headers.get("Retry-After", ""), timezone.now())
    return DeliveryResult(response.status_code, "Redirects are not followed." if response.is_redirect else "", wait)


def read_retry_after(text: str, now: datetime) -> float:
    """Seconds, or a date. Anything else asks for no wait."""
    wait = float(text) if text.isascii() and text.isdigit() else (parse_http_date_safe(text) or 0) - now.timestamp()
    return min(max(wait, 0), _LONGEST_RETRY_AFTER)
