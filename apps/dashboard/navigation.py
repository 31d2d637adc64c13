"""The links at the top of every page: one for each group, and below them the pages of the present group."""

from collections.abc import Sequence
from typing import NamedTuple

from apps.accounts.models import Role


class Entry(NamedTuple):
    route: str  # its view gives this as `section`
    label: str
    roles: Sequence[str] = Role.values


class Link(NamedTuple):
    route: str
    label: str
    is_current: bool


# A group's link leads to its first page, which everyone may open.
GROUPS = {
    "Overview": [Entry("overview", "Overview")],
    "Jobs": [Entry("jobs", "Jobs"), Entry("workflows", "Workflows"), Entry("schedules", "Schedules")],
    "Failures": [Entry("failures", "Causes"), Entry("retries", "Retries")],
    "Cluster": [Entry("queues", "Queues"), Entry("workers", "Workers"), Entry("usage", "Usage")],
    "Apps": [Entry("apps", "Apps")],
    "Policies": [Entry("policies", "Policies"), Entry("suggestions", "Suggestions")],
    "Settings": [
        Entry("tokens", "Tokens"),
        Entry("teams", "Teams"),
        Entry("users", "Users", [Role.ADMIN]),
        Entry("notifications", "Notifications", [Role.ADMIN]),
        Entry("audit", "Audit"),
        Entry("api-docs", "API"),
        Entry("admin:index", "Admin", [Role.OPERATOR, Role.ADMIN]),
    ],
}


def links(section: str, role: str) -> dict[str, list[Link]]:
    present = next((entries for entries in GROUPS.values() if any(each.route == section for each in entries)), [])
    pages = [Link(each.route, each.label, each.route == section) for each in present if role in each.roles]
    groups = [Link(entries[0].route, label, entries is present) for label, entries in GROUPS.items()]
    return {"groups": groups, "pages": pages if len(pages) > 1 else []}
