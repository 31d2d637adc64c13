"""The retry history as a spreadsheet."""

from collections.abc import Callable, Iterator

from django.db.models import F, QuerySet

from apps.common.spreadsheets import UTF8_MARK, as_csv
from apps.failures.queries import decisions
from apps.jobs.models import Attempt

_TOGETHER = 2000
_READ = (
    *("ended_at", "job", "app", "queue", "task", "task_index", "number", "worker", "outcome", "exit_code"),
    *("signal", "decision", "exception", "round", "generation"),
)
_COLUMNS: dict[str, Callable[[Attempt], object]] = {
    "ended_at": lambda attempt: attempt.ended_at and attempt.ended_at.isoformat(),
    "job": lambda attempt: attempt.job_id,
    "name": lambda attempt: vars(attempt)["job_name"],
    "app": lambda attempt: attempt.app,
    "queue": lambda attempt: attempt.queue,
    "task": lambda attempt: attempt.task_index,
    "attempt": lambda attempt: attempt.number,
    "worker": lambda attempt: attempt.worker,
    "outcome": lambda attempt: attempt.outcome,
    "exit_code": lambda attempt: attempt.exit_code,
    "signal": lambda attempt: attempt.signal,
    "cause": lambda attempt: vars(attempt)["cause_line"],
    "action": lambda attempt: attempt.decision["action"],
    "delay": lambda attempt: attempt.decision["delay"],
    "rule": lambda attempt: attempt.decision.get("rule"),
    "reason": lambda attempt: attempt.decision["reason"],
    "counts_as": lambda attempt: attempt.counts_as,
    "waited": lambda attempt: attempt.served and attempt.served.waited,
    "afterwards": lambda attempt: attempt.aftermath,
    "matched_line": lambda attempt: attempt.decision.get("matched_line"),
}


def lines(attempts: QuerySet[Attempt]) -> Iterator[str]:
    """`attempts` are those of `decisions.decided`."""
    yield UTF8_MARK + as_csv([list(_COLUMNS)])
    rows = attempts.defer(None).only(*_READ).annotate(job_name=F("job__name"), cause_line=F("cause__line"))
    cursor = ""
    while page := decisions.page_of(rows, cursor, _TOGETHER):
        cursor = decisions.cursor_of(page[-1])
        yield as_csv([cell(attempt) for cell in _COLUMNS.values()] for attempt in page)
