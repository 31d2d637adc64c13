import itertools
import random
from collections import Counter

import pytest

from controlplane.core.parsing import names, units
from controlplane.core.scheduling import fleet
from controlplane.core.scheduling.fleet import Hold, Node, Offer
from controlplane.core.scheduling.holds import WIDEN_AFTER
from controlplane.core.scheduling.lanes import Candidate, Lane
from controlplane.core.scheduling.needs import Needs
from controlplane.core.scheduling.planner import Cluster, LaneTasks, plan
from controlplane.core.scheduling.queues import QueueState, RateWindow
from controlplane.core.scheduling.shares import ShareBalances

_ids = itertools.count(1)


def node(name, slots=1, host=None, busy=(), hold=None, unavailable="", **offer):
    made = Offer(host or name, slots, **offer)
    free = made.room()
    for needs in busy:
        free = free.less(needs.cpus, needs.memory, free.gpus[: needs.gpus])
    return Node(name, made, free, unavailable, hold)


def line(count=1, queue="q", needs=None, priority=0, failed_on=(), job=None, **lane):
    tasks = [Candidate(task, job or task, priority, tuple(failed_on)) for task in itertools.islice(_ids, count)]
    return LaneTasks(Lane(queue, needs or Needs(), **lane), tasks[0], tasks[1:])


def place(lines, nodes, *branches, now=0, running_by_job=None):
    return plan(lines, Cluster(nodes, {b.name: b for b in branches}, running_by_job or {}), ShareBalances(), now, 1000)


def workers(planned):
    return [placement.worker for placement in planned.placements]


def test_work_spreads_over_idle_workers():
    assert sorted(workers(place([line(4)], [node("a", 4), node("b", 4)]))) == ["a", "a", "b", "b"]


def test_fifo_is_priority_then_age_across_lanes():
    old, urgent, new = line(), line(priority=5, needs=Needs(cpus=1)), line(needs=Needs(memory=1))
    planned = place([new, old, urgent], [node("a", 3, cpus=1, memory=1)])
    assert [p.candidate for p in planned.placements] == [urgent.first, old.first, new.first]


def test_fair_gives_the_slot_to_the_job_with_fewest_running():
    lines = [line(5, job=1, priority=9), line(5, job=2, needs=Needs(memory=1))]
    planned = place(lines, [node("a", 4, memory=9)], QueueState("q", fair=True), running_by_job={1: 2})
    assert [p.candidate.job for p in planned.placements] == [2, 2, 1, 2]


@pytest.mark.parametrize(
    ("failed_on", "free", "chosen"),
    [
        ([("a1", "A")], ["a2", "b1"], "b1"),
        ([("b1", "B"), ("a1", "A")], ["a2", "b1"], "a2"),
        ([("b1", "B"), ("a2", "A"), ("a1", "A")], ["a2", "b1"], "b1"),
    ],
    ids=["a host where it has not failed", "then such a worker", "then the oldest failure"],
)
def test_a_reput_prefers(failed_on, free, chosen):
    nodes = [node(name, host=name[0].upper()) for name in ["a1", *free]]
    assert workers(place([line(failed_on=failed_on, leave="a1")], nodes)) == [chosen]


@pytest.mark.parametrize("may_return", [False, True])
def test_a_reput_waits_for_a_busy_worker_rather_than_return(may_return):
    assert workers(place([line(leave="a", may_return=may_return)], [node("a"), node("b", busy=[Needs()])])) == []


def test_a_reput_returns_only_when_its_patience_has_run_out():
    assert workers(place([line(leave="a")], [node("a")])) == []
    assert workers(place([line(leave="a", may_return=True)], [node("a")])) == ["a"]


def test_a_local_retry_waits_for_its_worker_but_leaves_one_that_drains():
    assert workers(place([line(stay_on="a")], [node("a", busy=[Needs()]), node("b")])) == []
    assert workers(place([line(stay_on="a")], [node("a", unavailable="draining"), node("b")])) == ["b"]


def test_a_worker_that_serves_a_queue_serves_its_subtree_only():
    lines = [line(queue=queue) for queue in ("etl", "etl.nightly", "etl2")]
    planned = place(lines, [node("a", 3, queues=("etl",))])
    assert sorted(p.lane.queue for p in planned.placements) == ["etl", "etl.nightly"]


def test_a_lane_that_cannot_be_placed_is_not_read_past_its_first_task():
    def never():
        raise AssertionError("the planner read on")
        yield

    stuck = LaneTasks(Lane("q", Needs(labels=(("gpu", "a100"),))), Candidate(0, 0, priority=9), never())
    planned = place([stuck, line()], [node("a")])
    assert (workers(planned), planned.unplaceable, planned.missed) == (["a"], [stuck.lane], {stuck.lane.key})


