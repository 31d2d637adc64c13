"""Sentences on the changed keys whose effect a preview cannot count, so that it never says "nothing" of them."""

from controlplane.core.policy.keys import KEYS, OnEdit

_BY_PREFIX = {
    "quarantine.": "Quarantines follow the new values at once; that is not counted here.",
    "breaker.": "The breaker follows the new values at once; that is not counted here.",
    "sandbox.": "The sandbox settings bind the attempts that start from now on, and may leave tasks with no worker.",
    "alerts.": "Notifications follow the new thresholds at once.",
    "limits.init_cap": "Tasks that limits.init_cap holds back or lets go are not counted here.",
    "retry.reput_patience": "Re-puts that wait for another worker follow the new patience; that is not counted here.",
    "launch.delay": "The launch delay is not replayed on past jobs.",
}


def notes_on(keys: set[str]) -> list[str]:
    found = [note for prefix, note in _BY_PREFIX.items() if any(key.startswith(prefix) for key in keys)]
    if later := sorted(key for key in keys if key in KEYS and KEYS[key].on_edit == OnEdit.NEXT_ATTEMPT):
        found.append(f"Attempts that start from now on get the new {', '.join(later)}. Those that run keep theirs.")
    return found
