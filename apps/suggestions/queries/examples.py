"""One failure of each cause, on which to try a rule."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from apps.failures.models import Cause
from apps.failures.queries.causes import conditions_for
from apps.jobs.models import Attempt
from apps.jobs.queries import logs
from apps.jobs.queries.evidence import Evidence
from controlplane.core.suggestions.history import CauseExample

_MOST_CAUSES = 60
_OUTPUT_READ = 16 * 1024


def read_examples(
    attempts: Mapping[int, int], uncured: Collection[int], cured: Collection[int]
) -> dict[int, CauseExample]:
    """`attempts` has an attempt's id for each cause. Output is read only if some cause may get a rule."""
    wanted = [attempts[cause] for cause in [*uncured, *sorted(cured)][:_MOST_CAUSES]]
    found = list(Attempt.objects.filter(id__in=wanted).select_related("cause"))
    tails, evidence = logs.tails(found if uncured else [], _OUTPUT_READ), Evidence(())
    examples = {}
    for attempt in found:
        if cause := attempt.cause:
            failure = replace(evidence.ending(attempt), output=tails.get(attempt.pk, ()), is_probe=False)
            conditions = conditions_for(cause, failure.output) if cause.pk in uncured else {}
            examples[cause.pk] = CauseExample(_label(cause), failure, conditions)
    return examples


def _label(cause: Cause) -> str:
    return cause.line if cause.exception else ": ".join(filter(None, (cause.ending, cause.line)))
