from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.permissions import actor_of
from apps.api.parsing import body
from apps.configuration.serializers import AppliedSerializer, ApplyQuery, ConfigurationInput
from apps.configuration.services.applying import apply
from apps.configuration.services.exporting import export


class ConfigurationView(APIView):
    @extend_schema(responses=ConfigurationInput)
    def get(self, request: Request) -> Response:
        """Queues, apps, policies, workflows and schedules, without what is at its default."""
        return Response(export(actor_of(request)))

    @extend_schema(request=ConfigurationInput, responses=AppliedSerializer, parameters=[ApplyQuery])
    def post(self, request: Request) -> Response:
        """All or nothing. An entry that is listed is set whole; one that is not is left alone."""
        query = ApplyQuery.read(request.query_params.dict())
        return Response(AppliedSerializer(apply(actor_of(request), body(request), **query)).data)
