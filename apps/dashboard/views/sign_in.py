"""Signing in, with a password or through the OpenID Connect provider."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.views import LoginView
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from apps.accounts.services import sign_on

View = Callable[[HttpRequest], HttpResponse]

_BACKEND = "apps.accounts.services.sign_on.SignedOn"
_SESSION = timedelta(hours=12)  # the provider is asked again each day, about the person and their teams


class SignIn(LoginView):
    template_name = "login.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(passwords=settings.PASSWORDS, sign_on=settings.SIGN_ON.issuer, **context)

    def post(self, request: HttpRequest, *args: str, **kwargs: Any) -> HttpResponse:
        if not settings.PASSWORDS:
            return self.render_to_response(self.get_context_data(), status=403)
        return super().post(request, *args, **kwargs)


def _sign_on_page(view: View) -> View:
    @wraps(view)
    def page(request: HttpRequest) -> HttpResponse:
        if not settings.SIGN_ON.issuer:
            raise Http404("Single sign-on is off.")
        try:
            return view(request)
        except (sign_on.ProviderUnavailable, sign_on.SignOnRefused) as error:
            is_down = isinstance(error, sign_on.ProviderUnavailable)
            context = {"problem": error, "is_down": is_down, "passwords": settings.PASSWORDS}
            return render(request, "access/sign_on_failed.html", context, status=503 if is_down else 403)

    return require_GET(never_cache(page))


@_sign_on_page
def begin_sign_on(request: HttpRequest) -> HttpResponse:
    """Reached by a link: the content security policy would stop a form's redirect to another site."""
    from apps.accounts.services import oidc  # its libraries are loaded only by a server that uses them

    return HttpResponseRedirect(oidc.begin(request))


@_sign_on_page
def finish_sign_on(request: HttpRequest) -> HttpResponse:
    from apps.accounts.services import oidc

    claims = oidc.finish(request)
    user, wanted = sign_on.user_for(claims), sign_on.wanted_name(claims)
    destination = request.session.pop("oidc_login_next", None) or "/"
    if not user.last_login and user.username.startswith(f"{wanted}-"):
        advice = "If that account is yours, an admin can link it to your sign-on."
        messages.info(request, f"The name {wanted} is taken, so you are {user}. {advice}")
    auth.login(request, user, _BACKEND)
    request.session.set_expiry(_SESSION)
    return HttpResponseRedirect(destination)
