"""The real scheduler against 1,000 simulated workers, which speak the real protocol and run no programs."""

import base64
import heapq
import itertools
import json
import time

from bench.ours import running, submit
from controlplane.core.outcomes import Outcome
from controlplane.core.scheduling.fleet import Offer
from controlplane.wire import messages
from controlplane.wire.channel import UPDATES, orders_queue
from controlplane.wire.messages import VERSION, AssignmentId, Finished, Heartbeat, Orders, Report, Started, Update
from tests.support.cluster import Seed

_WORKERS, _SLOTS = 1000, 4
_RUN_TIME, _BEAT_EVERY = 10, 5
_WARM_UP, _MEASURED = 25, 30
_PASSES = "SELECT sum(value) FROM monitoring_total WHERE metric = '{}'"


class _Worker:
    def __init__(self, number: int) -> None:
        self.name, self.incarnation, self.serials = f"simulated-{number}", f"{number:016}", itertools.count(1)
        self.queue = orders_queue(self.name, self.incarnation)
        self.running: set[int] = set()
        self.unconfirmed: dict[int, Report] = {}
        self.highest = 0

    def say(self, *reports: Report, beats: bool = False) -> bytes:
        fresh = {next(self.serials): report for report in reports}
        self.unconfirmed |= fresh
        holds = [*self.running, *(report.ticket.number for report in self.unconfirmed.values())]
        beat = Heartbeat(next(self.serials), "simulated", Offer(self.name, _SLOTS), holds, in_touch=True)
        sent = self.unconfirmed if beats else fresh
        return messages.encode(Update(VERSION, self.name, self.incarnation, sent, beat if beats else None))

    def hear(self, raw: bytes) -> list[int]:
        """The assignments that are new."""
        [payload], _, _ = json.loads(base64.b64decode(json.loads(raw)["body"]))
        orders = messages.decode(payload, Orders)
        for serial in orders.confirmed_reports:
            self.unconfirmed.pop(serial, None)
        new = [assignment.number for assignment in orders.assignments if assignment.number > self.highest]
        self.highest = max([self.highest, *new])
        self.running.update(new)
        return new


def simulated(seed: Seed) -> dict[str, float]:
    """With attempts of 10 s on 4,000 slots, the workers could finish 400 a second."""
    with running(seed, workers="") as cluster:
        submit(cluster, 1, array={"size": 1_000_000})
        workers, redis, began = [_Worker(n) for n in range(_WORKERS)], cluster.redis.client, time.monotonic()
        timers = [(began + _BEAT_EVERY * n / _WORKERS, n, 0) for n in range(_WORKERS)]  # assignment 0 is a heartbeat
        while (now := time.monotonic()) < began + _WARM_UP + _MEASURED:
            said = []
            while timers[0][0] <= now:
                _, position, number = heapq.heappop(timers)
                (worker := workers[position]).running.discard(number)
                if number:
                    ticket = AssignmentId(worker.incarnation, number)
                    said.append(worker.say(Finished(ticket, Outcome.SUCCEEDED, duration=_RUN_TIME)))
                else:
                    said.append(worker.say(beats=True))
                    heapq.heappush(timers, (now + _BEAT_EVERY, position, 0))
            reads = redis.pipeline(transaction=False)
            for worker in workers:
                reads.rpop(worker.queue, 100)
            for position, (worker, letters) in enumerate(zip(workers, reads.execute(), strict=True)):
                for number in (number for raw in letters or () for number in worker.hear(raw)):
                    said.append(worker.say(Started(AssignmentId(worker.incarnation, number))))
                    heapq.heappush(timers, (now + _RUN_TIME, position, number))
            if said:
                redis.rpush(UPDATES, *said)
            time.sleep(0.1)
        [(ended,)] = cluster.query(
            f"SELECT count(*) FROM jobs_attempt WHERE ended_at > now() - interval '{_MEASURED}s'"
        )
        [(online,)] = cluster.query("SELECT count(*) FROM workers_worker WHERE presence = 'online'")
        [(seconds,)], [(passes,)] = (cluster.query(_PASSES.format(metric)) for metric in ("pass_seconds", "passes"))
        return {"attempts/s": ended / _MEASURED, "workers online": online, "mean pass, ms": seconds / passes * 1000}
