from collections.abc import Callable
from typing import Any

from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request

from controlplane.core.parsing import values
from controlplane.core.parsing.errors import BadValue, FieldErrors

PARAMETERS = ("cursor", "page_size")


class OldestFirst(CursorPagination):
    ordering = "id"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def get_page_size(self, request: Request) -> int:
        errors = FieldErrors()
        with errors.at("page_size"):
            size = values.integer(request.query_params.get("page_size", self.page_size), 1, self.max_page_size)
        errors.raise_any()
        return size

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        page = super().get_paginated_response_schema(schema)
        about = "Only in an empty list of jobs or failures, if a filter names something that does not exist."
        page["properties"]["warnings"] = {"type": "array", "items": {"type": "string"}, "description": about}
        return page

    def decode_cursor(self, request: Request) -> Cursor | None:
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is not None:
            try:
                values.text(cursor.position) if "name" in self.ordering else values.integer(cursor.position, 0, 2**62)
            except BadValue:
                raise NotFound(self.invalid_cursor_message) from None
        return cursor


class NewestFirst(OldestFirst):
    ordering = "-id"


class ByName(OldestFirst):
    ordering = "name"


class ByUsername(ByName):
    ordering = "username"


class ByIndex(OldestFirst):
    """For rows that are not all in one table. A cursor is the index at which a page begins, or before which it ends."""

    _next: Cursor | None = None
    _previous: Cursor | None = None

    def paginate(
        self, window: Callable[[int, int, bool], list[Any]], fit: Callable[[int, int, bool], int], request: Request
    ) -> list[Any]:
        """Both take a position, a count and whether to go backward. `fit` says how many of those a page can hold."""
        self.base_url, size = request.build_absolute_uri(), self.get_page_size(request)
        cursor = self.decode_cursor(request)
        position, backward = (int(cursor.position or 0), cursor.reverse) if cursor else (0, False)
        size = fit(position, size, backward)
        rows = window(position, size + 1, backward)
        page, has_more = rows[-size:] if backward else rows[:size], len(rows) > size
        if backward or has_more:
            self._next = Cursor(0, False, position if backward else page[-1].index + 1)
        if has_more if backward else position:
            self._previous = Cursor(0, True, page[0].index if backward else position)
        return page

    def get_next_link(self) -> str | None:
        return self.encode_cursor(self._next) if self._next else None

    def get_previous_link(self) -> str | None:
        return self.encode_cursor(self._previous) if self._previous else None
