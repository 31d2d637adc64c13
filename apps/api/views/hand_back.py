from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.permissions import actor_of
from apps.api.parsing import body
from apps.jobs.serializers.hand_back import HandBackInput, HandBackSerializer
from apps.jobs.services.hand_back import exchange


class HandBackView(APIView):
    @extend_schema(request=HandBackInput, responses=HandBackSerializer)
    def post(self, request: Request) -> Response:
        """For `mulligan celery hand-back`: records one batch of a broker's jobs as done, and gives out the next.

        It is the only route that gives out Celery's messages, so it takes an admin.
        """
        return Response(HandBackSerializer(exchange(actor_of(request), body(request))).data)
