from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.pagination import NewestFirst
from apps.api.views.base import Resource
from apps.webhooks.models import Webhook
from apps.webhooks.serializers import DeliverySerializer, NewWebhookSerializer, WebhookInput, WebhookSerializer
from apps.webhooks.services import editing


class WebhookViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, Resource[Webhook]):
    """For admins. Events are signed as Standard Webhooks lays down."""

    queryset = Webhook.objects.none()
    serializer_class = WebhookSerializer

    def get_queryset(self) -> QuerySet[Webhook]:
        return editing.visible_webhooks(self.actor)

    @extend_schema(request=WebhookInput, responses={201: NewWebhookSerializer})
    def create(self, request: Request) -> Response:
        return Response(NewWebhookSerializer(editing.create_webhook(self.actor, self.body)).data, 201)

    @extend_schema(request=WebhookInput)
    def partial_update(self, request: Request, id: str) -> Response:
        return self.answer(editing.change_webhook(self.actor, int(id), self.body))

    def destroy(self, request: Request, id: str) -> Response:
        editing.delete(self.actor, self.get_queryset(), int(id))
        return Response(status=204)

    @extend_schema(request=None, responses=DeliverySerializer)
    @action(detail=True, methods=["post"])
    def ping(self, request: Request, id: str) -> Response:
        """Sends an event of the type `ping`, to try the receiver."""
        return Response(DeliverySerializer(editing.ping(self.actor, int(id))).data)

    @extend_schema(responses=DeliverySerializer(many=True))
    @action(detail=True)
    def deliveries(self, request: Request, id: str) -> Response:
        """Of the last 7 days, newest first."""
        return self.page(self.get_object().deliveries.all(), DeliverySerializer, NewestFirst)
