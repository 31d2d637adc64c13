"""What a policy edit would do that no rollback undoes, and whether someone has agreed to that."""

from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from apps.configuration.services.policies import ScopePolicy
from apps.configuration.services.preview import rehearsal
from apps.dashboard import confirmation
from apps.dashboard.confirmation import Effect, Link
from apps.jobs.models import Job
from controlplane.core.parsing.units import format_count

_DRIFT = 1.1  # on a busy cluster, the counts never stand still


@dataclass(frozen=True, slots=True)
class Harm:
    effects: list[Effect]
    counts: tuple[int, ...]
    edit: object

    def answer(self, request: HttpRequest, counts: str = "") -> str:
        """What a yes sends. It holds the counts that were shown."""
        counts = counts or ",".join(map(str, self.counts))
        return f"{counts}:{confirmation.token(request, self.edit, counts)}"

    def is_accepted(self, request: HttpRequest) -> bool:
        """For these very values, and for not much more than was shown."""
        given = request.POST.get(confirmation.FIELD, "")
        shown = given.partition(":")[0]
        return constant_time_compare(given, self.answer(request, shown)) and all(
            count <= int(limit) * _DRIFT for count, limit in zip(self.counts, shown.split(","), strict=True)
        )


def harm_of(before: ScopePolicy, after: ScopePolicy) -> Harm | None:
    found = rehearsal(before, after, timezone.now())
    more = " or more" if found.sampled else ""
    effects = []
    if found.jobs_failing:
        tasks = format_count(found.tasks_ending, "unfinished task")
        text = f"{format_count(found.jobs_failing, 'job')}{more} will fail at once, which ends {tasks}."
        effects.append(Effect(text, _links(found.failing)))
    if found.other_tasks_failing:
        text = f"{format_count(found.other_tasks_failing, 'waiting task')}{more} will fail, in jobs that go on."
        effects.append(Effect(text, _links(found.weakened)))
    if found.tasks_succeeding:
        text = f"{format_count(found.tasks_succeeding, 'waiting task')}{more} will count as a success, with no retry."
        effects.append(Effect(text, _links(found.succeeding)))
    if found.jobs_deleted:
        effects.append(Effect(f"{format_count(found.jobs_deleted, 'finished job')} will be deleted, with all logs."))
    counts = (
        found.jobs_failing,
        found.tasks_ending,
        found.other_tasks_failing,
        found.tasks_succeeding,
        found.jobs_deleted,
    )
    return Harm(effects, counts, (before.scope.name, before.revision, after.snapshot)) if effects else None


def _links(ids: list[int]) -> list[Link]:
    jobs = Job.objects.filter(id__in=ids).order_by("id").values_list("id", "name", "app")
    return [Link(f"{name or app} #{pk}", reverse("job", args=[pk])) for pk, name, app in jobs]
