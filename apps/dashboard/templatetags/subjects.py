"""Links to the pages of queues and apps, and what those pages share with others."""

from datetime import datetime

from django import template
from django.forms.utils import flatatt
from django.template import RequestContext
from django.urls import reverse
from django.utils.html import format_html
from django.utils.text import Truncator

from apps.accounts.permissions import actor_of
from apps.catalog.models import AD_HOC
from apps.trends.queries import demo
from controlplane.core.histograms import format_estimate

register = template.Library()

_LONGEST_NAME = 60
_WITH_HISTORY = frozenset({"overview", "jobs", "failures", "retries", "queues", "apps", "usage", "suggestions"})


@register.simple_tag(takes_context=True)
def page_of(context: RequestContext, kind: str, name: str, link_id: str = "", look: str = "", row: int = 0) -> str:
    """A queue's or an app's name as a link, or as text where the reader may not open its page.

    A link needs an id to keep the focus through a refresh. In a table, that is made from `row`.
    """
    access, text = actor_of(context.request).access(), Truncator(name).chars(_LONGEST_NAME)
    is_closed = not access.has_queue(name) if kind == "queue" else name == AD_HOC and access.queues is not None
    if is_closed or not name:
        return format_html("{}", text)
    given = {"id": f"{kind}-of-{row}" if row else link_id, "class": look, "title": name if text != name else ""}
    attributes = flatatt({attribute: value for attribute, value in given.items() if value})
    return format_html('<a href="{}"{}>{}</a>', reverse(f"{kind}-page", args=[name]), attributes, text)


@register.simple_tag(takes_context=True)
def policy_of(context: RequestContext, scope: str) -> str:
    """A scope's name as a link, or as text if it is a queue that the reader may not see."""
    kind, _, name = scope.partition(":")
    if kind == "queue" and not actor_of(context.request).access().has_queue(name):
        return format_html("{}", scope)
    return format_html('<a href="{}">{}</a>', reverse("policy", args=[scope]), scope)


@register.simple_tag(takes_context=True)
def sees_no_queue(context: RequestContext) -> bool:
    return actor_of(context.request).access().queues == ()


@register.simple_tag(takes_context=True)
def demo_until(context: RequestContext) -> datetime | None:
    shows_history = context.get("section") in _WITH_HISTORY
    return demo.demo_until(actor_of(context.request).access()) if shows_history else None


@register.filter
def estimate(seconds: float | None) -> str:
    return "\N{EN DASH}" if seconds is None else format_estimate(seconds)
