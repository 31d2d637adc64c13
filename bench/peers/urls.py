"""A bare create view: no middleware, no authentication, one INSERT."""

from django.urls import path
from rest_framework import generics, serializers

from bench.peers.models import Note


class NoteSerializer(serializers.ModelSerializer):
    class Meta:
        model = Note
        fields = ("id", "app")


urlpatterns = [path("api/v1/jobs/", generics.CreateAPIView.as_view(serializer_class=NoteSerializer))]
