import re

from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Role
from apps.api.pagination import NewestFirst
from apps.api.views.base import Resource
from apps.configuration.services import policies
from apps.configuration.services.preview import preview
from apps.policies.models import Policy, Revision
from apps.policies.serializers import (
    PolicyInput,
    PolicySerializer,
    PreviewSerializer,
    RevisionSerializer,
    RollbackInput,
)
from controlplane.core.parsing.errors import FieldError, Invalid, quote

_IF_MATCH = OpenApiParameter("If-Match", str, "header", description="Refuse with 412 unless this is the revision.")


class PolicyViewSet(Resource[Policy]):
    """A scope is `global`, `queue:NAME`, `app:NAME` or `job:ID`. A change is in force within a second."""

    queryset = Policy.objects.none()
    serializer_class = PolicySerializer
    lookup_field = "scope"
    lookup_value_regex = "[^/]+"

    def retrieve(self, request: Request, scope: str) -> Response:
        return self._answer(self._read(scope))

    @extend_schema(request=PolicyInput, parameters=[_IF_MATCH])
    def partial_update(self, request: Request, scope: str) -> Response:
        return self._answer(policies.change(self.actor, scope, self.body, self._expected_revision()))

    @extend_schema(request=RollbackInput, parameters=[_IF_MATCH])
    @action(detail=True, methods=["post"])
    def rollback(self, request: Request, scope: str) -> Response:
        """Return to an earlier revision, as a new one."""
        return self._answer(policies.roll_back(self.actor, scope, self.body, self._expected_revision()))

    @extend_schema(request=PolicyInput, responses=PreviewSerializer)
    @action(detail=True, methods=["post"])
    def preview(self, request: Request, scope: str) -> Response:
        """What a PATCH with this body would do now, and would have done to recent history. Nothing is written."""
        before = policies.read(self.actor, scope)
        self.actor.require(Role.MEMBER, "preview this policy", before.scope.app)
        return Response(PreviewSerializer(preview(before, policies.propose(before, self.body)[0], timezone.now())).data)

    @extend_schema(responses=RevisionSerializer(many=True))
    @action(detail=True)
    def revisions(self, request: Request, scope: str) -> Response:
        """Who changed what, when and why; newest first."""
        rows = Revision.objects.filter(policy__scope=self._read(scope).scope.name)
        return self.page(rows, RevisionSerializer, NewestFirst)

    def _read(self, scope: str) -> policies.ScopePolicy:
        standing = policies.read(self.actor, scope)
        if standing.scope.app:
            self.actor.require(Role.MEMBER, "read this policy", standing.scope.app)
        return standing

    def _answer(self, standing: policies.ScopePolicy) -> Response:
        return Response(PolicySerializer(standing).data, headers={"ETag": f'"{standing.revision}"'})

    def _expected_revision(self) -> int | None:
        header = self.request.headers.get("If-Match", "*").strip()
        if match := re.fullmatch(r'(?:W/)?"?([0-9]{1,10})"?', header):
            return int(match[1])
        if header != "*":
            raise Invalid(FieldError("If-Match", f'{quote(header)} is not a revision. Send the ETag, such as "3".'))
        return None
