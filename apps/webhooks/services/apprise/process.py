"""The process that calls Apprise. It reads requests and writes results, as lines of JSON, until its input ends.

Apprise blocks, and makes its own connections. So each try runs in a fork, which a timer can kill, and in which
every connection is checked. Results are made from status codes and classes of error, since Apprise's own words and
a receiver's may repeat the address's secrets.
"""

import gc
import json
import logging
import os
import signal
import smtplib
import socket
import ssl
import sys
from datetime import UTC, datetime
from typing import Any

import requests
from apprise.plugins import N_MGR
from requests.adapters import HTTPAdapter

from apps.common.addresses import check_address
from apps.webhooks.services.answers import NO_REDIRECTS, UNTRUSTED, DeliveryResult, authorities, read_retry_after
from apps.webhooks.services.apprise import addresses, markup
from controlplane.core.parsing.errors import BadValue


class _Observer(logging.Handler):
    """Notes what goes wrong in one try. Apprise logs each exception that it catches, and returns only False."""

    def __init__(self) -> None:
        super().__init__()
        self.refusal = ""
        self.error: BaseException | None = None
        self.response: requests.Response | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.error = sys.exception() or self.error

    def check_connection(self, event: str, arguments: tuple[Any, ...]) -> None:
        """An audit hook, which sees the address of every connection that any library makes."""
        if event in ("socket.connect", "socket.sendto", "socket.sendmsg") and (address := arguments[1]) is not None:
            try:
                if arguments[0].family not in (socket.AF_INET, socket.AF_INET6):
                    raise BadValue("It leads to a socket on the server, to which nothing is sent.")
                for info in socket.getaddrinfo(address[0], None):
                    check_address(str(info[4][0]))
            except BadValue as error:
                self.refusal = str(error)
                raise PermissionError(self.refusal) from None

    def watch_requests(self) -> None:
        """Give HTTP the rules that webhooks have: the same authorities, and no redirect."""
        send = requests.Session.send

        def checked(session: requests.Session, request: requests.PreparedRequest, **options: Any) -> requests.Response:
            if options.get("verify", True) is True:
                (adapter := HTTPAdapter()).init_poolmanager(1, 1, ssl_context=authorities())
                session.mount("https://", adapter)
            response = send(session, request, **options | {"allow_redirects": False})
            if self.response is None or self.response.status_code < 300:
                self.response = response
            return response

        requests.Session.send = checked  # type: ignore[method-assign, assignment]

    def failure(self) -> DeliveryResult:
        if self.refusal:
            return DeliveryResult(None, self.refusal)
        if (response := self.response) is not None and response.status_code >= 300:
            wait = read_retry_after(response.headers.get("Retry-After", ""), datetime.now(UTC))
            error = NO_REDIRECTS if response.is_redirect else "The service refused the message."
            return DeliveryResult(response.status_code, error, wait)
        if self.error:
            return DeliveryResult(None, _explain(self.error))
        return DeliveryResult(None, "The service did not accept the message. Check the address's token and recipients.")


def _explain(outermost: BaseException) -> str:
    error: BaseException | None = outermost
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"Its certificate is not trusted for this host. {UNTRUSTED}"
        if isinstance(error, smtplib.SMTPAuthenticationError):
            return f"The mail server refused the user name or password, with code {error.smtp_code}."
        if isinstance(error, smtplib.SMTPRecipientsRefused):
            return f"The mail server refused the recipients, with code {min(c for c, _ in error.recipients.values())}."
        if isinstance(error, smtplib.SMTPResponseException):
            return f"The mail server refused the message, with code {error.smtp_code}."
        if isinstance(error, smtplib.SMTPNotSupportedError):
            return "The mail server does not offer the encryption or the login that the address asks for."
        if isinstance(error, TimeoutError):
            return "There was no answer in time."
        if isinstance(error, OSError) and isinstance(error.errno, int) and error.strerror:
            return f"The connection failed: {error.strerror}."
        error = error.__cause__ or error.__context__
    return f"Sending failed with {type(outermost).__name__}."


def _try(request: dict[str, Any]) -> DeliveryResult:
    observer, logger = _Observer(), logging.getLogger("apprise")
    logger.addHandler(observer)
    sys.addaudithook(observer.check_connection)
    observer.watch_requests()
    try:
        plugin = addresses.load(request["url"], request["incident"])
        content = markup.render(plugin, request["title"], request["body"], request["link"])
        logger.setLevel(logging.DEBUG)
        if plugin.notify(**content, notify_type=request["level"]):
            return DeliveryResult(200)
    except BadValue as error:
        return DeliveryResult(None, str(error))
    except Exception as error:
        observer.error = error
    return observer.failure()


def _answer(number: int, result: DeliveryResult | None) -> None:
    os.write(1, f"{json.dumps([number, result])}\n".encode())  # short enough for forks' lines not to mix


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that forks need no reaping
    N_MGR.schemas()  # imports every plugin, once for all forks
    authorities()
    gc.freeze()
    _answer(0, None)
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if os.fork() == 0:
            try:
                signal.setitimer(signal.ITIMER_REAL, request["timeout"])
                _answer(request["number"], _try(request))
            finally:
                os._exit(0)


if __name__ == "__main__":
    main()
