from typing import Any, NoReturn

from csp.decorators import csp_update
from django.http import Http404
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularSwaggerSplitView
from rest_framework.request import Request
from rest_framework.routers import SimpleRouter
from rest_framework.views import APIView

from apps.api import health
from apps.api.schema_view import SchemaView
from apps.api.views.apps import AppViewSet, DjangoTaskViewSet
from apps.api.views.audit import AuditViewSet
from apps.api.views.configuration import ConfigurationView
from apps.api.views.failures import FailureViewSet
from apps.api.views.hand_back import HandBackView
from apps.api.views.jobs import AttemptViewSet, BulkActionViewSet, JobViewSet
from apps.api.views.monitoring import MetricsView, StatusView
from apps.api.views.notifications import NotificationViewSet
from apps.api.views.policies import PolicyViewSet
from apps.api.views.queues import QueueViewSet
from apps.api.views.schedules import ScheduleViewSet
from apps.api.views.suggestions import DismissView, RestoreView, SuggestionsView
from apps.api.views.teams import TeamViewSet
from apps.api.views.usage import UsageCsvView, UsageView
from apps.api.views.users import TokenViewSet, UserViewSet
from apps.api.views.webhooks import WebhookViewSet
from apps.api.views.workers import WorkerViewSet
from apps.api.views.workflows import RunViewSet, WorkflowViewSet
from controlplane.core.parsing.errors import quote, suggest

router = SimpleRouter()
router.register("apps", AppViewSet, "api-app")
router.register("attempts", AttemptViewSet, "api-attempt")
router.register("audit", AuditViewSet, "api-audit")
router.register("django-tasks", DjangoTaskViewSet, "api-django-task")
router.register("failures", FailureViewSet, "api-failure")
router.register("jobs/actions", BulkActionViewSet, "api-bulk-action")
router.register("jobs", JobViewSet, "api-job")
router.register("notifications", NotificationViewSet, "api-notification")
router.register("policies", PolicyViewSet, "api-policy")
router.register("queues", QueueViewSet, "api-queue")
router.register("runs", RunViewSet, "api-run")
router.register("schedules", ScheduleViewSet, "api-schedule")
router.register("tokens", TokenViewSet, "api-token")
router.register("users", UserViewSet, "api-user")
router.register("teams", TeamViewSet, "api-team")
router.register("webhooks", WebhookViewSet, "api-webhook")
router.register("workers", WorkerViewSet, "api-worker")
router.register("workflows", WorkflowViewSet, "api-workflow")


class NoSuchRoute(APIView):
    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> NoReturn:
        first = kwargs["rest"].removeprefix("v1/").partition("/")[0]
        others = ("celery", "configuration", "status", "suggestions", "usage")
        known = [*(prefix for prefix, _, _ in router.registry), *others]
        hint = " See /api/docs/." if first in known else suggest(first, known)
        raise Http404(f"There is no route {quote(request.path)}.{hint}")


# Swagger UI has inline styles and icons. Its scripts stay under the same policy as ours.
_for_swagger = csp_update({"style-src": ["'self'", "'unsafe-inline'"], "img-src": ["'self'", "data:"]})

urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("api/v1/celery/hand-back/", HandBackView.as_view()),
    path("api/v1/configuration/", ConfigurationView.as_view()),
    path("api/v1/status/", StatusView.as_view()),
    path("api/v1/suggestions/", SuggestionsView.as_view()),
    path("api/v1/suggestions/dismiss/", DismissView.as_view()),
    path("api/v1/suggestions/restore/", RestoreView.as_view()),
    path("api/v1/usage/", UsageView.as_view()),
    path("api/v1/usage/csv/", UsageCsvView.as_view()),
    re_path(r"^metrics/?$", MetricsView.as_view()),
    path("api/schema/", SchemaView.as_view(), name="schema"),
    path("api/docs/", _for_swagger(SpectacularSwaggerSplitView.as_view(url_name="schema")), name="api-docs"),
    re_path(r"^api/(?P<rest>[\s\S]*)$", NoSuchRoute.as_view()),
    re_path(r"^healthz/?$", health.healthz),
    re_path(r"^readyz/?$", health.readyz),
]
