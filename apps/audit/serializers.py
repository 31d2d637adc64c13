from rest_framework import serializers

from apps.audit.models import Entry


class AuditEntrySerializer(serializers.ModelSerializer[Entry]):
    class Meta:
        model = Entry
        fields = read_only_fields = ("id", "at", "user", "action", "target", "queue", "details", "before", "after")
