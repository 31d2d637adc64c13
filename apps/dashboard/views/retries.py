from collections.abc import Iterator

from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.accounts.permissions import actor_of
from apps.common.spreadsheets import UTF8_MARK, as_csv
from apps.dashboard.views.common import PAGE, number, selected
from apps.failures.queries import decisions, retries
from apps.failures.queries.causes import visible_causes
from apps.history.models import LAST_RETRY
from apps.jobs.models import Attempt

_COLUMNS = (
    *("ended_at", "job_id", "job__name", "app", "queue", "task_index", "number", "worker", "outcome", "exit_code"),
    *("signal", "cause__line"),
)
_DECISION = ("action", "delay", "rule", "reason")
_HEADER = (
    "ended_at",
    "job",
    "name",
    "app",
    "queue",
    "task",
    "attempt",
    "worker",
    "outcome",
    "exit_code",
    "signal",
    "cause",
)
_EXPORTED_TOGETHER = 2000


@require_safe
@login_required
def retry_history(request: HttpRequest) -> HttpResponse:
    (selection, context), cause = selected(request), number(request, "cause")
    rows = decisions.decided(selection, cause).filter(id__lt=number(request, "before") or 2**62)
    page = list(rows.select_related("job").defer("terms", "spent", "job__params", "job__policy")[: PAGE + 1])
    context |= {
        "section": "retries",
        "statistics": retries.statistics(selection),
        "last_row": LAST_RETRY,
        "waiting": decisions.waiting(selection, cause),
        "cause": cause and visible_causes(actor_of(request)).filter(id=cause).first(),
        "attempts": page[:PAGE],
        "older": page[PAGE - 1].pk if page[PAGE:] else None,
    }
    return render(request, "failures/retries.html", context)


@require_safe
@login_required
def export(request: HttpRequest) -> HttpResponse | StreamingHttpResponse:
    selection, context = selected(request)
    if errors := context.get("errors"):
        return HttpResponse("\n".join(map(str, errors)), "text/plain; charset=utf-8", status=400)
    headers = {"Content-Disposition": 'attachment; filename="retries.csv"'}
    lines = _lines(decisions.decided(selection, number(request, "cause")))
    return StreamingHttpResponse(lines, content_type="text/csv; charset=utf-8", headers=headers)


def _lines(attempts: QuerySet[Attempt]) -> Iterator[str]:
    yield UTF8_MARK + as_csv([[*_HEADER, *_DECISION]])
    before = 2**62
    while rows := list(attempts.filter(id__lt=before).values_list("id", "decision", *_COLUMNS)[:_EXPORTED_TOGETHER]):
        before = rows[-1][0]
        yield as_csv([at.isoformat(), *cells, *map(decision.get, _DECISION)] for _, decision, at, *cells in rows)
