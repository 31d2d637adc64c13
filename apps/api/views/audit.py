from django.db.models import QuerySet
from rest_framework import mixins

from apps.accounts.queries import visible_entries
from apps.api.pagination import NewestFirst
from apps.api.views.base import Resource
from apps.audit.models import Entry
from apps.audit.serializers import AuditEntrySerializer


class AuditViewSet(mixins.ListModelMixin, Resource[Entry]):
    """What people have changed, newest first."""

    queryset = Entry.objects.none()
    serializer_class = AuditEntrySerializer
    pagination_class = NewestFirst

    def get_queryset(self) -> QuerySet[Entry]:
        return visible_entries(self.actor)
