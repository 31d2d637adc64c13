"""Where the page of each kind of thing is."""

from collections.abc import Iterable

from django.urls import reverse

from apps.dashboard.confirmation import Link

_PAGES = {"app": "app-page", "queue": "queue-page"}  # the other routes are named as their kind is


def to(kind: str, key: object, text: str = "") -> Link:
    return Link(text or f"{kind.capitalize()} {key}", reverse(_PAGES.get(kind, kind), args=[key]))


def to_each(kind: str, keys: Iterable[object]) -> list[Link]:
    return [to(kind, key, str(key)) for key in keys]


def to_jobs(text: str, **filters: object) -> Link:
    return Link(text, reverse("jobs", query=filters))
