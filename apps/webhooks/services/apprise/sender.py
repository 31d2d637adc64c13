"""Hands messages to the process that calls Apprise, and waits for their results on the event loop."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from itertools import count

from django.conf import settings

from apps.webhooks.models import Delivery, Webhook
from apps.webhooks.services.answers import DeliveryResult
from mulligan import local

TIMEOUT: float = 20  # seconds for the whole of a try, which may be several requests or mails
_START_WITHIN = 60
_STOPPED = DeliveryResult(None, "The process that calls Apprise has stopped. It is started again for the next try.")


def public_url() -> str:
    """Without the setting, where `mulligan up` listens on this machine."""
    return settings.PUBLIC_URL or (login.url if (login := local.load()) else "http://127.0.0.1:8000")


class AppriseSender:
    """It starts the process at the first message, and again if that has died."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._reader: asyncio.Task[None] | None = None
        self._starting = asyncio.Lock()
        self._numbers = count(1)
        self._waiting: dict[int, asyncio.Future[DeliveryResult]] = {}

    async def send(self, webhook: Webhook, delivery: Delivery) -> DeliveryResult:
        number, message = next(self._numbers), delivery.message
        request = message._asdict() | {"link": public_url() + message.path, "incident": delivery.incident}
        request |= {"url": webhook.url, "number": number, "timeout": TIMEOUT}
        try:
            process = await self._start()
        except OSError as error:
            return DeliveryResult(None, f"The process that calls Apprise could not be started. {error}")
        assert process.stdin
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            process.stdin.write(f"{json.dumps(request)}\n".encode())
            return await asyncio.wait_for(self._waiting[number], TIMEOUT)
        except TimeoutError:
            return DeliveryResult(None, f"There was no answer within {TIMEOUT} s.")
        finally:
            del self._waiting[number]

    async def close(self) -> None:
        if self._process and self._process.stdin and self._reader:
            self._process.stdin.close()
            await self._reader

    async def _start(self) -> Process:
        async with self._starting:
            if self._process is None or self._process.returncode is not None:
                self._process = await _spawn()
                self._reader = asyncio.create_task(self._read(self._process))
            return self._process

    async def _read(self, process: Process) -> None:
        assert process.stdout
        async for line in process.stdout:
            with suppress(ValueError, TypeError, KeyError, asyncio.InvalidStateError):  # a stray line, or a late one
                number, result = json.loads(line)
                self._waiting[number].set_result(DeliveryResult(*result))
        await process.wait()
        if process is self._process:
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_result(_STOPPED)


async def _spawn() -> Process:
    """Its errors are dropped, since a library's warning may quote a URL."""
    # A proxy could lead past the check of the address, and .netrc or AWS_* would lend it the server's logins.
    kept = ("PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "PYTHONPATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
    env = {name: os.environ[name] for name in kept if name in os.environ} | {"NETRC": os.devnull, "no_proxy": "*"}
    command = (sys.executable, "-P", "-m", f"{__package__}.process")
    if home := os.environ.get("HOME"):  # packages may be installed there
        env["HOME"] = home
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=env, start_new_session=True
    )
    assert process.stdout
    with suppress(TimeoutError):
        if await asyncio.wait_for(process.stdout.readline(), _START_WITHIN):
            return process
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()
    raise OSError(f"To see why, run: python -m {command[-1]}")
