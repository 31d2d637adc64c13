from typing import Any

from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from prometheus_client import generate_latest
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.monitoring.queries.checks import run_checks
from apps.monitoring.queries.metrics import Metrics
from controlplane import __version__


class CheckSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    level = serializers.ChoiceField(["ok", "warning", "error"])
    message = serializers.CharField()


class StatusSerializer(serializers.Serializer[Any]):
    version = serializers.CharField()
    checks = CheckSerializer(many=True)


class StatusView(APIView):
    @extend_schema(responses=StatusSerializer)
    def get(self, request: Request) -> Response:
        """The database, Redis, the scheduler, the workers, and work that needs attention."""
        checks = list(run_checks(actor_of(request), timezone.now()))
        return Response(StatusSerializer({"version": __version__, "checks": checks}).data)


class MetricsView(APIView):
    schema = None

    def get(self, request: Request) -> HttpResponse:
        (actor := actor_of(request)).require(Role.MEMBER, "read the metrics")
        return HttpResponse(generate_latest(Metrics(actor)), "text/plain; version=0.0.4; charset=utf-8")
