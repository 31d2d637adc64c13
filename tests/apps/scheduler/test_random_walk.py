"""Random users and workers against the real scheduler. A failure repeats with its seed."""

import os
import random
from collections import Counter
from functools import partial

import pytest

from apps.accounts.permissions import EVERYTHING
from apps.jobs.models import UNFINISHED, WAITING, Attempt, Job, JobKind, State, Task
from apps.jobs.queries import counts
from controlplane.core.outcomes import Outcome
from controlplane.core.scheduling.lanes import DRIVER
from controlplane.wire.messages import Started

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("WALKS", "3")))
STEPS = 50
SHAPES = [
    {},
    {"array": {"size": 1}},
    {"array": {"size": 3}},
    {"array": {"items": [{}] * 5, "max_running": 2, "tolerated_failures": 1}},
    {"array": {"open": True}, "driver": {"app": "hello"}},
    {"service": {"replicas": 2}},
    {"group": {"size": 1}},
    {"group": {"size": 3}},
]
ACTIONS = ("retry_local", "reput", "retry_free", "fail", "fail_job", "succeed")
SETTINGS = {
    "retry.local": [0, 2],
    "retry.reput": [0, 1],
    "retry.rules": [[], *([{"exit_codes": [2], "action": action}] for action in ACTIONS)],
    "backoff.base": [0, 2],
    "launch.delay": [0, 0, 3],
    "limits.process_failures": [None, 3],
    "limits.init_cap": [1, 99],
    "limits.failed_tasks": [None, 2],
    "limits.window": [None, 4],
    "limits.deadline": [None, None, 15],
    "group.restarts": [0, 3, 3],
    "group.failed_fraction": [0, 2],
}


class Walk:
    def __init__(self, rig, api, seed):
        self.rig, self.api, self.dice = rig, api, random.Random(seed)
        self.workers = [rig.join(name, slots=3) for name in "ab"]
        self.jobs = [self.submit()]

    def policy(self):
        return {key: self.dice.choice(SETTINGS[key]) for key in self.dice.sample(sorted(SETTINGS), 3)}

    def submit(self, **fields):
        driver = {"driver": {"app": "hello"}} if self.dice.random() < 0.4 else {}
        if self.dice.random() < 0.7:
            fields |= {"concurrency": {"key": "k", "limit": self.dice.choice([1, 1, 2])}}
        return self.api.submit(policy=self.policy(), **self.dice.choice(SHAPES) | driver | fields)

    def as_user(self):
        job, send = self.dice.choice(self.jobs[-2:]), self.api.send
        path, count = f"jobs/{job}/", self.dice.randint(1, 4)
        if self.dice.random() < 0.1:
            self.jobs.append(
                self.submit(depends_on=self.dice.choice([[], [{"job": job, "on": "any"}], [{"job": job}]]))
            )
        requests = [
            *(partial(send, "POST", f"{path}{verb}/") for verb in ("cancel", "retry", "retry", "retry", "run-now")),
            partial(send, "PATCH", path, {"service": {"replicas": count}}),
            partial(send, "PATCH", path, {"array": {"max_running": count}}),
            partial(send, "PATCH", f"policies/job:{job}/", {"values": self.policy()}),
            partial(send, "POST", "jobs/actions/", {"action": "retry", "filter": {"id": job}}),
            partial(send, "PATCH", path, {"priority": count}),
            partial(send, "GET", path),
        ]
        assert self.dice.choice(requests)().status_code in (200, 400, 409)

    def as_worker(self, worker):
        number = self.dice.choice(list(worker.holds))
        position = list(worker.holds).index(number)
        job, index, roll = worker.jobs[position], worker.indexes[position], self.dice.random()
        if roll < 0.3:
            worker.send(Started(worker.ticket(number)))
        elif roll < 0.5 and index == DRIVER:
            worker.add([{}] * self.dice.randint(1, 3))
        elif roll < 0.7:
            worker.send(worker.report(job, index=index))
        elif roll < 0.8:
            worker.send(worker.report(job, Outcome.STOPPED, index))
        else:
            ending = {"exit_code": self.dice.choice([1, 2]), "ready_after": self.dice.choice([0, None])}
            worker.send(worker.report(job, Outcome.EXIT, index, **ending))

    def step(self):
        worker, roll = self.dice.choice(self.workers), self.dice.random()
        if roll < 0.55 and worker.holds:
            self.as_worker(worker)
        elif roll < 0.9:
            self.as_user()
        else:
            self.rig.jump(2)
        if self.dice.random() < 0.6:
            self.rig.run()

    def wind_down(self):
        """Tasks succeed. Drivers become ready, and exit only if they have a list to close."""
        for _ in range(40):
            for job in Job.objects.filter(kind=JobKind.SERVICE, state__in=UNFINISHED):
                self.api.post(f"jobs/{job.pk}/cancel/")
            staying = set(Job.objects.filter(state__in=UNFINISHED, is_open=False).values_list("id", flat=True))
            stopping = set(Attempt.objects.exclude(stop="").values_list("worker", "assignment"))
            for worker in self.workers:
                for number, job, index in list(zip(worker.holds, worker.jobs, worker.indexes, strict=True)):
                    stays = index == DRIVER and job in staying and (worker.name, number) not in stopping
                    worker.send(Started(worker.ticket(number)) if stays else worker.report(job, index=index))
            self.rig.jump(3)
            if not Job.objects.filter(state__in=UNFINISHED) and not any(worker.holds for worker in self.workers):
                return


def check_books():
    tasks, attempts = list(Task.objects.all()), list(Attempt.objects.all())
    for job in Job.objects.all():
        assert job.end_code != "internal_error", job.end_message
        own = [task for task in tasks if task.job_id == job.pk]
        assert sorted(task.index for task in own) == list(range(DRIVER if job.driver else 0, job.made))
        states = Counter(task.state for task in own if 0 <= task.index < job.size)
        states[State.CANCELLED if job.is_finished else State.PENDING] += job.unmade
        assert job.counts == +states
        assert job.driver_state == next((task.state for task in own if task.is_driver), "")
        assert job.init_failures + job.process_failures == sum(a.counted for a in attempts if a.job_id == job.pk)
    assert counts.totals(EVERYTHING) == Counter(Job.objects.values_list("queue", "state"))
    holders = Job.objects.filter(holds_key=True)
    assert all(len(holders) <= job.concurrency_limit and not job.is_over for job in holders)
    without_key = Job.objects.filter(concurrency_key="k", holds_key=False)
    assert not Attempt.objects.filter(job__in=without_key, ended_at=None)
    assert not Task.objects.filter(job__in=without_key, lane__isnull=False)
    live = {attempt.task_id: attempt for attempt in attempts if not attempt.ended_at}
    for task in tasks:
        assert bool(task.lane) + bool(task.wait) == (task.state in WAITING)
        assert task.pk in live if task.state == State.RUNNING else task.pk not in live or live[task.pk].stop


@pytest.mark.parametrize("seed", SEEDS)
def test_the_books_balance_and_every_job_ends_whatever_users_and_workers_do(rig, api, caplog, monkeypatch, seed):
    monkeypatch.setattr(random, "random", random.Random(seed).random)
    walk = Walk(rig, api, seed)
    for _ in range(STEPS):
        walk.step()
        check_books()
    walk.wind_down()
    check_books()
    assert [api.reason(job) for job in walk.jobs if api.state(job) in UNFINISHED] == []
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
