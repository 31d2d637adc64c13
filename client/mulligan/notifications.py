"""Webhooks, and messages by e-mail, Slack, PagerDuty and others. They take the admin role."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

from mulligan.polling import poll
from mulligan.rest import route
from mulligan.types import Delivery, NewNotification, Notification, NotificationOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from mulligan.client import Client


class Notifications:
    """`client.notifications`. Iterate over it to list them."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def __iter__(self) -> Iterator[Notification]:
        return self._client.api.each("notifications/")

    def add(self, url: str, **options: Unpack[NotificationOptions]) -> NewNotification:
        """Only this answer has the URL, and a webhook's secret."""
        return cast(NewNotification, self._client.call("POST", "notifications/", {"url": url, **options}))

    def get(self, notification: int) -> Notification:
        return cast(Notification, self._client.call("GET", route("notifications", notification)))

    def change(self, notification: int, url: str | None = None, **options: Unpack[NotificationOptions]) -> Notification:
        body = {**options} if url is None else {"url": url, **options}
        return cast(Notification, self._client.call("PATCH", route("notifications", notification), body))

    def delete(self, notification: int) -> None:
        self._client.call("DELETE", route("notifications", notification))

    def deliveries(self, notification: int, page_size: int = 1000) -> Iterator[Delivery]:
        """Of the last 7 days, newest first."""
        return self._client.api.each(route("notifications", notification, "deliveries"), page_size=page_size)

    def conditions(self) -> Iterator[dict[str, Any]]:
        """Those that have begun and are not over."""
        return self._client.api.each("notifications/conditions/")

    def test(self, notification: int, timeout: float | None = 60) -> Delivery:
        """Send a test, and return it after its first try. Its `state` is `delivered`, or its `log` says why not."""
        sent: Delivery = self._client.call("POST", route("notifications", notification, "test"))

        def look() -> Delivery:
            return next(
                (each for each in self.deliveries(notification, 20) if each["message_id"] == sent["message_id"]), sent
            )

        return next(each for each in poll(look, timeout, "The test, which a scheduler must send,") if each["tries"])
