from urllib.parse import urlencode

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from apps.accounts.actors import actor_of
from apps.accounts.models import Role
from apps.common.lookups import find
from apps.dashboard.views.common import selected, showing_refusals
from apps.failures import retries, services
from apps.failures.models import Cause
from controlplane.core.units import say_count


@require_safe
@login_required
def failure_list(request: HttpRequest) -> HttpResponse:
    selection, context = selected(request)
    actor = actor_of(request)
    context |= {
        "section": "failures",
        "summaries": services.summaries(selection),
        "most": services.MOST_LISTED,
        "may_retry": actor.has(Role.SUBMITTER),
        "may_edit": actor.has(Role.OPERATOR),
    }
    return render(request, "failures/list.html", context)


@require_POST
@login_required
def retry(request: HttpRequest, cause_id: str) -> HttpResponse:
    with showing_refusals(request):
        action = services.retry(actor_of(request), find(Cause.objects.all(), id=int(cause_id)), selected(request)[0])
        if not action.matched:
            messages.warning(request, "No job is left that this cause has failed.")
        elif action.finished_at:
            skipped = f" Skipped {action.skipped:,}: {action.first_refusal}" if action.skipped else ""
            messages.success(request, f"Retried {say_count(action.done, 'job')}.{skipped}")
        else:
            messages.success(request, f"Retrying {say_count(action.matched, 'job')}.")
    return redirect(f"{reverse('failures')}?{urlencode(request.GET)}")


@require_safe
@login_required
def retry_statistics(request: HttpRequest) -> HttpResponse:
    selection, context = selected(request)
    context |= {"section": "retries", "statistics": retries.statistics(selection), "last_row": retries.LAST_ROW}
    return render(request, "failures/retries.html", context)
