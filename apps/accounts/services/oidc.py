"""The exchange with an OpenID Connect provider.

mozilla-django-oidc runs the code flow, with state, nonce and PKCE. Added here are discovery, and the checks of the
issuer and the audience, which it leaves out.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote_plus

import jwt
import requests
from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.http import HttpRequest
from mozilla_django_oidc.auth import OIDCAuthenticationBackend
from mozilla_django_oidc.views import OIDCAuthenticationRequestView

from apps.accounts.services.sign_on import Claims, ProviderUnavailable, SignOnRefused
from apps.common.inputs import short_text
from controlplane.config import is_protected
from controlplane.core.parsing.errors import BadValue, quote

logger = logging.getLogger(__name__)

_TIMEOUT = 5
_CLOCK_SKEW = 60
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
# Half of a web process's threads, so that a provider that hangs does not hold up the API.
_exchanges = threading.BoundedSemaphore(4)


def begin(request: HttpRequest) -> str:
    """Where to send the browser. Discovery is not cached, so a provider that is down is noticed before that."""
    with _exchange():
        url: str = _Request(_discover()).get(request).url
    endpoint, _, query = url.rpartition("?")
    return f"{endpoint}&{query}" if "?" in endpoint else url  # the endpoint may have a query of its own


def finish(request: HttpRequest) -> Claims:
    """The verified claims of whoever the provider has sent back."""
    begun = request.session.get("oidc_states", {}).pop(request.GET.get("state"), None)
    if begun is None:
        raise SignOnRefused("This sign-in has expired, was used already, or began in another browser.")
    request.session.modified = True
    if "error" in request.GET or not request.GET.get("code"):
        said = request.GET.get("error_description") or request.GET.get("error", "")
        raise SignOnRefused(f"The provider did not sign you in. It says: {said[:300] or 'nothing'}")
    with _exchange():
        claims: Claims = _Exchange(_discover()).authenticate(
            request, nonce=begun["nonce"], code_verifier=begun["code_verifier"]
        )
    return claims


@contextmanager
def _exchange() -> Iterator[None]:
    """Turns whatever goes wrong into one of two errors, with the details in the log."""
    issuer = settings.SIGN_ON.issuer
    if not _exchanges.acquire(timeout=0.1):
        raise ProviderUnavailable(f"Other sign-ins are still waiting for {issuer}.")
    try:
        yield
    except (jwt.PyJWTError, SuspiciousOperation, BadValue) as error:
        logger.warning("A token from %s was refused: %s", issuer, error)
        raise SignOnRefused(f"The provider's answer could not be verified: {error}") from None
    except requests.HTTPError as error:
        logger.warning("%s refused a request: %.500s", issuer, error)
        advice = "An admin should check the issuer, the client id and the secret; the server's log says more."
        status = error.response.status_code if error.response is not None else 500
        raise ProviderUnavailable(f"{issuer} answers with status {status}. {advice if status < 500 else ''}") from None
    except (requests.RequestException, ValueError, LookupError, TypeError, AttributeError) as error:
        logger.warning("Cannot use %s: %r", issuer, error)
        is_silent = isinstance(error, requests.ConnectionError | requests.Timeout)
        problem = "cannot be reached" if is_silent else "does not answer as an OpenID Connect provider"
        raise ProviderUnavailable(f"{issuer} {problem}. The server's log says more.") from None
    finally:
        _exchanges.release()


def _get(url: str) -> Any:
    response = requests.get(url, timeout=_TIMEOUT)
    response.raise_for_status()
    return response.json()


def _discover() -> dict[str, Any]:
    """The library's settings for this provider."""
    ours = settings.SIGN_ON
    found = _get(f"{ours.issuer}/.well-known/openid-configuration")
    if found["issuer"].rstrip("/") != ours.issuer:
        raise ProviderUnavailable(
            f"{ours.issuer} calls itself {quote(found['issuer'])}. An admin should set MULLIGAN_OIDC_ISSUER to that."
        )
    endpoints = {
        "OIDC_OP_AUTHORIZATION_ENDPOINT": found["authorization_endpoint"],
        "OIDC_OP_TOKEN_ENDPOINT": found["token_endpoint"],
        "OIDC_OP_JWKS_ENDPOINT": found["jwks_uri"],
        "OIDC_OP_USER_ENDPOINT": found.get("userinfo_endpoint"),
    }
    if plain := [url for url in endpoints.values() if url and not is_protected(url)]:
        raise ProviderUnavailable(f"{ours.issuer} names {quote(plain[0])}, which does not begin with https://.")
    # Some providers give the groups only for a scope of that name, and others refuse a scope that they lack.
    usual = [scope for scope in [ours.teams_claim] if scope in found.get("scopes_supported", ())]
    scopes = ours.scopes.split() or ["profile", "email", *usual]
    methods = found.get("token_endpoint_auth_methods_supported", ["client_secret_basic"])
    is_basic = "client_secret_basic" in methods
    return endpoints | {
        "ISSUER": found["issuer"],
        "OIDC_RP_CLIENT_ID": ours.client_id,
        "OIDC_RP_CLIENT_SECRET": quote_plus(ours.client_secret) if is_basic else ours.client_secret,  # RFC 6749, 2.3.1
        "OIDC_TOKEN_USE_BASIC_AUTH": is_basic,
        "OIDC_RP_SCOPES": " ".join(dict.fromkeys(["openid", *scopes])),
        "OIDC_RP_SIGN_ALGO": "RS256",  # makes it look for a public key; `get_payload_data` takes any of _ALGORITHMS
        "OIDC_AUTHENTICATION_CALLBACK_URL": "sign-on-callback",
        "OIDC_USE_PKCE": True,
        "OIDC_TIMEOUT": _TIMEOUT,
    }


