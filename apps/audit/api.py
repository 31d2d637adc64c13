from django.db.models import QuerySet
from rest_framework import mixins, serializers

from apps.accounts.models import Role
from apps.api.pagination import NewestFirst
from apps.api.viewsets import Resource
from apps.audit.models import Entry


class AuditEntrySerializer(serializers.ModelSerializer[Entry]):
    class Meta:
        model = Entry
        fields = read_only_fields = ("id", "at", "user", "action", "target", "details")


class AuditViewSet(mixins.ListModelMixin, Resource[Entry]):
    """What people have changed, newest first."""

    queryset = Entry.objects.none()
    serializer_class = AuditEntrySerializer
    pagination_class = NewestFirst

    def get_queryset(self) -> QuerySet[Entry]:
        self.actor.require(Role.VIEWER, "read the audit log")
        return Entry.objects.all()
