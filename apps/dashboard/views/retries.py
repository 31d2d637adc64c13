import csv
import io
import re
from collections.abc import Iterator

from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from apps.dashboard.views.common import PAGE, number, selected
from apps.failures.models import Cause
from apps.failures.queries import decisions, retries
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
# Also after a separator that a spreadsheet in another language splits on.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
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
        "cause": cause and Cause.objects.filter(id=cause).first(),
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
    yield "\ufeff" + ",".join([*_HEADER, *_DECISION]) + "\r\n"  # the mark tells Excel that it is UTF-8
    before = 2**62
    while rows := list(attempts.filter(id__lt=before).values_list("id", "decision", *_COLUMNS)[:_EXPORTED_TOGETHER]):
        before, text = rows[-1][0], io.StringIO()
        for _, decision, ended_at, *cells in rows:
            csv.writer(text).writerow(map(_as_text, [ended_at.isoformat(), *cells, *map(decision.get, _DECISION)]))
        yield text.getvalue()


def _as_text(cell: object) -> object:
    return _FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell
