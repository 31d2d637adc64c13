"""Collects waits, run times and samples of depth in memory, and adds them to the roll-ups in batches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from apps.common.slots import MINUTES_KEPT, slot_of
from apps.jobs.queries.summaries import Assigned, Ended
from apps.trends.models import Timing
from apps.trends.queries.depth import Place
from controlplane.core.histograms import Histogram, add_packed, bucket_of, packed
from controlplane.core.parsing import names
from controlplane.core.parsing.units import DAY, HOUR, MINUTE

_KEYS = ("of", "name", "job_queue", "span", "slot")
_SPANS = (MINUTE, HOUR, DAY)
_HISTOGRAMS = ("waits", "run_times")
_SUMS = ("samples", "waiting", "running")
_LONGEST_AHEAD = timedelta(hours=1)

_Key = tuple[str, str, str, int, datetime]


@dataclass(slots=True)
class _Amounts:
    waits: Histogram = field(default_factory=dict)
    run_times: Histogram = field(default_factory=dict)
    samples: int = 0
    waiting: int = 0
    running: int = 0


class Timings:
    """What has been noted since the last `save`. Only one housekeeper saves, so it may read and then write."""

    def __init__(self) -> None:
        self._durations: dict[tuple[str, datetime, Place], Counter[int]] = defaultdict(Counter)
        self._sums: Counter[tuple[str, datetime, Place | None]] = Counter()
        # An attempt that is sent ahead waits on at its worker, and may come back. Its wait is known at its end.
        self._ahead: dict[tuple[int, int, int], tuple[datetime, datetime]] = {}

    def note_assigned(self, attempts: Iterable[Assigned]) -> None:
        for attempt in attempts:
            if due_at := attempt.due_at:
                due_at, _ = self._ahead.pop(attempt.identity, (due_at, None))
                if attempt.is_ahead:
                    self._ahead[attempt.identity] = due_at, attempt.at
                else:
                    self._note("waits", attempt, due_at, attempt.at)

    def note_ended(self, attempts: Iterable[Ended]) -> None:
        for attempt in attempts:
            sent = self._ahead.pop(attempt.identity, None) if attempt.is_ahead else None
            if sent and attempt.started_at:
                self._note("waits", attempt, sent[0], attempt.started_at)
            if attempt.started_at and attempt.counts_as:
                self._note("run_times", attempt, attempt.started_at, attempt.ended_at)

    def _note(self, histogram: str, attempt: Assigned | Ended, start: datetime, end: datetime) -> None:
        place = Place(attempt.queue, attempt.job_queue, attempt.app)
        self._durations[histogram, _minute(end), place][bucket_of((end - start).total_seconds())] += 1

    def note_depth(self, now: datetime, waiting: Mapping[Place, int], running: Mapping[Place, int]) -> None:
        minute = _minute(now)
        self._sums["samples", minute, None] += 1
        for name, counts in (("waiting", waiting), ("running", running)):
            self._sums.update({(name, minute, place): count for place, count in counts.items()})
        self._ahead = {key: times for key, times in self._ahead.items() if now - times[1] < _LONGEST_AHEAD}

    def save(self, now: datetime) -> None:
        found: dict[_Key, _Amounts] = defaultdict(_Amounts)
        for (name, minute, place), histogram in self._durations.items():
            more = packed(histogram)
            for key in _keys(minute, now, _rows(place, after_reput=True)):
                add_packed(getattr(found[key], name), more)
        for (name, minute, where), count in self._sums.items():
            for key in _keys(minute, now, _rows(where, after_reput=False) if where else [(Timing.Of.ALL, "", "")]):
                setattr(found[key], name, getattr(found[key], name) + count)
        self._durations.clear()
        self._sums.clear()
        if found:
            _add_to_stored(found)


def _minute(moment: datetime) -> datetime:
    return moment.replace(second=0, microsecond=0)


def _rows(place: Place, after_reput: bool) -> list[tuple[str, str, str]]:
    """With `after_reput`, the job's own queue is told too of what happens in another."""
    ran_in, own = names.lineage(place.queue), names.lineage(place.job_queue)
    queues = {*ran_in, *own} if after_reput else ran_in
    of_app = [(Timing.Of.APP.value, place.app, job_queue) for job_queue in ("", place.job_queue)]
    return [*of_app, *((Timing.Of.QUEUE.value, name, "" if name in own else place.job_queue) for name in queues)]


def _keys(minute: datetime, now: datetime, rows: list[tuple[str, str, str]]) -> Iterator[_Key]:
    for span in _SPANS if now - minute <= MINUTES_KEPT else _SPANS[1:]:
        slot = slot_of(minute, span)
        yield from ((*row, span, slot) for row in rows)


def _add_to_stored(found: dict[_Key, _Amounts]) -> None:
    for span in _SPANS:
        slots = {key[-1] for key in found if key[-2] == span}
        near = Timing.objects.filter(span=span, slot__in=slots, name__in={key[1] for key in found})
        for stored in near.values(*_KEYS, *_HISTOGRAMS, *_SUMS):
            if amounts := found.get(tuple(stored[name] for name in _KEYS)):
                for name in _HISTOGRAMS:
                    add_packed(getattr(amounts, name), stored[name])
                for name in _SUMS:
                    setattr(amounts, name, getattr(amounts, name) + stored[name])
    rows = [
        Timing(
            **dict(zip(_KEYS, key, strict=True)),
            **{name: packed(getattr(amounts, name)) for name in _HISTOGRAMS},
            **{name: getattr(amounts, name) for name in _SUMS},
        )
        for key, amounts in found.items()
    ]
    Timing.objects.bulk_create(rows, update_conflicts=True, unique_fields=_KEYS, update_fields=[*_HISTOGRAMS, *_SUMS])
