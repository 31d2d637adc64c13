"""Public probes for load balancers, which may send anything as `Host`."""

from collections.abc import Callable

from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.views.decorators.http import require_safe

from apps.workers.models import Lease


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@require_safe
def readyz(request: HttpRequest) -> JsonResponse:
    """Ready means that a job can be accepted, which takes only the database."""
    try:
        scheduling = Lease.is_held(timezone.now())
    except (DatabaseError, InterfaceError):
        return JsonResponse({"status": "unavailable", "database": False}, status=503)
    return JsonResponse({"status": "ok", "database": True, "scheduler": scheduling})


def probe_at(path: str) -> Callable[[HttpRequest], HttpResponse] | None:
    return {"/healthz": healthz, "/readyz": readyz}.get(path.removesuffix("/"))
