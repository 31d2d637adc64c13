from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api import pagination
from apps.api.views.base import Resource
from apps.api.views.stats import ResourceWithStats
from apps.catalog import queries, services
from apps.catalog.models import App
from apps.catalog.permissions import visible_apps
from apps.catalog.serializers import (
    AppInput,
    AppSerializer,
    AppVersionSerializer,
    DjangoTaskInput,
    DjangoTaskSerializer,
)
from apps.common.inputs import without
from apps.configuration.services import app_uses

_VERSION = "versions/(?P<number>[0-9]{1,18})"
_NUMBER = OpenApiParameter("number", int, "path")


class AppViewSet(ResourceWithStats[App]):
    """An app is a program or a function. To register one is to run code on workers, so it takes an admin."""

    queryset = App.objects.none()
    serializer_class = AppSerializer

    def get_queryset(self) -> QuerySet[App]:
        apps = visible_apps(self.actor).select_related("definition")
        return apps.exclude(name=services.AD_HOC) if self.action == "list" else apps

    @extend_schema(request=AppInput)
    def create(self, request: Request) -> Response:
        return self.answer(services.register_app(self.actor, without(self.body, "warnings")), 201)

    @extend_schema(request=AppInput)
    def partial_update(self, request: Request, name: str) -> Response:
        """Makes a new version. Jobs that were submitted earlier keep the one that they have."""
        return self._changed(services.change_app(self.actor, name, without(self.body, "warnings")))

    def destroy(self, request: Request, name: str) -> Response:
        """Archives the app: it takes no new jobs, and its history stays."""
        services.change_app(self.actor, name, {"archived": True})
        return Response(status=204)

    @extend_schema(responses=AppVersionSerializer(many=True), operation_id="apps_versions_list")
    @action(detail=True)
    def versions(self, request: Request, name: str) -> Response:
        """Newest first."""
        paginator = pagination.NewestFirst()
        page = paginator.paginate_queryset(queries.versions_of(self.get_object().name), request) or []
        return paginator.get_paginated_response(AppVersionSerializer(queries.with_changes(page), many=True).data)

    @extend_schema(responses=AppVersionSerializer, parameters=[_NUMBER])
    @action(detail=True, url_path=_VERSION)
    def one_version(self, request: Request, name: str, number: str) -> Response:
        [found] = queries.with_changes([queries.find_version(self.get_object().name, int(number))])
        return Response(AppVersionSerializer(found).data)

    @extend_schema(request=None, parameters=[_NUMBER])
    @action(detail=True, methods=["post"], url_path=f"{_VERSION}/restore")
    def restore(self, request: Request, name: str, number: str) -> Response:
        """Makes a new version that is like this one, unless the latest is."""
        return self._changed(services.restore_version(self.actor, name, int(number)))

    def _changed(self, app: App) -> Response:
        answer = self.answer(app)
        answer.data["warnings"] += app_uses.misfits(self.actor, [app.name])
        return answer


class DjangoTaskViewSet(Resource[App]):
    queryset = App.objects.none()
    serializer_class = DjangoTaskSerializer

    @extend_schema(request=DjangoTaskInput, responses={200: DjangoTaskSerializer})
    def create(self, request: Request) -> Response:
        """Gives the app and the queue to submit a Django task to, and makes whichever is missing. Safe to repeat."""
        return Response(services.register_django_task(self.actor, self.body))
