from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.permissions import actor_of
from apps.monitoring.queries.unknown_names import warnings_if_empty
from apps.usage import services
from apps.usage.serializers import UsageQuery, UsageSerializer


def _query(request: Request) -> dict[str, str]:
    return {name: ",".join(request.query_params.getlist(name)) for name in request.query_params}


class UsageView(APIView):
    @extend_schema(parameters=[UsageQuery], responses=UsageSerializer)
    def get(self, request: Request) -> Response:
        """Run time, CPU time and the time lost to failed attempts, by queue, app and user."""
        found = UsageSerializer(services.report(actor := actor_of(request), _query(request))).data
        return Response(found | warnings_if_empty(actor, request.query_params, found["results"]))


class UsageCsvView(APIView):
    @extend_schema(operation_id="usage_csv", parameters=[UsageQuery], responses={(200, "text/csv"): str})
    def get(self, request: Request) -> HttpResponse:
        """The same as a CSV file."""
        return services.download(actor_of(request), _query(request))
