from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.permissions import actor_of
from apps.api.parsing import body
from apps.monitoring.queries.unknown_names import warnings_if_empty
from apps.suggestions import services
from apps.suggestions.serializers import DismissalSerializer, SuggestionQuery, SuggestionsSerializer, TopicInput


class SuggestionsView(APIView):
    @extend_schema(parameters=[SuggestionQuery], responses=SuggestionsSerializer)
    def get(self, request: Request) -> Response:
        """Changes of policy that the last week's history supports. To follow one, send its `change` to its scope."""
        found = SuggestionsSerializer(services.report(actor := actor_of(request), request.query_params.dict())).data
        return Response(found | warnings_if_empty(actor, request.query_params, found["results"]))


class DismissView(APIView):
    @extend_schema(request=TopicInput, responses=DismissalSerializer)
    def post(self, request: Request) -> Response:
        """Hide a suggestion from everyone for 30 days."""
        return Response(DismissalSerializer(services.dismiss(actor_of(request), body(request))).data)


class RestoreView(APIView):
    @extend_schema(request=TopicInput, responses={204: None})
    def post(self, request: Request) -> Response:
        """Show a dismissed suggestion again."""
        services.restore(actor_of(request), body(request))
        return Response(status=204)
