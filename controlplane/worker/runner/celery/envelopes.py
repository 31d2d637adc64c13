"""A broker's message as text that can be stored, and as the request that Celery's tracer takes."""

import base64
from collections.abc import Mapping
from typing import Any

from celery.utils.time import maybe_iso8601, maybe_make_aware
from celery.worker.request import Request
from celery.worker.strategy import hybrid_to_proto2, proto1_to_proto2
from kombu.message import Message
from kombu.serialization import prepare_accept_content
from kombu.utils import json

_OF_THE_TRANSPORT = ("delivery_info", "delivery_tag", "body_encoding", "application_headers")


def pack(message: Any, fields: Mapping[str, Any], with_body: bool = True) -> str:
    """`fields` are those of `fields_of`."""
    body = message.body if with_body else b""
    limits = fields.get("timelimit")
    are_limits = isinstance(limits, list | tuple) and len(limits) == 2
    envelope = {
        # kombu has decompressed the body.
        "headers": {name: value for name, value in (message.headers or {}).items() if name != "compression"},
        "properties": {name: value for name, value in message.properties.items() if name not in _OF_THE_TRANSPORT},
        "delivery_info": {name: message.delivery_info.get(name) for name in ("exchange", "routing_key")},
        "content_type": message.content_type,
        "content_encoding": message.content_encoding,
        "body": base64.b64encode(as_bytes(body)).decode(),
        "time_limits": [_seconds(limit) for limit in limits] if limits and are_limits else [None, None],
    }
    return str(json.dumps(envelope))


def unix_time(given: Any, timezone: Any) -> float:
    """Of an eta or an expiry, as Celery's worker reads it."""
    return float(maybe_make_aware(maybe_iso8601(given), timezone).timestamp())


def as_bytes(body: bytes | str | None) -> bytes:
    return body.encode(errors="surrogatepass") if isinstance(body, str) else bytes(body or b"")


def _seconds(limit: object) -> float | None:
    return limit if isinstance(limit, int | float) and not isinstance(limit, bool) and 0 < limit < 2**40 else None


def unpack(app: Any, envelope: str) -> Any:
    parts = json.loads(envelope)
    del parts["time_limits"]
    return Message(
        **parts | {"body": base64.b64decode(parts["body"])}, accept=prepare_accept_content(app.conf.accept_content)
    )


def fields_of(message: Any) -> Mapping[str, Any]:
    """The task's name, id and so on. Protocol 2 has them in the headers, and protocol 1 in the body."""
    fields: Mapping[str, Any] = message.headers if "task" in (message.headers or ()) else message.decode()
    return fields


def request_for(worker: Any, message: Any, task: Any) -> Any:
    """It decodes the body."""
    body, headers, utc = message.payload, message.headers, worker.app.uses_utc_timezone()
    if isinstance(body, Mapping):
        body, headers, _, utc = (hybrid_to_proto2 if "args" in body else proto1_to_proto2)(message, body)
    request = Request(
        message, hostname=worker.hostname, app=worker.app, task=task, body=body, headers=headers, decoded=True, utc=utc
    )
    request.request_dict.update(body[2] or {}, is_eager=False)
    return request
