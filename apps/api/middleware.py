from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

Handler = Callable[[HttpRequest], HttpResponse]


def api_manners(get_response: Handler) -> Handler:
    """Accept API routes without their final slash. A redirect would lose a POST's body."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path_info.startswith("/api/") and not request.path_info.endswith("/"):
            request.path_info += "/"
        response = get_response(request)
        if response.status_code == 413:  # the rest of the body is unread, so the connection cannot be used again
            response["Connection"] = "close"
        return response

    return middleware
