from collections.abc import Iterable, Mapping
from typing import IO, Any

from django.conf import settings
from rest_framework import exceptions
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue


class TooLarge(exceptions.APIException):
    status_code = 413
    default_code = "too_large"
    default_detail = "The body is larger than the limit of 10 MiB. Send the jobs in several calls."


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if len(content := stream.read(limit + 1)) > limit:
            raise TooLarge
        try:
            return values.load_json(content)
        except BadValue as error:
            raise exceptions.ParseError(str(error)) from None


class AlwaysJson(BaseContentNegotiation):
    """`curl -d` labels its body as a form, so the label is not believed."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        return next(iter(parsers))

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def body(request: Request) -> Any:
    """The request's JSON; none at all counts as an empty object."""
    return request.data if int(request.META.get("CONTENT_LENGTH") or 0) else {}
