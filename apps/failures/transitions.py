"""Gives failed attempts their causes. This runs shortly after a failure, since its log may arrive late."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from apps.common.counters import increment
from apps.common.slots import SPANS, slot_of
from apps.failures.models import Cause, Sighting, Tally
from apps.jobs.models import Attempt, Job
from apps.jobs.queries import logs
from apps.webhooks.transitions import Notice, post
from controlplane.core.failures import causes
from controlplane.core.failures.masking import codes_in, masked
from controlplane.core.outcomes import Outcome, first_line
from controlplane.core.parsing.values import storable

_SEARCHED = 8 * 1024
_TALLY_KEYS = ("span", "slot", "cause_id", "queue", "job_queue", "worker", "version")
_LOG_PATIENCE = timedelta(seconds=logs.PATIENCE)


def assign_causes(attempts: Sequence[Attempt], now: datetime) -> None:
    early = logs.incomplete([attempt for attempt in attempts if not attempt.raised])
    ready = [a for a in attempts if a.pk not in early or (a.ended_at and now - a.ended_at > _LOG_PATIENCE)]
    # Their jobs are not locked, so waiting for a row that a request holds could deadlock.
    free = Attempt.objects.filter(id__in=[a.pk for a in ready]).select_for_update(skip_locked=True, no_key=True)
    held = dict(free.values_list("id", "cause"))
    # The leader may have revised its decision meanwhile, and so have asked again for a cause that it has.
    Attempt.objects.filter(id__in=[pk for pk, cause in held.items() if cause]).update(needs_cause=False)
    ready = [attempt for attempt in ready if attempt.pk in held and not held[attempt.pk]]
    tails = logs.tails([a for a in ready if not a.raised and (a.stdout_size, a.stderr_size) != (0, 0)], _SEARCHED)
    found = {attempt: _cause(attempt, tails.get(attempt.pk, (b"", b""))) for attempt in ready}
    digests = {cause.digest for cause in found.values()}
    new = digests - set(Cause.objects.filter(digest__in=digests).values_list("digest", flat=True))
    Cause.objects.bulk_create(
        {cause.digest: cause for cause in reversed(found.values())}.values(), ignore_conflicts=True
    )
    stored = Cause.objects.in_bulk(digests, field_name="digest")
    counts: Counter[tuple[object, ...]] = Counter()
    queues = dict(Job.objects.filter(id__in={attempt.job_id for attempt in ready}).values_list("id", "queue"))
    for attempt, seen in found.items():
        attempt.cause, attempt.needs_cause = (cause := stored[seen.digest]), False
        if seen.last_seen >= cause.last_seen:
            cause.last_seen, cause.sample = seen.last_seen, seen.sample
        counts.update(_tally_keys(attempt, queues[attempt.job_id]))
    Cause.objects.bulk_update(stored.values(), ["last_seen", "sample"])
    _record_sightings([(stored[seen.digest].pk, queues[attempt.job_id], seen) for attempt, seen in found.items()])
    for cause in stored.values():
        own = [attempt.pk for attempt in ready if attempt.cause_id == cause.pk]
        Attempt.objects.filter(id__in=own).update(cause=cause, needs_cause=False)
    increment(Tally, _TALLY_KEYS, {key: {"count": n} for key, n in counts.items()})
    if firsts := {seen.digest: attempt for attempt, seen in reversed(found.items()) if seen.digest in new}:
        post((_notice(stored[digest], attempt) for digest, attempt in reversed(firsts.items())), now)


def forget_causes(attempts: Sequence[Attempt]) -> None:
    """For attempts that a rule has made successes since they were given a cause."""
    given = [attempt for attempt in attempts if attempt.cause_id]
    counts = Counter(key for attempt in given for key in _tally_keys(attempt, attempt.task.job.queue))
    increment(Tally, _TALLY_KEYS, {key: {"count": -n} for key, n in counts.items()})
    Attempt.objects.filter(id__in=[attempt.pk for attempt in given]).update(cause=None)


def _tally_keys(attempt: Attempt, job_queue: str) -> list[tuple[object, ...]]:
    assert attempt.ended_at
    where = (attempt.cause_id, attempt.queue, job_queue, attempt.worker, attempt.version or 0)
    return [(span, slot_of(attempt.ended_at, span), *where) for span in SPANS]


def _notice(cause: Cause, first: Attempt) -> Notice:
    tags = Job.objects.filter(id=first.job_id).values_list("tags", flat=True).first() or []
    message = f"An attempt of job {first.job_id} failed: {cause.ending}. {cause.sample['line']}".strip()
    data = {"id": cause.pk, "app": cause.app, "queue": first.queue, "tags": tags, "job": first.job_id}
    return Notice("cause.new", data | {"reason": {"code": cause.outcome, "message": message}})


def _record_sightings(found: Sequence[tuple[int, str, Cause]]) -> None:
    """Each is a stored cause's id, a job's queue, and what one attempt showed."""
    earlier = Sighting.objects.filter(cause__in={row[0] for row in found}, queue__in={row[1] for row in found})
    stored = {(cause, queue): at for cause, queue, at in earlier.values_list("cause", "queue", "last_seen")}
    latest: dict[tuple[int, str], Sighting] = {}
    for cause, queue, seen in sorted(found, key=lambda row: row[2].last_seen):
        if seen.last_seen >= stored.get((cause, queue), seen.last_seen):
            row = latest.setdefault((cause, queue), Sighting(cause_id=cause, queue=queue, first_seen=seen.first_seen))
            row.last_seen, row.sample = seen.last_seen, seen.sample
    Sighting.objects.bulk_create(
        latest.values(), update_conflicts=True, unique_fields=["cause", "queue"], update_fields=["last_seen", "sample"]
    )


def _cause(attempt: Attempt, output: tuple[bytes, ...]) -> Cause:
    assert attempt.ended_at
    key = {
        "app": attempt.app,
        "outcome": attempt.outcome,
        "exit_code": attempt.exit_code if attempt.outcome == Outcome.EXIT else None,
        "signal": attempt.signal if attempt.outcome == Outcome.SIGNAL else "",
    }
    sample: dict[str, object] = {"attempt": attempt.pk, "job": attempt.job_id}
    sample |= {"task_index": attempt.task_index, "number": attempt.number}
    if raised := attempt.raised:
        name, message = attempt.exception_name, first_line(raised.message)
        key |= {"exception": raised.classes[0], "place": raised.place}
        key["line"] = f"{name} at {raised.place}" if raised.place else name
        if codes := codes_in(message):
            key["line"] = f"{key['line']} ({', '.join(codes)})"
        sample |= {"line": f"{name}: {message}" if message else name, "message": message}
    else:
        sample["line"] = line = storable(causes.error_line(attempt.outcome, attempt.detail, *output))
        key["line"] = masked(line)
    digest = hashlib.blake2b(json.dumps(key).encode(), digest_size=16).hexdigest()
    return Cause(**key, digest=digest, first_seen=attempt.ended_at, last_seen=attempt.ended_at, sample=sample)
