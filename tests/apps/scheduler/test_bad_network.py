"""The real scheduler and real agents, joined by a network that a seed controls. Only the programs are pretended."""

import os
import random
from types import SimpleNamespace

import pytest
from django.utils import timezone

from apps.jobs.models import Attempt, Job
from controlplane.core.outcomes import Outcome
from controlplane.core.scheduling.fleet import Offer
from controlplane.wire import messages
from controlplane.wire.channel import orders_queue
from controlplane.wire.messages import AssignmentId, Finished
from controlplane.worker.logs.log_queue import LogQueue
from controlplane.worker.protocol.agent import Agent
from controlplane.worker.protocol.duplicates import DuplicateFilter
from tests.support.rig import take_orders

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("WALKS", "3")))


class Machine:
    """A worker whose attempts last until the test ends them."""

    def __init__(self, world, name, folder, earlier=()):
        self.world, self.name, self.folder, self.running, self.is_cut_off = world, name, folder, {}, False
        self.incarnations = [*earlier, f"{name}{len(earlier)}"]
        folder.mkdir(exist_ok=True)
        home = SimpleNamespace(incarnation=self.incarnations[-1], replaces=list(earlier), spool=folder)
        offer = Offer(name, 2, takes_ahead=True)
        self.agent = Agent(name, offer, home, self, LogQueue(folder), on_lease=float, on_group_status=len)
        self.agent._pool = self

    def submit(self, work, taken):
        self.world.note_start(AssignmentId(self.agent.incarnation, taken[0].number))
        self.running[taken[0].number] = taken

    def end(self, number):
        if taken := self.agent._attempt(*self.running.pop(number)):
            self.submit(None, taken)

    def run(self, assignment, stop, agent):
        ticket = AssignmentId(agent.incarnation, assignment.number)
        outcome = Outcome.STOPPED if stop.is_set() else self.world.dice.choice([Outcome.SUCCEEDED, Outcome.EXIT])
        self.world.outcomes[ticket] = outcome
        return Finished(ticket, outcome, duration=0)


class World:
    def __init__(self, rig, seed, folder):
        self.rig, self.dice, self.outcomes, self.in_transit = rig, random.Random(seed), {}, []
        self.machines = {name: Machine(self, name, folder / name) for name in "ab"}
        self.is_calm = False

    def note_start(self, ticket):
        assert ticket not in self.outcomes, "an attempt started twice"
        assert Attempt.objects.get(incarnation=ticket.incarnation, assignment=ticket.number).outcome != "lost"
        self.outcomes[ticket] = None

    def exchange(self):
        for machine in self.machines.values():
            if update := machine.agent.outgoing():
                self.in_transit.append((machine, messages.encode(update)))
        self.deliver()
        self.rig.run()
        for machine in self.machines.values():
            queue = orders_queue(machine.name, machine.agent.incarnation)
            self.in_transit += [(machine, orders) for orders in take_orders(self.rig.redis.client, queue)]
        self.deliver()

    def deliver(self):
        """Each message may arrive, vanish, wait, or arrive and also wait."""
        waiting, self.in_transit = self.dice.sample(self.in_transit, len(self.in_transit)), []
        for machine, message in waiting:
            fate = (
                ["now"] if self.is_calm else self.dice.choice([["now"]] * 3 + [["now", "later"]] * 3 + [["later"], []])
            )
            if "later" in fate or (machine.is_cut_off and fate):
                self.in_transit.append((machine, message))
            if "now" in fate and not machine.is_cut_off:
                if isinstance(message, bytes):
                    self.rig.channel.send(message)
                elif machine is self.machines[machine.name]:
                    machine.agent.receive(message)

    def step(self):
        machine, roll = self.dice.choice(list(self.machines.values())), self.dice.random()
        if roll < 0.2:
            self.rig.api.submit(
                policy={"retry.reput": 1, "retry.reput_patience": 1, "backoff.base": 0, "retry.lost": 99}
            )
        elif roll < 0.55 and machine.running:
            machine.end(self.dice.choice(list(machine.running)))
        elif roll < 0.85:
            self.rig.clock.shift(self.dice.choice([1, 6, 12]))
        elif roll < 0.94:
            machine.is_cut_off = not machine.is_cut_off
        elif roll < 0.96:
            self.machines[machine.name] = Machine(self, machine.name, machine.folder, machine.incarnations)
        elif roll < 0.98:
            self.rig.restart_scheduler()
        elif job := Job.objects.filter(ended_at=None).order_by("id").last():
            self.rig.api.post(f"jobs/{job.pk}/cancel/")
        self.exchange()

    def calm_down(self):
        self.is_calm = True
        for _ in range(100):
            for machine in self.machines.values():
                machine.is_cut_off = False
                for number in list(machine.running):
                    machine.end(number)
            self.rig.clock.shift(2)
            self.exchange()
            if not Job.objects.filter(ended_at=None) and not Attempt.objects.filter(ended_at=None):
                return
        raise AssertionError("a job is stuck")


@pytest.fixture
def walk(rig, api, tmp_path, monkeypatch):
    monkeypatch.setattr("controlplane.worker.protocol.agent.clock", lambda: timezone.now().timestamp())
    api.set_policy("global", {"quarantine.enabled": False})

    def with_seed(seed):
        world = World(rig, seed, tmp_path)
        for _ in range(90):
            world.step()
        world.calm_down()
        return world

    return with_seed


@pytest.mark.parametrize("seed", SEEDS)
def test_no_attempt_starts_twice_or_stale_and_every_job_ends_as_its_programs_did(walk, seed):
    world = walk(seed)
    told = Attempt.objects.filter(outcome__in=("succeeded", "exit")).values_list("incarnation", "assignment", "outcome")
    assert told
    assert {AssignmentId(*row[:2]): row[2] for row in told}.items() <= world.outcomes.items()
    assert set(Job.objects.values_list("end_code", flat=True)) <= {"completed", "retries_exhausted", "cancelled"}


def test_it_fails_without_the_duplicate_check(walk, monkeypatch):
    monkeypatch.setattr(DuplicateFilter, "claim", lambda self, number: True)
    with pytest.raises(AssertionError, match="started twice"):
        walk(0)
