"""The results of an array, in order, as its tasks finish."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

from mulligan import calls
from mulligan.errors import Refused
from mulligan.polling import Deadline, poll_until
from mulligan.rest import route
from mulligan.types import FINISHED, Job, JobTask, is_over

if TYPE_CHECKING:
    from mulligan.client import Client

_PAGE = 1000  # the server makes it shorter where results are large
_PAUSE = 0.05  # after catching up with the tasks, so that a request brings more than one


def read_items(items: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    read = []
    for item in items:
        if not isinstance(item, Mapping):
            raise TypeError(
                f"Item {len(read)} is {item!r:.60}. Give a dict of parameters for each task, such as {{'n': 1}}."
            )
        read.append(dict(item))
    return read


class Results(Iterator[Any]):
    """What `Client.map` returns. It holds one page of results at most, and can go on after `JobFailed`.

    The job runs whether or not it is read. Leaving a `with` block before the last result cancels it.
    """

    def __init__(self, client: Client, job: Job | None, deadline: Deadline, return_exceptions: bool) -> None:
        self.job_id = job["id"] if job else None  # None if there were no items
        self._client, self._job, self._deadline, self._return_exceptions = client, job, deadline, return_exceptions
        self._size = sum(job["counts"].values()) if job else 0
        self._index = 0  # of the next result
        self._fetched: deque[JobTask] = deque()
        self._fetch_at = 0.0
        self._all_tasks: Iterator[JobTask] | None = None
        deadline.what, deadline.job = f"Job {self.job_id}", self.job_id

    def __enter__(self) -> Results:
        return self

    def __exit__(self, *error: object) -> None:
        if self._index + len(self._fetched) < self._size:
            self.cancel()

    def __len__(self) -> int:
        """The number of items, for progress bars."""
        return self._size

    def __next__(self) -> Any:
        if self._job is None or self._index == self._size:
            raise StopIteration
        if not self._fetched:
            time.sleep(max(0, self._fetch_at - time.monotonic()))
            self._fetched.extend(next(filter(None, poll_until(self._fetch, self._deadline, has_answered=True))))
        task, failure = self._fetched[0], None
        if task["state"] != "succeeded":
            if not is_over(self._job):
                self._job = self._client.job(self._job["id"])
            failure = calls.failure(self._client, self._job, task)
        # Only now, so that a request that raised skips no result.
        self._fetched.popleft()
        self._index += 1
        if failure and not self._return_exceptions:
            raise failure
        return failure or calls.result_of(self._job["id"], task)

    def cancel(self) -> None:
        """Cancel the tasks that have not finished."""
        try:
            if self.job_id is not None:
                self._client.cancel(self.job_id)
        except Refused as refusal:
            if refusal.status != 409:  # it has ended
                raise

    def _fetch(self) -> list[JobTask]:
        if self._job and "result" not in self._job:  # a server of 0.1.0, which cannot say which tasks are new
            if not is_over(self._job):
                self._job = calls.wait(self._client, self._job["id"], self._deadline, has_answered=True)
            # An error ends the iterator, so it is kept only after a whole page.
            tasks, self._all_tasks = self._all_tasks, None
            tasks = tasks or islice(self._client.tasks(self._job["id"]), self._index, None)
            fetched, self._all_tasks = list(islice(tasks, _PAGE)), tasks
            return fetched
        query = {"start": self._index, "until": "unfinished", "page_size": _PAGE}
        page = self._client.call("GET", route("jobs", self.job_id, "tasks"), params=query, patience=0)
        self._fetch_at = 0 if page["next"] else time.monotonic() + _PAUSE
        return list(takewhile(lambda task: task["state"] in FINISHED, page["results"]))  # someone may have retried it
