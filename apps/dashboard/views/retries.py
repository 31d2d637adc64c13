from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.dashboard import retry_csv
from apps.dashboard.views.common import PAGE, number, selected
from apps.failures.queries import decisions, retries
from apps.failures.queries.causes import count_failures, visible_causes
from apps.history.models import LAST_RETRY


@require_safe
@login_required
def retry_history(request: HttpRequest) -> HttpResponse:
    (selection, context), cause = selected(request), number(request, "cause")
    rows = (
        decisions.decided(selection, cause).select_related("job").defer("terms", "spent", "job__params", "job__policy")
    )
    page = decisions.page_of(rows, request.GET.get("before", ""), PAGE + 1)
    context |= {
        "section": "retries",
        "statistics": retries.statistics(selection),
        "since": selection.start,
        "failed_attempts": count_failures(selection, cause),
        "last_row": LAST_RETRY,
        "waiting": decisions.waiting(selection, cause),
        "cause": cause and visible_causes(actor_of(request)).filter(id=cause).first(),
        "attempts": page[:PAGE],
        "older": decisions.cursor_of(page[PAGE - 1]) if page[PAGE:] else None,
    }
    return render(request, "failures/retries.html", context)


@require_safe
@login_required
def export(request: HttpRequest) -> HttpResponse | StreamingHttpResponse:
    selection, context = selected(request)
    if errors := context.get("errors"):
        return HttpResponse("\n".join(map(str, errors)), "text/plain; charset=utf-8", status=400)
    headers = {"Content-Disposition": 'attachment; filename="retries.csv"'}
    lines = retry_csv.lines(decisions.decided(selection, number(request, "cause")))
    return StreamingHttpResponse(lines, content_type="text/csv; charset=utf-8", headers=headers)
