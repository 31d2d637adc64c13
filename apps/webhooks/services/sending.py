"""Trying deliveries. It runs on an event loop, where a deadline can cut off any step, and uses no database."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import AsyncExitStack
from typing import Any

import httpx
from django.utils import timezone
from standardwebhooks import Webhook as Signer

from apps.common.addresses import resolve
from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.services.answers import NO_REDIRECTS, UNTRUSTED, DeliveryResult, authorities, read_retry_after
from apps.webhooks.services.apprise.sender import AppriseSender
from controlplane import __version__
from controlplane.core.parsing.errors import BadValue

TIMEOUT = 10  # seconds for the whole of a try, from the name's look-up to the answer's last header


async def send_batch(
    webhook: Webhook, batch: list[Delivery], apprise: AppriseSender
) -> AsyncIterator[tuple[Delivery, DeliveryResult]]:
    """It ends early if the receiver is down, or so slow that others would wait long for their turn."""
    began, send = time.monotonic(), apprise.send if webhook.kind == Webhook.Kind.APPRISE else _try
    for delivery in batch:
        yield delivery, (answer := await send(webhook, delivery))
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
            # A garbled answer is quoted in the error, and may repeat the request with its secrets.
            is_garbled = isinstance(error, httpx.ProtocolError)
            problem = f"{type(error).__name__}: {'There was no valid HTTP answer.' if is_garbled else error}"[:300]
            if "CERTIFICATE_VERIFY_FAILED" in problem:
                return DeliveryResult(None, f"{problem} {UNTRUSTED}")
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
            httpx.AsyncClient(verify=authorities(), timeout=None, trust_env=False, event_hooks=hooks) as http,
            http.stream("POST", url, content=body, headers=headers, extensions=extensions) as response,
        ):
            return response  # its body is not read


async def _drop_location(response: httpx.Response) -> None:
    """httpx parses it even when it follows no redirect, and raises if it is malformed."""
    response.headers.pop("Location", None)


def _read(response: httpx.Response) -> DeliveryResult:
    wait = read_retry_after(response.headers.get("Retry-After", ""), timezone.now())
    return DeliveryResult(response.status_code, NO_REDIRECTS if response.is_redirect else "", wait)
