"""For other WSGI servers. `mulligan web` serves controlplane.asgi, in which no thread waits for a client."""

import io
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

from controlplane import logs

os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
logs.configure()
_django = get_wsgi_application()
get_resolver().check()  # imports every view now, not during the first request


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    # Django reads a body by its stated length, so a chunked one would pass for empty.
    if "chunked" in environ.get("HTTP_TRANSFER_ENCODING", ""):
        body = environ["wsgi.input"].read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
        environ |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
    return _django(environ, start_response)
