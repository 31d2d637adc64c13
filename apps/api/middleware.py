from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

from apps.api import health

Handler = Callable[[HttpRequest], HttpResponse]


def api_manners(get_response: Handler) -> Handler:
    """Answer the probes before `Host` is checked, and accept API routes without their final slash."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if probe := health.probe_at(request.path_info):
            response = probe(request)
            response["Content-Length"] = len(response.content)
            return response
        if request.path_info.startswith("/api/") and not request.path_info.endswith("/"):
            request.path_info += "/"  # a redirect would lose a POST's body
        response = get_response(request)
        if response.status_code == 413:  # the rest of the body is unread, so the connection cannot be used again
            response["Connection"] = "close"
        return response

    return middleware
