"""A Celery project's tasks, sent through its own broker."""

import json
import threading
import time
from contextlib import contextmanager

from tests.chaos import celery_flows, celery_verdict
from tests.chaos.celery_faults import FAULTS, LOSING_A_WORKER, WORKERS

_SLICES = 20


class CeleryTasks:
    workers, faults = WORKERS, FAULTS

    def __init__(self, dice, tasks):
        self.flows = celery_flows.draw_flows(dice, tasks)

    @contextmanager
    def submitting(self, victim):
        lock = threading.Lock()

        def send(share):
            for first in range(_SLICES):
                with lock:
                    sender.stdin.writelines(f"{json.dumps(flow)}\n" for flow in self.flows[share][first::_SLICES])
                    sender.stdin.flush()
                time.sleep(0.1)

        victim.api.patch("policies/queue:celery/", {"values": celery_flows.POLICY})
        with victim.caller("send") as sender:
            yield send
        assert sender.returncode == 0

    def work_left(self, victim):
        [(jobs,)] = victim.query("SELECT count(*) FROM jobs_job WHERE ended_at IS NULL OR is_unsettled")
        return jobs + victim.broker.client.llen("celery") + victim.broker.client.hlen("unacked")

    def judge(self, victim, strikes):
        losses = [strike for strike in strikes if strike.fault in LOSING_A_WORKER]
        return celery_verdict.judge(victim, self.flows, len(strikes), losses)
