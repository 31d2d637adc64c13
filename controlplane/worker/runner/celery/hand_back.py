"""Publishes stored messages to the project's broker again, for `mulligan celery hand-back`."""

from typing import Any

from kombu.messaging import Producer
from kombu.serialization import dumps, registry

from . import envelopes

# The others are the transport's own, or are given apart. `expiration` would count from now.
_KEPT = ("correlation_id", "reply_to", "delivery_mode", "message_id", "app_id", "type")
_HIGHEST_PRIORITY = 255


def queue_names(app: Any, messages: list[dict[str, Any]]) -> list[str]:
    """The project's own names, among which are those of these messages' queues."""
    routes = (envelopes.unpack(app, message["envelope"]).delivery_info.get("routing_key") for message in messages)
    return [*filter(None, routes), *(queue.name for queue in app.amqp.queues.values())]


def publish(app: Any, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """The jobs that the broker now has, those that cannot be published, and the error that stopped it, if any."""
    done: dict[str, Any] = {"published": [], "refused": [], "error": ""}
    # RabbitMQ must have a message before its job ends.
    options = app.conf.broker_transport_options | {"confirm_publish": True}
    try:
        with app.connection_for_write(transport_options=options) as connection:
            connection.ensure_connection(max_retries=2)
            producer, is_redis = Producer(connection), connection.transport.driver_type == "redis"
            for message in messages:
                try:
                    arguments = _arguments(app, message, is_redis)
                except Exception as error:
                    done["refused"].append([message["job"], f"{error!r:.200}"])
                    continue
                producer.publish(**arguments)
                done["published"].append(message["job"])
    except Exception as error:
        done["error"] = f"{type(error).__name__}: {error}"
    return done


def _arguments(app: Any, given: dict[str, Any], is_redis: bool) -> dict[str, Any]:
    message = envelopes.unpack(app, given["envelope"])
    try:
        queue = app.amqp.queues[given["queue"]]
    except KeyError:
        raise LookupError(f"task_queues has no {given['queue']}, and task_create_missing_queues is off") from None
    # After a retry by hand, the message's expiry holds no longer.
    changes = {"eta": given["eta"]} | ({"expires": None} if given["round"] else {})
    body, headers = message.body, dict(message.headers)
    if "task" in headers:
        headers |= changes
    else:  # protocol 1
        *_, body = dumps(message.decode() | changes | {"utc": True}, registry.type_to_name[message.content_type])
    priority = -given["priority"] if is_redis else given["priority"]  # on Redis, 0 goes first
    return {name: message.properties[name] for name in _KEPT if name in message.properties} | {
        "body": body,
        "headers": headers,
        "content_type": message.content_type,
        "content_encoding": message.content_encoding,
        "priority": min(max(0, priority), _HIGHEST_PRIORITY),
        # Straight to its queue. Its exchange may have delivered copies to others, which have them already.
        "exchange": "",
        "routing_key": queue.name,
        "declare": [queue],
    }


def visibility_timeout(app: Any, _: object) -> float | None:
    """After this, the broker gives a message that a worker still holds to another one."""
    with app.connection_for_read() as connection:
        usual = {"redis": 3600, "sqs": 1800}.get(connection.transport.driver_type)
        return usual and float(connection.transport_options.get("visibility_timeout", usual))


COMMANDS = {command.__name__: command for command in (queue_names, publish, visibility_timeout)}
