"""Changes of policy that recent history supports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypedDict, cast

from mulligan.types import Policy

if TYPE_CHECKING:
    from mulligan.client import Client

_MOST_REQUESTS = 1000


class Fact(TypedDict):
    text: str
    jobs: list[int]


class Suggestion(TypedDict):
    id: str
    kind: str
    queue: str
    app: str
    cause: int | None
    title: str
    summary: str
    evidence: list[Fact]
    uncertainty: str
    figures: dict[str, float]
    since: str
    is_sampled: bool
    scope: str
    revision: int
    change: dict[str, Any]
    also_reaches: list[dict[str, str]]
    may_edit: bool
    editor: str
    dismissal: dict[str, str] | None


class Suggestions:
    """`client.suggestions`. Iterate over it to list them."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def __iter__(self) -> Iterator[Suggestion]:
        return iter(self.find())

    def find(self, queue: str = "", app: str = "", dismissed: bool = False) -> list[Suggestion]:
        """With `dismissed`, those too. It asks until the server has read every app's history."""
        for _ in range(_MOST_REQUESTS):
            found = self._client.call("GET", "suggestions/", params={"queue": queue, "app": app})
            if not found["unexamined"]:
                break
        return cast("list[Suggestion]", found["results"] + (found["dismissed"] if dismissed else []))

    def apply(self, suggestion: Suggestion) -> Policy:
        """It is refused if the scope's policy has been saved since the suggestion was read."""
        return self._client.set_policy(suggestion["scope"], **suggestion["change"], revision=suggestion["revision"])

    def dismiss(self, suggestion: Suggestion) -> None:
        """Hide it from everyone for 30 days."""
        self._client.call("POST", "suggestions/dismiss/", _topic(suggestion))

    def restore(self, suggestion: Suggestion) -> None:
        self._client.call("POST", "suggestions/restore/", _topic(suggestion))


def _topic(suggestion: Suggestion) -> dict[str, object]:
    return {"scope": suggestion["scope"], "kind": suggestion["kind"], "cause": suggestion["cause"]}
