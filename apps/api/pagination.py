from rest_framework.exceptions import NotFound
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request

from controlplane.core import values
from controlplane.core.faults import BadValue, Faults

PARAMETERS = ("cursor", "page_size")


class OldestFirst(CursorPagination):
    ordering = "id"
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000

    def get_page_size(self, request: Request) -> int:
        faults = Faults()
        with faults.at("page_size"):
            size = values.integer(request.query_params.get("page_size", self.page_size), 1, self.max_page_size)
        faults.raise_any()
        return size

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
