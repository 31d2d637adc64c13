from urllib.parse import urlsplit

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin


class DatabaseOutages(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, OperationalError | InterfaceError):
            return None
        # Without the request, whose user would have to come from the database.
        return HttpResponse(render_to_string("503.html"), status=503, headers={"Retry-After": "5"})


class SignedOutButtons(MiddlewareMixin):
    """After signing in again, one returns to the page that had the button. The button's own address takes no GET."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.method != "POST" or not response.get("Location", "").startswith(f"{reverse('login')}?next="):
            return response
        if "HX-Request" not in request.headers:
            messages.warning(request, "Nothing was done, because you were signed out. Sign in, and do it again.")
        try:
            page = urlsplit(request.headers.get("Referer", "/"))._replace(scheme="", netloc="").geturl()
        except ValueError:
            page = "/"
        return redirect_to_login(page)
