"""Checking the values that a scope wants to set."""

from collections.abc import Callable, Mapping
from typing import Any

from controlplane.core.parsing.errors import BadValue, FieldError, FieldErrors, Invalid
from controlplane.core.policy.keys import KEYS
from controlplane.core.policy.resolution import Layer, Policy


def read_values(
    given: Mapping[str, Any], inherited: Policy, check_queue: Callable[[str], None], own: Layer
) -> dict[str, Any]:
    """The stored form of keys that a scope wants to set, given what it inherits and has set already."""
    errors = FieldErrors()
    found = {}
    for name, value in given.items():
        if name not in KEYS and isinstance(value, dict) and (key := f"{name}.{next(iter(value), '')}") in KEYS:
            errors.add(name, f"Policy keys are not nested. Write each in full, as in {key}.", "unknown")
            continue
        if name not in KEYS:
            errors.unknown(name, KEYS, "policy key")
            continue
        with errors.at(name):
            found[name] = KEYS[name].read(value)
            if not (KEYS[name].fits(own.scope) or KEYS[name].is_for_queues):
                raise BadValue("A job has no say in this. Set it for its app or its queue.")
            if not KEYS[name].fits(own.scope):
                raise BadValue("It is about more than one job, so only global and queues may set it.")
            if name in own.values and own.values[name] == found[name]:
                continue
            if name in inherited.locks:
                held = KEYS[name].kind.write(inherited[name])
                raise Invalid(FieldError("", f"{inherited.locks[name]} locks it at {held}. Change it there.", "locked"))
            for queue in KEYS[name].kind.queues_in(found[name]):
                check_queue(queue)
    errors.raise_any()
    return found
