from django.utils import timezone
from rest_framework.authentication import SessionAuthentication, TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from apps.accounts.models import Token, User


class BearerAuthentication(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        try:
            token = Token.objects.select_related("user").get(digest=Token.digest_of(key), user__is_active=True)
        except Token.DoesNotExist:
            raise AuthenticationFailed(
                "This token is unknown or revoked. Make one with `mulligan token create`."
            ) from None
        if token.expires_at and token.expires_at <= timezone.now():
            raise AuthenticationFailed(f"This token expired at {token.expires_at:%Y-%m-%d %H:%M} UTC.")
        return token.user, token


class BrowserAuthentication(SessionAuthentication):
    def enforce_csrf(self, request: Request) -> None:
        # On Django's own request: the check looks for a form field, and ours reads every body as JSON.
        super().enforce_csrf(request._request)  # type: ignore[arg-type]
