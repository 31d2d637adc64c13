from urllib.parse import urlencode

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.models import Role
from apps.accounts.permissions import actor_of
from apps.common.lookups import find
from apps.dashboard.views.common import report_action, selected, showing_refusals
from apps.failures import services
from apps.failures.models import Cause
from apps.failures.queries import causes


@require_safe
@login_required
def failure_list(request: HttpRequest) -> HttpResponse:
    selection, context = selected(request)
    actor = actor_of(request)
    context |= {
        "section": "failures",
        "summaries": causes.summaries(selection),
        "most": causes.MOST_LISTED,
        "may_retry": actor.has(Role.SUBMITTER),
        "may_edit": actor.has(Role.OPERATOR),
    }
    return render(request, "failures/list.html", context)


@require_POST
@login_required
def retry(request: HttpRequest, cause_id: str) -> HttpResponse:
    with showing_refusals(request):
        cause = find(Cause.objects.all(), id=int(cause_id))
        options = {"latest": "latest" in request.POST}
        report_action(request, services.retry(actor_of(request), cause, selected(request)[0], options))
    return redirect(f"{reverse('failures')}?{urlencode(request.GET)}")
