"""Questions to a result backend, which may be of any kind or none."""

from typing import Any

from celery import states
from celery.backends.base import DisabledBackend
from celery.backends.redis import RedisBackend
from celery.backends.rpc import RPCBackend
from kombu.exceptions import OperationalError
from kombu.utils import json

_LONGEST_ERROR = 64 * 1024
_RELEASE = "if redis.call('GET', KEYS[1]) ~= 'done' then redis.call('DEL', KEYS[1]) end"


def stored_state(backend: Any, task_id: str) -> str | None:
    """None for a backend that only the task's sender can read."""
    if isinstance(backend, DisabledBackend | RPCBackend):
        return None
    return str(backend.get_task_meta(task_id, cache=False)["status"])


def release_chord(backend: Any, request: Any) -> None:
    """Call it before a task that may have returned already returns to its chord again.

    In newer releases of Celery, the last part claims the chord for some seconds while it publishes the body. If it
    dies then, a second return within that time publishes nothing, and no later one comes. Should the claim's holder
    be alive after all, at worst the body is published twice, which makes one job.
    """
    if request.chord and request.group and isinstance(backend, RedisBackend):
        backend.client.eval(_RELEASE, 1, backend.get_key_for_group(request.group, ".c"))


def was_told(backend: Any, task_id: str, is_stored: bool, error: Exception) -> bool:
    """Whether an error during a failure's announcement came from the project's hooks, and not from an outage."""
    if isinstance(error, OperationalError):
        return False
    try:
        return stored_state(backend, task_id) in (None, *(states.READY_STATES if is_stored else states.ALL_STATES))
    except Exception:
        return False


def dump_error(backend: Any, error: BaseException) -> str:
    """As a JSON backend stores it, so that another process can raise it again. Empty if that cannot be done."""
    try:
        text = json.dumps(backend.prepare_exception(error, "json") | {"exc_message": _storable(error.args)})
    except Exception:
        return ""
    return text if len(text) <= _LONGEST_ERROR else ""


def _storable(arguments: tuple[Any, ...]) -> list[Any]:
    found = []
    for argument in arguments:
        try:
            found.append(json.loads(json.dumps(argument)))
        except Exception:
            found.append(repr(argument))
    return found


def load_error(backend: Any, text: str) -> BaseException | None:
    try:
        return backend.exception_to_python(json.loads(text)) if text else None
    except Exception:
        return None
