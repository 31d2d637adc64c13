"""Turns the played day into the rows that real jobs would have left."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec

from apps.accounts.models import User
from apps.catalog.models import Definition
from apps.demo.history.simulation import Played, Story
from apps.jobs.models import Attempt, Event, Job, LogChunk, State, Tag, Task
from apps.jobs.transitions.ends import as_recorded
from apps.jobs.transitions.reported import set_exception
from controlplane.core.failures.retry import FINAL, is_counted
from controlplane.core.policy.resolution import Policy

TAG = "demo-history"


@dataclass(slots=True)
class Rows:
    start: datetime
    owner: User
    jobs: list[Job] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    chunks: list[LogChunk] = field(default_factory=list)

    def add(self, story: Story, definition: Definition, policy: Policy) -> None:
        arrival, last, queue = story.arrival, story.attempts[-1], definition.parsed.queue
        state = State.FAILED if last.decision else State.SUCCEEDED
        job = Job(app_id=arrival.app, definition=definition, version=definition.number, owner=self.owner, queue=queue)
        job.name, job.params, job.tags, job.made, job.ever_ready = arrival.name, arrival.params, [TAG], 1, True
        job.created_at, job.started_at = self._at(arrival.at), self._at(story.attempts[0].start)
        job.state, job.counts, job.ended_at = state, {state: 1}, self._at(last.end)
        if retention := policy["history.retention"]:
            job.expires_at = job.ended_at + timedelta(seconds=retention)
        task = Task(job=job, state=state, queue=last.queue, app=arrival.app, needs=job.needs())
        self.jobs.append(job)
        self.tasks.append(task)
        said = f"Made up by the demo, as if submitted to {queue} by {self.owner}."
        self.events.append(Event(job=job, at=job.created_at, kind="submitted", message=said))
        for played in story.attempts:
            attempt = self._add_attempt(task, played)
            told = f"{attempt.story(job)} {played.decision.reason if played.decision else ''}".strip()
            about: dict[str, Any] = {"task_index": 0, "attempt": attempt.number}
            if attempt.decision and not attempt.is_fatal:
                kind = attempt.decision["action"]
                about |= {name: attempt.decision[name] for name in ("action", "delay", "queue", "rule")}
            else:
                job.end_code, job.end_message = played.decision.end_code if played.decision else "completed", told
                kind, about = state, about | {"code": job.end_code}
            self.events.append(Event(job=job, at=self._at(played.end), kind=kind, message=told, data=about))

    def _add_attempt(self, task: Task, played: Played) -> Attempt:
        job, ending, decision = task.job, played.ending, played.decision
        task.attempt_count, task.spent = task.attempt_count + 1, msgspec.to_builtins(played.spent)
        attempt = Attempt(
            job=job,
            task=task,
            task_index=0,
            number=task.attempt_count,
            queue=played.queue,
            first_queue="" if played.queue == job.queue else job.queue,
            worker=played.worker,
            host=played.worker,
            incarnation=TAG,
            assignment=len(self.attempts) + 1,
            terms={"timeout": None, "log_limit": 2**20},
            app=job.app_id,
            version=job.version,
            retry=task.attempt_count - 1 or None,
            in_place=task.attempt_count > 1 and self.attempts[-1].worker == played.worker,
            assigned_at=(start := self._at(played.start)),
            started_at=start,
            ready_at=start,
            ended_at=self._at(played.end),
            outcome=ending.outcome,
            exit_code=ending.exit_code,
            signal=ending.signal,
            cpu_seconds=round(ending.took * ending.cpu_share, 3),
            stdout_size=len(ending.stdout),
            stderr_size=len(ending.stderr),
            spent=task.spent,
            draw=played.draw,
        )
        attempt.due_at = self._at(played.due)
        if ending.raised:
            set_exception(attempt, ending.raised)
        if decision:
            attempt.decision, attempt.is_fatal = as_recorded(decision), decision.action in FINAL
            attempt.decision |= {"ended_job": True} if attempt.is_fatal else {}
            attempt.reput_to = "" if decision.queue == played.queue else decision.queue
            attempt.counted = is_counted(ending.outcome, decision)
            job.process_failures += attempt.counted
        for stream, text in (("stdout", ending.stdout), ("stderr", ending.stderr)):
            if text:
                chunk = LogChunk(attempt=attempt, stream=stream, start=0, end=len(text), data=text.encode(), line=0)
                self.chunks.append(chunk)
        self.attempts.append(attempt)
        return attempt

    def _at(self, seconds: float) -> datetime:
        return self.start + timedelta(seconds=seconds)

    def save(self) -> None:
        """Lists take the order of ids for that of time."""
        self.attempts.sort(key=lambda attempt: attempt.assigned_at)
        Job.objects.bulk_create(self.jobs)
        Tag.objects.bulk_create(Tag(job=job, name=TAG) for job in self.jobs)
        Task.objects.bulk_create(self.tasks)
        Attempt.objects.bulk_create(self.attempts)
        Event.objects.bulk_create(self.events)
        LogChunk.objects.bulk_create(self.chunks)
