"""The real scheduler, one pass at a time on a clock that the test moves.

Its workers are scripts that speak the real protocol over real Redis, so a test chooses what they say, and when.
"""

import base64
import itertools
import json
import uuid
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from apps.scheduler.leadership import LeaderElection
from apps.scheduler.loop import Scheduler
from apps.scheduler.publisher import Publisher
from controlplane.core.outcomes import Outcome, Raised
from controlplane.core.scheduling.fleet import Offer
from controlplane.wire import messages
from controlplane.wire.channel import Channel, orders_queue
from controlplane.wire.messages import (
    VERSION,
    Add,
    AssignmentId,
    Chunk,
    Finished,
    Heartbeat,
    LogMessage,
    Orders,
    Started,
    Update,
)


def take_orders(redis, queue):
    while raw := redis.rpop(queue):
        [payload], _, _ = json.loads(base64.b64decode(json.loads(raw)["body"]))
        yield messages.decode(payload, Orders)


class ScriptedWorker:
    def __init__(self, rig, name, slots=1, host=None, replaces=(), **offer):
        self.rig, self.name, self.replaces = rig, name, list(replaces)
        self.offer = Offer(host or name, slots, **offer)
        self.incarnation = uuid.uuid4().hex[:16]
        self.queue = orders_queue(name, self.incarnation)
        self.orders, self.holds, self.is_beating = [], {}, True
        self._serials, self._seen = itertools.count(1), set()

    def send(self, *reports, heartbeat=None):
        numbered = {next(self._serials): report for report in reports}
        self.rig.channel.send(messages.encode(Update(VERSION, self.name, self.incarnation, numbered, heartbeat)))
        return list(numbered)

    def beat(self, *reports, **fields):
        fields = {"holds": list(self.holds), "in_touch": True, "replaces": self.replaces} | fields
        self.send(*reports, heartbeat=Heartbeat(next(self._serials), "test", self.offer, **fields))

    def ship(self, number, offset, data, stream="stdout", **fields):
        """Without `line` and `order`, as a worker of 0.1.0 does."""
        chunk = Chunk(self.ticket(number), stream, offset, data, **fields)
        message = LogMessage(VERSION, self.name, self.incarnation, next(self._serials), chunk)
        self.rig.channel.send(None, [messages.encode(message)])

    def ticket(self, number):
        return AssignmentId(self.incarnation, number)

    def read(self):
        for orders in take_orders(self.rig.redis.client, self.queue):
            self.orders.append(orders)
            self.holds |= {assignment.number: assignment for assignment in orders.assignments}
            self._seen |= set(self.holds)
            if unsent := set(orders.stops) - self._seen:  # members that were withheld
                self._seen |= unsent
                self.send(*(Finished(self.ticket(number), Outcome.STOPPED) for number in unsent))

    @property
    def jobs(self):
        return [int((each.function or each).env["MULLIGAN_JOB_ID"]) for each in self.holds.values()]

    @property
    def indexes(self):
        return [int((each.function or each).env["MULLIGAN_TASK_INDEX"]) for each in self.holds.values()]

    def number(self, job=None, index=None):
        """Of the oldest attempt that it holds, of this job and task if they are given."""
        held = zip(self.holds, self.jobs, self.indexes, strict=True)
        return next(number for number, of_job, at in held if job in (None, of_job) and index in (None, at))

    def ready(self, job=None, index=None):
        self.send(Started(self.ticket(self.number(job, index))))
        self.rig.run()

    def ask(self, request, serial=None):
        serial = serial or next(self._serials)
        self.rig.channel.send(messages.encode(Update(VERSION, self.name, self.incarnation, requests={serial: request})))
        self.rig.run()
        return next(orders.answers[serial] for orders in reversed(self.orders) if serial in orders.answers)

    def add(self, items, keys=(), index=-1, serial=None):
        return self.ask(Add(self.ticket(self.number(index=index)), json.dumps(items), list(keys)), serial)

    def report(self, job=None, outcome=Outcome.SUCCEEDED, index=None, **fields):
        number = self.number(job, index)
        del self.holds[number]
        return Finished(self.ticket(number), outcome, **{"duration": 0} | fields)

    def finish(self, job=None, outcome=Outcome.SUCCEEDED, **fields):
        self.send(self.report(job, outcome, **fields))
        self.rig.run()

    def fail(self, job=None, **fields):
        self.finish(job, Outcome.EXIT, **{"exit_code": 1} | fields)

    def fail_saying(self, text, job=None, **fields):
        self.ship(self.number(job), 0, text.encode(), "stderr")
        self.fail(job, stderr_size=len(text.encode()), **fields)

    def throw(self, *classes, job=None, index=None, ready_after=0, **fields):
        raised = Raised([*classes, "Exception", "BaseException"], **fields)
        self.finish(job, Outcome.EXCEPTION, index=index, ready_after=ready_after, exception=raised)

    def fail_to_start(self, job=None, **fields):
        self.fail(job, ready_after=None, **fields)


class Rig:
    def __init__(self, redis, api, clock):
        self.redis, self.api, self.clock = redis, api, clock
        self.channel = Channel(redis.url)
        self.publisher = Publisher(redis.url, self.channel)
        self.workers = []
        self.leadership = LeaderElection()
        self.restart_scheduler()

    @property
    def now(self):
        return timezone.now()

    def close(self):
        self.publisher.close()
        self.channel.close()

    def restart_scheduler(self):
        self.scheduler = Scheduler(self.leadership, self.publisher)

    def join(self, name, **offer):
        self.workers.append(worker := ScriptedWorker(self, name, **offer))
        worker.beat()
        self.run()
        return worker

    def one_pass(self, hearing=True):
        assert self.leadership.acquire(timezone.now())
        inbox = self.channel.receive(0)
        inbox.woken = True  # the test's transaction never commits, so the web's wake-up is never sent
        due_at = self.scheduler.run_once(timezone.now(), inbox if hearing else None)
        for worker in self.workers:
            worker.read()
        return due_at

    def run(self):
        """Passes, until the scheduler has nothing more to do now."""
        for _ in range(100):
            if self.one_pass() != timezone.now():
                return
        raise AssertionError("The scheduler never comes to rest.")

    def advance(self, seconds):
        """Let time pass, with a heartbeat from each worker as often as one is due."""
        while seconds > 0:
            step = min(seconds, settings.WORKER_TIMEOUT / 3)
            self.jump(step)
            seconds -= step

    def jump(self, seconds):
        self.clock.shift(timedelta(seconds=seconds))
        for worker in self.workers:
            if worker.is_beating:
                worker.beat()
        self.run()

    def submit(self, policy=None, **fields):
        job = self.api.submit(policy=policy or {}, **fields)
        self.run()
        return job

    def holder(self, job):
        [worker] = [worker for worker in self.workers if job in worker.jobs]
        return worker
