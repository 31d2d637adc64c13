"""The usage report, for REST and the page alike."""

from collections.abc import Mapping
from typing import Any

from django.http import HttpResponse
from django.utils import timezone

from apps.accounts.permissions import Actor
from apps.common.spreadsheets import UTF8_MARK, as_csv
from apps.usage.queries import Amounts, total, usage_by
from apps.usage.serializers import read_query, rounded


def report(actor: Actor, query: Mapping[str, str]) -> dict[str, Any]:
    by, scope = read_query(actor, query, now := timezone.now())
    found = usage_by(by, scope, now)
    rows = [dict(zip(by, key, strict=True)) | rounded(amounts) for key, amounts in found.items()]
    window = {"since": scope.since, "until": scope.until}
    return window | {"by": by, "total": rounded(total(found.values())), "results": rows}


def download(actor: Actor, query: Mapping[str, str]) -> HttpResponse:
    found = report(actor, query)
    window = [f"{found[end]:%Y-%m-%dT%H:%M:%SZ}" for end in ("since", "until")]
    rows = [["since", "until", *found["by"], *Amounts._fields], *([*window, *row.values()] for row in found["results"])]
    headers = {"Content-Disposition": 'attachment; filename="usage.csv"'}
    return HttpResponse(UTF8_MARK + as_csv(rows), "text/csv; charset=utf-8", headers=headers)
