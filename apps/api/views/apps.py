from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.views.base import NamedResource, Resource
from apps.catalog import services
from apps.catalog.models import App
from apps.catalog.serializers import AppInput, AppSerializer, DjangoTaskInput, DjangoTaskSerializer
from apps.common.inputs import without


class AppViewSet(NamedResource[App]):
    """An app is a program or a function. To register one is to run code on workers, so it takes an admin."""

    queryset = App.objects.select_related("definition")
    serializer_class = AppSerializer

    def get_queryset(self) -> QuerySet[App]:
        apps = super().get_queryset()
        if self.action == "list":
            apps = apps.exclude(name=services.AD_HOC)
        return apps.filter(name__in=self.actor.apps) if self.actor.apps else apps

    @extend_schema(request=AppInput)
    def create(self, request: Request) -> Response:
        return self.answer(services.register_app(self.actor, without(self.body, "warnings")), 201)

    @extend_schema(request=AppInput)
    def partial_update(self, request: Request, name: str) -> Response:
        """Jobs that were submitted earlier keep the definition that they had."""
        return self.answer(services.change_app(self.actor, name, without(self.body, "warnings")))

    def destroy(self, request: Request, name: str) -> Response:
        """Archives the app: it takes no new jobs, and its history stays."""
        services.change_app(self.actor, name, {"archived": True})
        return Response(status=204)


class DjangoTaskViewSet(Resource[App]):
    queryset = App.objects.none()

    @extend_schema(request=DjangoTaskInput, responses={200: DjangoTaskSerializer})
    def create(self, request: Request) -> Response:
        """Gives the app and the queue to submit a Django task to, and makes whichever is missing. Safe to repeat."""
        return Response(services.register_django_task(self.actor, self.body))
