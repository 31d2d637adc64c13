"""What a change of policy would do now, and what it would have done to recorded history. Nothing is written."""

from dataclasses import dataclass
from datetime import datetime

from apps.configuration.services.policies import ScopePolicy
from apps.configuration.services.preview_history import HistoryEffect, replay_history
from apps.configuration.services.preview_notes import notes_on
from apps.configuration.services.preview_present import PresentEffect, rehearse
from apps.configuration.services.preview_set_aside import SWITCH, TIMING, SetAsideEffect, set_aside_effect
from apps.policies.queries import PolicyResolver
from controlplane.core.policy.diff import changed_keys

THOROUGH = 20_000
QUICK = 2_000  # while a form is typed


@dataclass(frozen=True, slots=True)
class Preview:
    now: PresentEffect
    history: HistoryEffect
    warnings: list[str]
    scheduling_backoff: SetAsideEffect | None  # if one of its keys changes
    notes: list[str]  # on what the counts leave out


def preview(before: ScopePolicy, after: ScopePolicy, now: datetime, most: int = THOROUGH) -> Preview:
    """`most` bounds the rows of each kind that are read. Only jobs that the reader may see are counted."""
    keys = changed_keys(before.snapshot, after.snapshot)
    access, today, proposed = after.actor.access(), PolicyResolver(), PolicyResolver(after.own)
    history = replay_history(after.scope.name, access, keys, today, proposed, now, most)
    set_aside = set_aside_effect(access, today, proposed, now) if keys & {SWITCH, *TIMING} else None
    notes = ([set_aside.sentence] if set_aside else []) + notes_on(keys)
    return Preview(rehearsal(before, after, now, most), history, after.warnings, set_aside, notes)


def rehearsal(before: ScopePolicy, after: ScopePolicy, now: datetime, most: int = THOROUGH) -> PresentEffect:
    keys = changed_keys(before.snapshot, after.snapshot)
    return rehearse(after.scope.name, after.actor.access(), keys, PolicyResolver(after.own), now, most)
