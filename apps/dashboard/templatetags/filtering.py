"""Keeps a page's filters through its forms and links."""

import re
from collections.abc import Collection

from django import template
from django.http import HttpRequest, QueryDict
from django.utils.html import format_html_join

from apps.monitoring.queries.unknown_names import UnknownName

register = template.Library()

_CURSORS = ("before", "after", "from")  # a new filter starts at the first page
_OF_HISTORY = ("window", "queue", "app", "version", "worker")
# The pages that take the same filters, and which.
_SHARED = {("failures", "retries"): _OF_HISTORY}


def _without(query: QueryDict, *names: str) -> QueryDict:
    kept = QueryDict(mutable=True)
    for name, values in query.lists():
        if name not in (*names, *_CURSORS) and any(values):
            kept.setlist(name, values)
    return kept


def _only(query: QueryDict, names: Collection[str]) -> QueryDict:
    return _without(query, *(name for name in query if name not in names))


@register.simple_tag(takes_context=True)
def other_filters(context: template.Context, *own: str) -> str:
    """For a form that has fields for `own`: the URL's other filters, as hidden fields."""
    kept = _without(context["request"].GET, *own)
    pairs = [(name, value) for name, values in kept.lists() for value in values]
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', pairs)


@register.inclusion_tag("filters/chips.html", takes_context=True)
def filter_chips(context: template.Context, *own: str) -> dict[str, object]:
    """Shows the filters for which the page has no field, each with a link that removes it."""
    request = context["request"]
    chips = [
        (name, ", ".join(values), _url(request, _without(request.GET, name)))
        for name, values in _without(request.GET, *own).lists()
    ]
    return {"chips": chips}


@register.simple_tag(takes_context=True)
def narrowed(context: template.Context, name: str, value: object) -> str:
    """This page's first, with one more filter."""
    query = _without(context["request"].GET)
    query[name] = str(value)
    return _url(context["request"], query)


@register.simple_tag(takes_context=True)
def carried(context: template.Context, route: str) -> str:
    """The query for a link to a sister page."""
    names = next((own for pages, own in _SHARED.items() if {route, context.get("section")} <= set(pages)), ())
    kept = _only(context["request"].GET, names)
    return f"?{kept.urlencode()}" if kept else ""


@register.simple_tag(takes_context=True)
def history_filters(context: template.Context, window: str = "", kind: str = "", name: str = "") -> QueryDict:
    """What a list of causes is limited to: by the URL, or by the page's own window and its queue or app."""
    query = _only(context["request"].GET, () if window else _OF_HISTORY)
    query.update({key: value for key, value in (("window", window), (kind, name)) if value})
    return query


@register.simple_tag(takes_context=True)
def corrected(context: template.Context, unknown: UnknownName) -> str:
    """This page, with the name that was meant."""
    query = _without(context["request"].GET)
    given = re.compile(rf'(?<![^\s,:"]){re.escape(unknown.given)}(?![^\s,"])')
    texts = query.getlist(unknown.parameter)
    query.setlist(unknown.parameter, [given.sub(lambda _: unknown.meant, text) for text in texts])
    return _url(context["request"], query)


def _url(request: HttpRequest, query: QueryDict) -> str:
    return f"{request.path}?{query.urlencode()}".removesuffix("?")
