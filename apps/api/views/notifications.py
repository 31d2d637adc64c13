from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.pagination import NewestFirst
from apps.api.views.base import Resource
from apps.webhooks.models import Webhook
from apps.webhooks.serializers import (
    ConditionSerializer,
    NewNotificationSerializer,
    NotificationDeliverySerializer,
    NotificationInput,
    NotificationSerializer,
)
from apps.webhooks.services import editing


class NotificationViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[Webhook]):
    """For admins. Webhooks, and e-mail, Slack, Teams, PagerDuty and others through Apprise."""

    queryset = Webhook.objects.none()
    serializer_class = NotificationSerializer

    def get_queryset(self) -> QuerySet[Webhook]:
        return editing.visible_notifications(self.actor)

    def get_object(self) -> Webhook:
        return editing.find_notification(self.actor, int(self.kwargs["id"]))

    @extend_schema(request=NotificationInput, responses={201: NewNotificationSerializer})
    def create(self, request: Request) -> Response:
        return Response(NewNotificationSerializer(editing.create_notification(self.actor, self.body)).data, 201)

    @extend_schema(request=NotificationInput)
    def partial_update(self, request: Request, id: str) -> Response:
        return self.answer(editing.change_notification(self.actor, int(id), self.body))

    def destroy(self, request: Request, id: str) -> Response:
        editing.delete(self.actor, self.get_queryset(), self.get_object().pk)
        return Response(status=204)

    @extend_schema(request=None, responses=NotificationDeliverySerializer)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, id: str) -> Response:
        """Queues a test, ahead of what waits. Its deliveries say how it went."""
        return Response(NotificationDeliverySerializer(editing.send_test(self.actor, int(id))).data)

    @extend_schema(responses=NotificationDeliverySerializer(many=True))
    @action(detail=True)
    def deliveries(self, request: Request, id: str) -> Response:
        """Of the last 7 days, newest first."""
        return self.page(self.get_object().deliveries.all(), NotificationDeliverySerializer, NewestFirst)

    @extend_schema(responses=ConditionSerializer(many=True))
    @action(detail=False)
    def conditions(self, request: Request) -> Response:
        """Those that have begun and are not over, newest first."""
        return self.page(editing.visible_conditions(self.actor), ConditionSerializer, NewestFirst)
