"""Serves the OpenAPI schema. It is public, and slow to make, so each format is made only once."""

import threading
from typing import Any

from django.http import HttpResponse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.views import SpectacularAPIView
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.request import Request

_making = threading.Lock()  # drf-spectacular loads its extensions in a way that is not safe in threads
_made: dict[str, str | bytes] = {}  # by format


class SchemaView(SpectacularAPIView):
    content_negotiation_class = DefaultContentNegotiation
    schema = None

    def get(self, request: Request, *args: Any, **kwargs: Any) -> HttpResponse:
        renderer = request.accepted_renderer
        with _making:
            if renderer.format not in _made:
                schema = SchemaGenerator().get_schema(public=True)
                _made[renderer.format] = renderer.render(schema, renderer_context={"indent": 4})
        charset = f"; charset={renderer.charset}" if renderer.charset else ""
        headers = {"Content-Disposition": f'inline; filename="Mulligan.{renderer.format}"'}
        return HttpResponse(_made[renderer.format], content_type=renderer.media_type + charset, headers=headers)
