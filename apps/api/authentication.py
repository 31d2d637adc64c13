from contextlib import suppress
from ipaddress import ip_address

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone
from rest_framework.authentication import SessionAuthentication, TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from apps.accounts.models import Token, User
from apps.accounts.services.tokens import note_use


class BearerAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        token = Token.objects.select_related("user").filter(digest=Token.digest_of(key)).first()
        if token is None or not token.user.is_active:
            raise AuthenticationFailed("This token is unknown or revoked. Make one with `mulligan token create`.")
        if token.expires_at and token.expires_at <= timezone.now():
            raise AuthenticationFailed(f"This token expired at {token.expires_at:%Y-%m-%d %H:%M} UTC.")
        note_use(token)
        return token.user, token


class BrowserAuthentication(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        # On Django's own request: the check looks for a form field, and ours reads every body as JSON.
        super().enforce_csrf(request._request)  # type: ignore[arg-type]


def client_address(request: HttpRequest) -> str | None:
    """The proxy appends the address that it saw. What stands before that is the client's own claim."""
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.BEHIND_PROXY else ""
    for given in (forwarded.rpartition(",")[2].strip(), request.META.get("REMOTE_ADDR", "")):
        with suppress(ValueError):
            return str(ip_address(given.partition("%")[0]))
    return None
