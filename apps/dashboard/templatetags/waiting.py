from django import template

from apps.accounts.permissions import actor_of
from apps.dashboard.remedies import remedies
from apps.jobs.models import Job
from apps.jobs.queries.reasons import Blocker

register = template.Library()


@register.inclusion_tag("jobs/remedies.html", takes_context=True)
def remedy_links(context: template.Context, job: Job, blocker: Blocker | None, place: str = "") -> dict[str, object]:
    """`place` keeps their ids apart where a page shows a job twice."""
    return {"links": remedies(actor_of(context["request"]), job, blocker), "job": job, "place": place}
