"""Moves a Celery project's waiting jobs back to its broker: a batch is fetched, published, and only then marked."""

import signal
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from controlplane.cli.common import harmless, say
from controlplane.cli.project_process import ProjectFailed, ProjectProcess
from controlplane.core.parsing import names
from controlplane.core.parsing.units import format_count, format_duration
from mulligan import Client, Unreachable

Fields = dict[str, Any]

_PATIENCE = 60
_FAILURES_IN_A_ROW = 3  # of settlements, after which the result backend is taken to be away
_SAY_EVERY = 5
_MOST_LISTED = 10


class HandBack:
    def __init__(self, client: Client, project: ProjectProcess, queues: Sequence[str]) -> None:
        self._client, self._project = client, project
        declared = project.command("declare", {})
        self._broker: str = declared["label"]
        self._scope = {"broker": self._broker, "queues": [names.queue_for(queue) for queue in queues]}
        self._own_names = {names.queue_for(queue): queue for queue in (*declared["queues"], *queues)}
        self._visibility_timeout: float | None = project.command("visibility_timeout", {})
        self._published: Counter[str] = Counter()
        self._settled = self._failures = self._long_waits = 0
        self._problems: list[str] = []
        self._overtaken: list[int] = []
        self._why_stopped = ""

    def rehearse(self) -> None:
        answer = self._exchange({"dry_run": True})
        summary = answer["summary"]
        _print(f"Would hand {self._format_jobs(summary['waiting'])} back to {self._broker}.")
        if summary["unsettled"]:
            _print(f"Would tell Celery how {format_count(summary['unsettled'], 'job')} ended.")
        _print(*(f"Would leave {line}" for line in _left(summary)))
        if answer["workers"]:
            _print(f"First stop Mulligan's workers of this broker: {_some(answer['workers'])}.")

    def run(self) -> bool:
        """Returns whether nothing is left that a second run could hand back."""
        answer, said_at = self._exchange({}), time.monotonic()
        with self._stopping_between_batches():
            while answer["next"] is not None and not self._why_stopped:
                done = {"published": self._publish(answer["messages"]), "settled": self._settle(answer["settlements"])}
                answer = self._record(done, answer["next"])
                self._overtaken += answer["overtaken"]
                if time.monotonic() - said_at > _SAY_EVERY:
                    said_at = time.monotonic()
                    say(f"{format_count(self._published.total(), 'job')} handed back so far.")
        if answer["workers"]:
            self._why_stopped = f"A Mulligan worker of this broker has come online: {_some(answer['workers'])}."
        summary = answer["summary"] or self._exchange({"dry_run": True})["summary"]
        self._report(summary)
        return not (summary["waiting"] or summary["unsettled"] or summary["running"])

    @contextmanager
    def _stopping_between_batches(self) -> Iterator[None]:
        """So that Ctrl-C leaves nothing published and unmarked. A second one ends it at once."""

        def stop(number: int, _: object) -> None:
            self._why_stopped = "It was interrupted."
            signal.signal(number, signal.SIG_DFL)

        earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _exchange(self, fields: Fields) -> Any:
        return self._client.call("POST", "celery/hand-back/", self._scope | fields)

    def _record(self, done: Fields, after: int) -> Any:
        """A repeat changes nothing, and giving up would publish the batch twice."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return self._exchange(done | {"after": after})
            except Unreachable as error:
                if time.monotonic() > deadline:
                    unmarked = _some(entry["job"] for entry in done["published"])
                    note = f" These jobs are in the broker but still wait here, and may run twice: {unmarked}."
                    raise Unreachable(f"{error}{note if unmarked else ''}") from None
                time.sleep(1)

    def _publish(self, messages: list[Fields]) -> list[Fields]:
        if not messages:
            return []
        if unknown := {message["queue"]: message for message in messages if message["queue"] not in self._own_names}:
            found = self._project.command("queue_names", list(unknown.values()))
            self._own_names = {names.queue_for(name): name for name in found} | self._own_names
        named: dict[int, Fields] = {
            m["job"]: m | {"queue": self._own_names.get(m["queue"], m["queue"])} for m in messages
        }
        done = self._project.command("publish", list(named.values()))
        self._problems += [f"Job {job} cannot be published: {why}" for job, why in done["refused"]]
        if done["error"]:
            self._why_stopped = f"The broker did not take a message ({done['error']})."
        published = [named[job] for job in done["published"]]
        self._published.update(message["queue"] for message in published)
        if limit := self._visibility_timeout:
            waits = (datetime.fromisoformat(m["eta"]) - datetime.now(UTC) for m in published if m["eta"])
            self._long_waits += sum(wait.total_seconds() > limit for wait in waits)
        return [{"job": message["job"], "round": message["round"]} for message in published]

    def _settle(self, settlements: list[Fields]) -> list[Fields]:
        done = []
        for settlement in settlements:
            if self._why_stopped or self._failures >= _FAILURES_IN_A_ROW:
                break
            try:
                self._project.command("settle", settlement)
            except ProjectFailed as error:
                self._failures += 1
                self._problems.append(f"Celery could not be told of the end of job {settlement['job']}. {error}")
            else:
                self._failures = 0
                done.append({"job": settlement["job"], "round": settlement["round"]})
        self._settled += len(done)
        return done

    def _format_jobs(self, by_queue: dict[str, int]) -> str:
        listed = ", ".join(f"{count:,} in {self._own_names.get(queue, queue)}" for queue, count in by_queue.items())
        return format_count(sum(by_queue.values()), "waiting job") + (f" ({listed})" if listed else "")

    def _report(self, summary: Fields) -> None:
        _print(f"Handed {self._format_jobs(self._published)} back to {self._broker}.")
        if self._settled:
            _print(f"Told Celery how {format_count(self._settled, 'job')} ended.")
        if self._long_waits and self._visibility_timeout:
            _print(
                f"For {format_count(self._long_waits, 'job')}, the wait is longer than the broker's visibility_timeout "
                f"of {format_duration(self._visibility_timeout)}. Celery's workers may run such a task more than once."
            )
        if self._overtaken:
            _print(f"Mulligan started or ended these meanwhile, and Celery may run them too: {_some(self._overtaken)}.")
        _print(*self._problems[:_MOST_LISTED], *([f"Stopped early. {self._why_stopped}"] if self._why_stopped else []))
        if summary["waiting"]:
            _print(f"Left {self._format_jobs(summary['waiting'])}. Run this again.")
        if summary["unsettled"]:
            _print(
                f"Left {format_count(summary['unsettled'], 'ended job')} that Celery has not heard of. Run this again."
            )
        _print(*(f"Left {line}" for line in _left(summary)))
        if self._published:
            _print(f"Celery's workers must serve: -Q {','.join(sorted(self._published))}")


def _left(summary: Fields) -> Iterator[str]:
    if count := summary["running"]:
        yield (
            f"{format_count(count, 'job')} with an attempt still recorded as running "
            f"({_some(summary['running_jobs'], count)}). Run this again once each has ended or counts as lost."
        )
    if count := summary["in_other_queues"]:
        yield f"{format_count(count, 'job')} in other queues."
    if count := summary["without_message"]:
        yield f"{format_count(count, 'job')} submitted through Mulligan, with no message to publish."
    for broker, count in summary["other_brokers"].items():
        yield f"{format_count(count, 'job')} of another broker, {broker}."


def _some(items: Iterable[object], total: int = 0) -> str:
    listed = list(map(str, items))
    more = max(total, len(listed)) - _MOST_LISTED
    return ", ".join(listed[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _print(*lines: str) -> None:
    for line in lines:
        print(harmless(line), flush=True)
