from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from drf_spectacular.utils import OpenApiParameter
from rest_framework import mixins
from rest_framework.pagination import BasePagination
from rest_framework.response import Response
from rest_framework.serializers import BaseSerializer
from rest_framework.viewsets import GenericViewSet

from apps.accounts.permissions import Actor, actor_of
from apps.api import pagination
from apps.api.parsing import body
from apps.common.lookups import find

Row = TypeVar("Row", bound=Model)

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    str,
    "header",
    description="The same key again gives 200 and the same job or run; 409 if the body differs.",
)


class Resource(GenericViewSet[Row]):
    """Reading is open to every role. Writing goes through a service, which checks the role."""

    lookup_value_regex = "[0-9]{1,18}"
    lookup_field = "id"

    @property
    def actor(self) -> Actor:
        return actor_of(self.request)

    @property
    def body(self) -> Any:
        return body(self.request)

    @property
    def query(self) -> dict[str, str]:
        """Without the paging; a repeated parameter's values are joined by commas."""
        given = self.request.query_params
        return {name: ",".join(given.getlist(name)) for name in given if name not in pagination.PARAMETERS}

    def get_object(self) -> Row:
        key = self.kwargs[self.lookup_field]
        return find(self.get_queryset(), **{self.lookup_field: int(key) if self.lookup_field == "id" else key})

    def answer(self, row: Row, status: int = 200) -> Response:
        return Response(self.get_serializer(row).data, status)

    def page(
        self,
        rows: QuerySet[Any],
        serializer: type[BaseSerializer[Any]],
        paging: type[BasePagination] = pagination.OldestFirst,
    ) -> Response:
        paginator = paging()
        page = paginator.paginate_queryset(rows, self.request)
        return paginator.get_paginated_response(serializer(page, many=True).data)


class NamedResource(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[Row]):
    lookup_value_regex = "[^/]+"
    lookup_field = "name"
    pagination_class = pagination.ByName
