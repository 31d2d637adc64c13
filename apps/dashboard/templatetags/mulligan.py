import json
from collections.abc import Iterable
from datetime import UTC, datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html

from apps.audit.queries import changes_in
from apps.dashboard import navigation
from apps.dashboard.forms.fields import has_lines
from apps.dashboard.timeline import state_of
from apps.jobs.models import Job
from controlplane.core.outcomes import first_line
from controlplane.core.parsing import units

register = template.Library()
register.simple_tag(navigation.links, name="navigation")
register.filter("attempt_state", state_of)
register.filter("changes", changes_in)
register.filter("first_line", first_line)
register.filter("has_lines", has_lines)
register.filter("hours", units.format_hours)
register.filter("size", units.format_size)


@register.filter
def thousands(count: int) -> str:
    return f"{count:,}"


@register.filter
def when(moment: datetime | None) -> str:
    """Relative. A script adds the exact local time, for hover."""
    if moment is None:
        return ""
    seconds = (moment - timezone.now()).total_seconds()
    amount = " ".join(units.format_duration(round(abs(seconds))).split()[:2])
    text = "now" if abs(seconds) < 1 else f"in {amount}" if seconds > 0 else f"{amount} ago"
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(timespec="milliseconds"), text)


@register.filter
def clock_time(moment: datetime) -> str:
    """To the second, to compare with other systems' logs. The date is given unless it is today's."""
    moment, today = moment.astimezone(UTC), timezone.now().astimezone(UTC).date()
    text = f"{moment:%H:%M:%S} UTC" if moment.date() == today else f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(timespec="milliseconds"), text)


@register.filter
def until(start: datetime | None, end: datetime | None) -> str:
    """The time from `start` to `end`, or to now."""
    return units.format_duration(max(0, ((end or timezone.now()) - start).total_seconds())) if start else ""


@register.filter
def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


@register.filter
def assignments(params: dict[str, object]) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in params.items())


@register.simple_tag
def state(name: str, label: str = "") -> str:
    return format_html('<span class="state {}">{}</span>', name, label or name)


@register.simple_tag
def job_state(job: Job) -> str:
    return state(job.state, f"{job.state}, stopping" if job.is_stopping else "")


@register.filter
def duration(seconds: float) -> str:
    return units.format_duration(abs(seconds))


@register.filter
def count_of(count: int, nouns: str) -> str:
    """As in {{ n|count_of:"success,successes" }}; the plural may be left out."""
    return units.format_count(count, *nouns.split(","))


@register.inclusion_tag("sparkline.html")
def sparkline(counts: list[int], marked: Iterable[int] = ()) -> dict[str, object]:
    heights = [count and max(8, round(100 * count / max(counts))) for count in counts]
    bars = [(position * 4, 100 - height, height) for position, height in enumerate(heights) if height]
    return {"bars": bars, "marks": [position * 4 for position in sorted(marked)]}


@register.filter
def pairs(mapping: dict[str, object]) -> list[tuple[str, object]]:
    """`.items` would find a key of that name first."""
    return sorted(mapping.items())


@register.filter
def at(mapping: dict[object, object], key: object) -> object:
    return mapping.get(key)
