"""What failed attempts gave as the reason, in their own words."""

from collections.abc import Sequence

from apps.jobs.models import Attempt
from apps.jobs.queries import logs
from controlplane.core.failures import causes
from controlplane.core.outcomes import Outcome, first_line

_SEARCHED = 8 * 1024


def error_lines(attempts: Sequence[Attempt]) -> dict[int, str]:
    """By id: an exception's message, or else the error line of its log."""
    found = {attempt.pk: first_line(raised.message) for attempt in attempts if (raised := attempt.raised)}
    # After any other end, the last line is wherever the program happened to be.
    exited = [each for each in attempts if each.outcome in (Outcome.EXIT, Outcome.SIGNAL) and each.has_failed]
    tails = logs.final_tails(exited, _SEARCHED)
    return found | {
        attempt.pk: causes.error_line(attempt.outcome, attempt.detail, *tails[attempt.pk])
        for attempt in exited
        if attempt.pk in tails
    }