def test_lane_keys_do_not_change_between_processes_or_releases():
    assert Lane("default", Needs(cpus=0.0)).key == "d5d075d5b1fb37777d37681b"
    assert Lane("a.b", Needs((("gpu", "a100"),), ("KEY",), 1.0, 2, 3), "x", "y", True).key == "de08cb4f916804a4050af3f1"


BIG, SMALL = Needs(cpus=4), Needs(cpus=1)


def test_room_is_held_for_a_large_task_only_while_it_keeps_another_out():
    nodes = [node("a", 4, cpus=4, busy=[SMALL])]
    big = line(needs=BIG)
    assert place([big], nodes).holds == {}
    planned = place([big, line(3, needs=SMALL)], nodes)
    assert (workers(planned), planned.holds["a"].job) == ([], big.first.job)


def test_a_hold_keeps_out_neither_higher_priorities_nor_tasks_that_ask_for_nothing():
    big = line(needs=BIG)
    nodes = [node("a", 4, cpus=4, busy=[SMALL], hold=Hold(big.lane.key, big.lane.queue, 1, BIG, 0, 0))]
    lines = [big, line(needs=SMALL), line(needs=Needs(cpus=0.5), priority=1), line()]
    assert [p.lane for p in place(lines, nodes).placements] == [lines[2].lane, lines[3].lane]


def test_a_hold_widens_when_its_worker_does_not_empty():
    big = line(needs=BIG)
    hold = Hold(big.lane.key, big.lane.queue, 1, BIG, 0, since=0)
    nodes = [node(name, 4, cpus=4, busy=[SMALL], hold=hold if name == "a" else None) for name in "abcd"]
    held = [len(place([big, line(20, needs=SMALL)], nodes, now=WIDEN_AFTER * n).holds) for n in (0.9, 1, 3)]
    assert held == [1, 2, 3]


def test_a_hold_ends_when_its_task_is_gone_or_its_queue_lets_nothing_start():
    big = line(needs=BIG, queue="big")
    nodes = [node("a", 4, cpus=4, busy=[SMALL], hold=Hold(big.lane.key, big.lane.queue, 1, BIG, 0, 0))]
    assert workers(place([line(needs=SMALL)], nodes)) == ["a"]
    for barred in (QueueState("big", paused=True), QueueState("big", rate=units.rate("1/d"), started=1)):
        assert workers(place([big, line(needs=SMALL)], nodes, barred)) == ["a"]


def test_a_priority_in_another_queue_does_not_pass_a_hold():
    big = line(needs=BIG, queue="big")
    nodes = [node("a", 4, cpus=4, busy=[SMALL], hold=Hold(big.lane.key, "big", 1, BIG, 0, 0))]
    assert workers(place([big, line(needs=SMALL, priority=9)], nodes)) == []


def test_a_large_task_of_higher_priority_takes_a_hold_over():
    low, high = line(needs=Needs(cpus=3)), line(needs=BIG, priority=10)
    nodes = [node("a", 4, cpus=4, busy=[SMALL] * 2, hold=Hold(low.lane.key, "q", 1, low.lane.needs, 0, 0))]
    planned = place([low, high, line(needs=SMALL, priority=5)], nodes)
    assert (workers(planned), planned.holds["a"].job) == ([], high.first.job)


@pytest.mark.parametrize("slots", [1, 2, 3, 4, 7, 16])
@pytest.mark.parametrize("seconds", [{"p.a": 1, "p.b": 1}, {"p.a": 1, "p.b": 3}], ids=["equal", "unequal"])
def test_busy_siblings_share_slot_time_by_weight(slots, seconds):
    draws, accounts, running, used, now = random.Random(slots), ShareBalances(), [], Counter(), 0
    for _ in range(1500):
        counts = Counter(queue for _, queue in running)
        tree = [QueueState("p", running=len(running))]
        tree += [QueueState(name, weight=weight, running=counts[name]) for name, weight in (("p.a", 3), ("p.b", 1))]
        cluster = Cluster([node("w", slots, busy=[Needs()] * len(running))], {b.name: b for b in tree})
        planned = plan([line(slots + 1, queue=queue) for queue in seconds], cluster, accounts, now, 1000)
        accounts = planned.accounts
        for placement in planned.placements:
            length = seconds[placement.lane.queue] * draws.uniform(0.5, 1.5)
            used[placement.lane.queue] += length
            running.append((now + length, placement.lane.queue))
        now, _ = running.pop(running.index(min(running)))
    assert used["p.a"] / used.total() == pytest.approx(0.75, abs=0.02)


def test_either_sibling_takes_all_when_the_other_is_idle():
    tree = [QueueState("a", weight=3), QueueState("b")]
    assert [len(place([line(8, queue=queue)], [node("w", 8)], *tree).placements) for queue in "ab"] == [8, 8]


def test_a_rate_window_slides():
    window = RateWindow(units.rate("3/s"))
    window.add([(10.0, 2), (10.5, 1)])
    assert [(window.count(now), window.opens_at(now)) for now in (10.9, 11.0, 11.5)] == [
        (3, 11.0),
        (1, None),
        (0, None),
    ]


