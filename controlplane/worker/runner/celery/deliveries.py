"""Describes a broker's message for the scheduler, as the fields of a `Delivery`."""

import hashlib
from collections.abc import Mapping
from typing import Any

from celery.utils.saferepr import saferepr
from kombu.message import Message
from kombu.serialization import prepare_accept_content

from ..handler import Fields
from . import envelopes
from .sources import Taken

_LONGEST_REPR = 2000
_HIGHEST_PRIORITY = 255


class Describer:
    def __init__(self, app: Any, driver: str, largest: int) -> None:
        self._app, self._largest, self._accept = app, largest, prepare_accept_content(app.conf.accept_content)
        self._is_redis = driver == "redis"

    def describe(self, taken: Taken) -> Fields:
        """It never raises, or one odd message would hold up its whole queue."""
        try:
            return self._describe(taken)
        except Exception:
            return self._describe(taken._replace(message=Message(taken.message.body)))

    def _describe(self, taken: Taken) -> Fields:
        message, fields, delivery = taken.message, dict[str, Any](), dict[str, Any]()
        message.accept = self._accept
        try:
            fields = dict(envelopes.fields_of(message))
            delivery = self._read(message, fields)
        except Exception as error:
            why = (
                str(error) if isinstance(error, _Unreadable) else f"It is not a Celery task's message ({error!r:.200})."
            )
            delivery = {"unreadable": why}
        if len(envelope := envelopes.pack(message, fields)) > self._largest:
            delivery["unreadable"] = (
                f"It takes {len(envelope):,} bytes to store, and the limit is {self._largest // 2**20} MiB."
            )
            envelope = envelopes.pack(message, fields, with_body=False)
        identity = repr([fields.get(name) for name in ("id", "task", "retries", "replaced_task_nesting")])
        return delivery | {
            "id": _text(fields.get("id")),
            "task": _text(fields.get("task")),
            "queue": taken.queue,
            "envelope": envelope,
            "digest": hashlib.blake2b(identity.encode() + envelopes.as_bytes(message.body), digest_size=16).hexdigest(),
            "tag": _text(message.delivery_tag) if self._is_redis else "",
            "is_redelivered": bool(message.delivery_info.get("redelivered")),
        }

    def _read(self, message: Any, fields: Mapping[str, Any]) -> Fields:
        if not (isinstance(fields.get("task"), str) and fields.get("id")):
            raise _Unreadable("It has no task's name or no id.")
        if message.errors:
            raise _Unreadable(f"Its body cannot be unpacked ({message.errors[0][1]!r:.200}).")
        if self._accept is not None and message.content_type not in self._accept:
            raise _Unreadable(f"Its content type, {message.content_type}, is not in the project's accept_content.")
        priority = message.properties.get("priority")
        priority = min(max(0, priority), _HIGHEST_PRIORITY) if isinstance(priority, int) else 0
        return {
            **{name: _text(fields.get(name)) for name in ("parent_id", "root_id", "shadow")},
            "args_repr": _shown(fields, "args"),
            "kwargs_repr": _shown(fields, "kwargs"),
            "priority": -priority if self._is_redis else priority,  # on Redis, 0 goes first
            "eta": self._time(fields, "eta"),
            "expires": self._time(fields, "expires"),
        }

    def _time(self, fields: Mapping[str, Any], name: str) -> float | None:
        if not (given := fields.get(name)):
            return None
        try:
            return envelopes.unix_time(given, self._app.timezone)
        except (ValueError, TypeError, OverflowError, AttributeError):
            raise _Unreadable(f"Its {name}, {given!r:.100}, is not a time.") from None


class _Unreadable(Exception):
    pass


def _text(value: object) -> str:
    return "" if value is None else str(value)[:1000]


def _shown(fields: Mapping[str, Any], name: str) -> str:
    """The sender's own repr, which may hide secrets. Protocol 1 has none."""
    return str(fields.get(f"{name}repr") or (saferepr(fields[name]) if name in fields else ""))[:_LONGEST_REPR]
