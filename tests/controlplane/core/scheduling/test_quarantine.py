import heapq
import itertools
import random

import pytest

from controlplane.core.policy.resolution import DEFAULTS
from controlplane.core.scheduling.quarantine import AppStreaks, EndedAttempt, Judgement, LiveAttempt, cooldown

_ids = itertools.count()


def record_of(*runs):
    record = AppStreaks()
    for worker, failed, *given in runs:
        number = next(_ids)
        job, task = given or (number, number)
        record.note(EndedAttempt(worker, job, task, number, 0, failed))
    return record


BAD, GOOD, FLAKY = ("bad", True), ("good", False), ("good", True)


@pytest.mark.parametrize(
    ("runs", "finding"),
    [
        ([BAD] * 5 + [GOOD], Judgement.GUILTY),
        ([BAD] * 4 + [GOOD], Judgement.CLEAR),
        ([GOOD] + [BAD] * 5, Judgement.SUSPECT),
        ([BAD] * 5 + [FLAKY], Judgement.CLEAR),
        ([BAD] * 5 + [FLAKY] + [GOOD] * 4, Judgement.GUILTY),
        ([BAD] * 5 + [FLAKY] + [GOOD] * 3, Judgement.CLEAR),
        ([BAD] * 4 + [("bad", False)] + [BAD] * 4 + [GOOD], Judgement.CLEAR),
        ([(*BAD, -1, -1)] * 9 + [GOOD], Judgement.CLEAR),
        ([(*BAD, -1, task) for task in range(9)] + [GOOD], Judgement.CLEAR),
        ([(*BAD, -1, task) for task in range(9)] + [(*GOOD, -1, 99)], Judgement.GUILTY),
        ([BAD, ("also bad", True)] * 9 + [GOOD], Judgement.GUILTY),
    ],
    ids=[
        "five",
        "four",
        "no witness",
        "it fails elsewhere too",
        "80%",
        "75%",
        "broken streak",
        "one task",
        "one job",
        "its job elsewhere",
        "two",
    ],
)
def test_each_condition_on_both_sides(runs, finding):
    assert record_of(*runs).judge("bad", DEFAULTS) == finding


@pytest.mark.parametrize(
    ("live", "finding"),
    [
        ([LiveAttempt("good", 99, 0, 0.01)], Judgement.SUSPECT),
        ([LiveAttempt("good", 99, 0, 5)], Judgement.GUILTY),
        ([LiveAttempt("good", 99, 0, 5, has_started=False)], Judgement.SUSPECT),
        ([LiveAttempt("good", 99, -1, 500)], Judgement.SUSPECT),
        ([LiveAttempt("good", 99, 1, 5)], Judgement.UNTESTED),
        ([LiveAttempt("good", 99, 0, 5), LiveAttempt("bad", 98, 0, 5)], Judgement.CLEAR),
        ([LiveAttempt("good", 99, 0, 5), LiveAttempt("bad", 98, -1, 500)], Judgement.GUILTY),
    ],
    ids=["young", "far longer", "not started", "began before", "began after", "one runs here too", "an old one here"],
)
def test_what_is_still_running_is_evidence(live, finding):
    record = record_of(*[BAD] * 5)
    record.note_live(live)
    assert record.judge("bad", DEFAULTS, live) == finding


def test_slow_failures_are_not_outlasted_so_soon():
    record = AppStreaks()
    for number in range(5):
        record.note(EndedAttempt("bad", number, number, number, 0, True, took=60))
    findings = [record.judge("bad", DEFAULTS, [LiveAttempt("good", 99, 0, age)]) for age in (599, 600)]
    assert findings == [Judgement.SUSPECT, Judgement.GUILTY]


def findings_in_an_outage(draws):
    """Programs fail at once if they start in the outage. Those that started before it still succeed."""
    record, running, found, suspects = AppStreaks(), [], set(), set()
    length, slots, longest = draws.uniform(0.01, 5), draws.randint(1, 3), draws.choice([2, 9])

    def start(worker, now):
        failed = 3 <= now < 3 + length
        number = next(_ids)
        end = now + (draws.uniform(0.01, 0.05) if failed else draws.uniform(0.2, longest))
        heapq.heappush(running, (end, EndedAttempt(worker, number, number, number, now, failed, took=end - now)))

    free = list("abcd" * slots)
    now = 0
    while now < 20:
        for worker in [worker for worker in free if worker not in suspects]:
            free.remove(worker)
            start(worker, now)
        if not running:
            break
        now, run = heapq.heappop(running)
        record.note(run)
        free.append(run.worker)
        live = [
            LiveAttempt(other.worker, other.job, other.assigned_at, now - other.assigned_at) for _, other in running
        ]
        record.note_live(live)
        verdicts = {worker: record.judge(worker, DEFAULTS, live) for worker in record.streaks}
        suspects = {worker for worker, verdict in verdicts.items() if verdict == Judgement.SUSPECT}
        found |= set(verdicts.values())
    return found


@pytest.mark.slow
def test_an_outage_may_raise_a_suspicion_and_convicts_nobody():
    found = [findings_in_an_outage(random.Random(seed)) for seed in range(100)]
    assert [seed for seed, findings in enumerate(found) if Judgement.GUILTY in findings] == []
    assert any(Judgement.SUSPECT in findings for findings in found)


def test_the_cooldown_doubles_up_to_a_day():
    assert [cooldown(times, DEFAULTS) for times in (1, 2, 3, 10**6)] == [60, 120, 240, 86400]