QUEUES = ["a", "a.x", "a.y", "a.y.z", "b"]


def random_needs(draws):
    pick = draws.choice
    return Needs(
        labels=pick([(), (), (("disk", "ssd"),)]),
        secrets=pick([(), (), (), ("KEY",)]),
        cpus=pick([0, 0, 0.1, 1, 4]),
        memory=pick([0, 0, 2, 8]),
        gpus=pick([0, 0, 0, 1, 2]),
    )


def random_cluster(draws):
    pick = draws.choice
    nodes = []
    for name in "uvwx"[: draws.randint(1, 4)]:
        offer = {
            "queues": pick([(), (), ("a",), ("a.y", "b")]),
            "labels": pick([{}, {"disk": "ssd"}]),
            "secrets": pick([(), ("KEY",)]),
            "cpus": pick([1, 4, 8]),
            "memory": pick([4, 16]),
            "gpus": pick([(), ("0",), ("0", "1", "2")]),
        }
        slots = draws.randint(1, 8)
        busy = [Needs(cpus=pick([0, 0.5]), memory=pick([0, 2])) for _ in range(min(slots, draws.randint(0, 2)))]
        nodes.append(node(name, slots, busy=busy, unavailable=pick(["", "", "", "", "draining"]), **offer))
    tree = [
        QueueState(
            name,
            paused=draws.random() < 0.08,
            weight=pick([1, 3]),
            fair=pick([False, True]),
            max_running=pick([None, None, 2, 5]),
            rate=pick([None, None, units.rate("4/s")]),
            running=draws.randint(0, 2),
            started=draws.randint(0, 2),
        )
        for name in QUEUES
    ]
    affinities = [{}, {}, {}, {"stay_on": "u"}, {"leave": "u"}, {"leave": "u", "may_return": True}]
    lines = [
        line(draws.randint(1, 6), pick(QUEUES), random_needs(draws), pick([0, 0, 1]), **pick(affinities))
        for _ in range(draws.randint(1, 10))
    ]
    return nodes, tree, list({made.lane: made for made in lines}.values())


def left_over(planned, worker):
    """Slots, cpus, memory and devices, counted apart from the planner's own arithmetic."""
    here = [p for p in planned.placements if p.worker == worker.name]
    devices = list(worker.free.gpus)
    for device in (device for p in here for device in p.gpus):
        devices.remove(device)  # raises if one is given out twice
    cpus = round(worker.free.cpus - sum(p.lane.needs.cpus for p in here), 6)
    return (
        worker.free.slots - len(here),
        cpus,
        worker.free.memory - sum(p.lane.needs.memory for p in here),
        len(devices),
    )


def allowance(planned, branch):
    placed = sum(names.within(p.lane.queue, branch.name) for p in planned.placements)
    limits = [0] if branch.paused else [1000]
    limits += [branch.max_running - branch.running] if branch.max_running else []
    limits += [branch.rate.starts - branch.started] if branch.rate else []
    return min(limits) - placed


def test_no_plan_exceeds_a_limit():
    placed = 0
    for seed in range(600):
        nodes, tree, lines = random_cluster(random.Random(seed))
        planned = place(lines, nodes, *tree)
        placed += len(planned.placements)
        assert all(min(left_over(planned, worker)) >= 0 for worker in nodes), seed
        assert all(allowance(planned, branch) >= 0 for branch in tree), seed
        assert len({p.candidate.task for p in planned.placements}) == len(planned.placements), seed
        for placement in planned.placements:
            [worker], needs = [n for n in nodes if n.name == placement.worker], placement.lane.needs
            assert not worker.unavailable, seed
            assert worker.offer.serves(placement.lane.queue), seed
            assert set(needs.labels) <= worker.offer.labels.items(), seed
            assert set(needs.secrets) <= set(worker.offer.secrets), seed
            assert len(placement.gpus) == needs.gpus, seed
    assert placed > 1000


def test_no_slot_stays_free_while_a_task_could_use_it_unless_it_is_held():
    excused = 0
    for seed in range(600):
        nodes, tree, lines = random_cluster(random.Random(seed))
        planned = place(lines, nodes, *tree)
        for waiting in lines:
            lane, needs = waiting.lane, waiting.lane.needs
            all_placed = sum(p.lane == lane for p in planned.placements) == 1 + len(waiting.rest)
            if all_placed or any(names.within(lane.queue, b.name) and not allowance(planned, b) for b in tree):
                continue
            for worker in fleet.candidates_for(nodes, lane):
                slots, cpus, memory, gpus = left_over(planned, worker)
                if slots and needs.cpus <= cpus and needs.memory <= memory and needs.gpus <= gpus:
                    assert worker.name in planned.holds, seed
                    excused += 1
    assert excused