class _Discovered:
    def __init__(self, provider: dict[str, Any]) -> None:
        self._provider = provider
        super().__init__()

    def get_settings(self, name: str, default: object = None) -> Any:
        return self._provider.get(name, default)


class _Request(_Discovered, OIDCAuthenticationRequestView):  # type: ignore[misc]
    pass


class _Exchange(_Discovered, OIDCAuthenticationBackend):  # type: ignore[misc]
    def retrieve_matching_jwk(self, token: str) -> Any:
        """Unlike the library's, it also serves a provider with one key, whose tokens need not name it."""
        wanted = jwt.get_unverified_header(token).get("kid")
        keys = jwt.PyJWKSet.from_dict(_get(self.OIDC_OP_JWKS_ENDPOINT)).keys
        if matching := [key for key in keys if key.public_key_use != "enc" and wanted in (None, key.key_id)]:
            return matching[0]
        raise SuspiciousOperation("It is signed with a key that the provider does not publish.")

    def get_payload_data(self, token: str, key: jwt.PyJWK) -> Claims:
        issuer, client = self.get_settings("ISSUER"), self.OIDC_RP_CLIENT_ID
        claims = jwt.decode(token, key, _ALGORITHMS, audience=client, issuer=issuer, leeway=_CLOCK_SKEW)
        if claims.get("azp", client) != client:
            raise SuspiciousOperation("It was issued to another client.")
        return claims

    def get_or_create_user(self, access_token: str, id_token: str, payload: Claims) -> Claims:
        """Gives the claims, and leaves the user to `sign_on.user_for`."""
        if "exp" not in payload or not short_text(255)(payload.get("sub", "")):
            raise SuspiciousOperation("It has no subject, or never expires.")
        more = self.get_userinfo(access_token, id_token, payload) if self.OIDC_OP_USER_ENDPOINT else payload
        if more.get("sub") != payload["sub"]:
            raise SuspiciousOperation("The user's details are about someone else.")
        return {**more, **payload}
