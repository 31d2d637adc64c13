from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Team
from apps.accounts.queries import visible_teams
from apps.accounts.serializers import TeamInput, TeamSerializer
from apps.api.views.base import NamedResource
from apps.configuration.services import teams


class TeamViewSet(NamedResource[Team]):
    """A team's members have its role on each granted queue, and on all below it. Only admins change teams."""

    queryset = Team.objects.none()
    serializer_class = TeamSerializer

    def get_queryset(self) -> QuerySet[Team]:
        return visible_teams(self.actor)

    @extend_schema(request=TeamInput)
    def create(self, request: Request) -> Response:
        return self.answer(teams.create_team(self.actor, self.body), 201)

    @extend_schema(request=TeamInput)
    def partial_update(self, request: Request, name: str) -> Response:
        """A list that is given replaces the one that it had."""
        return self.answer(teams.change_team(self.actor, name, self.body))

    def destroy(self, request: Request, name: str) -> Response:
        """Its users, queues and jobs stay."""
        teams.delete_team(self.actor, name)
        return Response(status=204)
