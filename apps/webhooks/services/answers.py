"""What both kinds of sender share: whom they trust, and how they describe a receiver's answer."""

import ssl
from datetime import datetime
from functools import cache
from typing import NamedTuple

import httpx
from django.utils.http import parse_http_date_safe

NO_REDIRECTS = "Redirects are not followed."
UNTRUSTED = "For a private authority, set SSL_CERT_FILE or SSL_CERT_DIR for the scheduler."
_LONGEST_RETRY_AFTER = 3600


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


@cache
def authorities() -> ssl.SSLContext:
    """Those of certifi, and those of the system, whose paths SSL_CERT_FILE and SSL_CERT_DIR override."""
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    return context


def read_retry_after(text: str, now: datetime) -> float:
    """Seconds, or a date. Anything else asks for no wait."""
    wait = float(text) if text.isascii() and text.isdigit() else (parse_http_date_safe(text) or 0) - now.timestamp()
    return min(max(wait, 0), _LONGEST_RETRY_AFTER)
