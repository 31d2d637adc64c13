"""Keeps the message of `self.retry()` from the broker, so that it can be the same job's next attempt."""

import time
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from kombu.message import Message
from kombu.messaging import Producer
from kombu.serialization import dumps

from . import envelopes


class RetryCatcher:
    """It catches the message as it is published, so custom `apply_async` methods and signals have had their say."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self._publish: Callable[..., Any] = Producer.publish
        self._request: Any = None
        self._caught: tuple[Any, dict[str, Any]] | None = None

    def install(self) -> None:
        self._publish = Producer.publish  # the project may have wrapped it

        def publish(producer: Any, body: Any, *arguments: Any, **options: Any) -> Any:
            if arguments or not self._is_retry(_fields(body, options)):
                return self._publish(producer, body, *arguments, **options)
            dumps(body, options.get("serializer"))  # so that it fails where it would today
            self._caught = body, options
            return None

        Producer.publish = publish  # type: ignore[method-assign, assignment]

    def begin(self, request: Any) -> None:
        self._request, self._caught = request, None

    def take(self, retry: Any) -> dict[str, Any] | None:
        """The `envelope`, wait, queue and expiry of the next attempt, if the task has published one."""
        if self._caught is None:
            return None
        (body, options), self._caught = self._caught, None
        content_type, encoding, data = dumps(body, options.get("serializer"))
        earlier, fields = self._request.message, _fields(body, options)
        properties = earlier.properties | {name: options[name] for name in ("reply_to", "priority") if name in options}
        queue = self._queue_for(retry.sig.options if retry.sig else {}, earlier.delivery_info)
        moves = queue and queue != earlier.delivery_info.get("routing_key")
        route = {"exchange": "", "routing_key": queue} if moves else earlier.delivery_info
        message = Message(data, None, content_type, encoding, route, properties, dict(options.get("headers") or {}))
        before, expires = (
            envelopes.unix_time(given, self._app.timezone) if (given := each.get("expires")) else None
            for each in (self._request.request_dict, fields)
        )
        return {
            "expiry": {"has_new_expiry": True, "expires": expires} if expires != before else {},
            "envelope": envelopes.pack(message, fields),
            "after": _wait(retry.when, self._app.timezone),
            "queue": queue if moves else "",
        }

    def end(self) -> None:
        """A task that goes on after `retry`, as with `throw=False`, has asked for a second run, and gets it."""
        self._request, caught, self._caught = None, self._caught, None
        if caught:
            with self._app.producer_or_acquire() as producer:
                self._publish(producer, caught[0], **caught[1])

    def _queue_for(self, options: Mapping[str, Any], earlier: Mapping[str, Any]) -> str:
        """The queue that a retry names, or else the project's queue that is bound by its new routing key."""
        key, exchange = options.get("routing_key"), options.get("exchange")
        if key and key != earlier.get("routing_key"):
            for queue in self._app.amqp.queues.values():
                if queue.routing_key == key and (not exchange or exchange in (queue.exchange, queue.exchange.name)):
                    return str(queue.name)
        return str(getattr(named := options.get("queue"), "name", named) or "")

    def _is_retry(self, fields: Mapping[str, Any]) -> bool:
        request = self._request
        if request is None or (fields.get("id"), fields.get("task")) != (request.id, request.type):
            return False
        return bool(fields.get("retries") == (request.request_dict.get("retries") or 0) + 1)


def _fields(body: Any, options: Mapping[str, Any]) -> Mapping[str, Any]:
    headers = options.get("headers") or {}
    return body if "task" not in headers and isinstance(body, Mapping) else headers


def _wait(when: Any, timezone: Any) -> float:
    """`when` is a countdown or an eta."""
    if not isinstance(when, datetime | str):
        return max(0, float(when or 0))
    return max(0, round(envelopes.unix_time(when, timezone) - time.time(), 3))
